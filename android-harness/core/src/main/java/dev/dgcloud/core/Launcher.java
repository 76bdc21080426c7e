package dev.dgcloud.core;

import java.io.File;

/** Starts the fresh process of a launch, which calls {@link Launch#answer}. */
public interface Launcher {
  Started start(File folder) throws Exception;

  /** One such process. */
  interface Started {
    /** False until it has begun, too. */
    boolean hasDied() throws Exception;

    /** Returns once it is gone. */
    void end() throws Exception;
  }
}
