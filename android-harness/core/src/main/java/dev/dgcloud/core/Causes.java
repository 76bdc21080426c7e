package dev.dgcloud.core;

import java.util.ArrayList;
import java.util.List;

/** Puts an exception into words for a cell. */
final class Causes {
  private static final int MAX_DEPTH = 5;
  private static final int MAX_CHARS = 2000;

  private Causes() {}

  static boolean isLackOfMemory(Throwable error) {
    return error instanceof OutOfMemoryError || error.getCause() instanceof OutOfMemoryError;
  }

  static String describe(Throwable error) {
    List<String> parts = new ArrayList<>();
    for (Throwable cause = error; cause != null && parts.size() < MAX_DEPTH; cause = cause.getCause()) {
      if (!(cause instanceof Unsupported || cause instanceof Failure)) {
        parts.add(cause.getClass().getSimpleName());
      }
      if (cause.getMessage() != null) {
        parts.add(cause.getMessage().trim());
      }
    }
    String text = String.join(": ", parts);
    return text.length() > MAX_CHARS ? text.substring(0, MAX_CHARS) + "..." : text;
  }
}
