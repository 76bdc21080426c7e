package dev.dgcloud.core;

import dev.dgcloud.core.Records.Backend;
import dev.dgcloud.core.Records.Operator;
import java.io.File;
import java.util.List;

/** Loads one {@link LoadRequest}, as often as asked. */
public interface Loader {
  /** Finds out what really runs the model. Called once, before anything is timed. */
  Backend observe() throws Exception;

  /**
   * The timed load.
   *
   * @param cache a folder for the compiled model, to read if it is there and else to write; or null
   */
  Session load(File cache) throws Exception;

  /** As {@link #load}, for a session that takes turns with another: its threads must rest while it is idle. */
  default Session loadForPair() throws Exception {
    return load(null);
  }

  /** Raised for a kind of case that runs in another way than it did, so that only those lose their history. */
  default int harnessVersion() {
    return 1;
  }

  /** Names a change to what an inference's clock covers, so that only those times lose their history; or null. */
  default String timingMethod() {
    return null;
  }

  /** Restores any setting that belongs to the whole process, which the other side of a pair may have changed. */
  default void activate() throws Exception {}

  /** A load that records operators' times, or null where the runtime's API has no profiler. */
  default Profiler profiler() throws Exception {
    return null;
  }

  /** A session that is being profiled. */
  interface Profiler extends Session {
    /** Ends the profile. The first inference is left out of it. */
    List<Operator> operators() throws Exception;
  }
}
