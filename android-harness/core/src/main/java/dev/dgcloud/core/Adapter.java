package dev.dgcloud.core;

import java.util.Map;

/** One library of an inference runtime. */
public interface Adapter {
  /** Must answer even when the runtime's library cannot be loaded. */
  String version();

  /** Starts the runtime, untimed, and checks that it can run the model at all. */
  Loader open(LoadRequest request) throws Exception;

  /** For a library under a class loader of its own: the SHA-256 of each of its native files that is in memory. */
  default Map<String, String> mappedFiles() throws Exception {
    return null;
  }
}
