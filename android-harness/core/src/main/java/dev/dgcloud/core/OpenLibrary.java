package dev.dgcloud.core;

/** One runtime's library in this process, and how much it has run. */
final class OpenLibrary {
  final Adapter adapter;

  /** Over all cases so far. ART compiles a Java method once it has been called often enough. */
  long inferences;

  OpenLibrary(Adapter adapter) {
    this.adapter = adapter;
  }
}
