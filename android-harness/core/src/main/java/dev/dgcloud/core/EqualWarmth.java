package dev.dgcloud.core;

import java.util.Arrays;

/**
 * Runs the library that has run less until it has caught up. Each library has its own copy of the Java code around an
 * inference, and only the candidate's has run this case's long loop, so ART may have compiled only that one.
 */
final class EqualWarmth {
  /** ART counts a method's calls in 16 bits, so by then any release has compiled it. */
  private static final long COMPILED_AFTER = 70_000;

  /** Compiling saves some microseconds, which no longer show in an inference of this length. */
  private static final long LONGEST_NS = 2_000_000;

  private static final double MAX_SECS = 10;

  private EqualWarmth() {}

  /** {@code soloNs} are the candidate's times alone. */
  static void reach(OpenSide baseline, OpenSide candidate, long[] soloNs) throws Exception {
    OpenSide colder = baseline.library.inferences < candidate.library.inferences ? baseline : candidate;
    long wanted = Math.min(COMPILED_AFTER, Math.max(baseline.library.inferences, candidate.library.inferences));
    if (colder.library.inferences >= wanted || Arrays.stream(soloNs).allMatch(ns -> ns > LONGEST_NS)) {
      return;
    }
    colder.loader.activate();
    try (Session session = colder.loader.load(null)) {
      Feed feed = colder.feed(session);
      Stopwatch watch = new Stopwatch();
      while (colder.library.inferences < wanted && watch.secs() < MAX_SECS) {
        feed.next();
      }
    }
  }
}
