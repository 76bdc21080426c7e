package dev.dgcloud.core;

import java.util.BitSet;
import java.util.function.Predicate;

/** The cases of a plan that one execution runs. */
public final class Selection {
  private static final String GAME_LOOP = "game-loop";

  /** The start record's name for this way of running. */
  final String harness;

  /** Changes only when the way of measuring does, because results of two versions are not compared. */
  final int harnessVersion;

  final Predicate<Plan.Case> includes;

  /** A confirming job profiles both sides of each pair, even where the plan does not ask for it. */
  final boolean confirming;

  private Selection(String harness, int harnessVersion, Predicate<Plan.Case> includes, boolean confirming) {
    this.confirming = confirming;
    this.harness = harness;
    this.harnessVersion = harnessVersion;
    this.includes = includes;
  }

  /** From the instrumentation argument `cases`, such as `0-3_7`. Null means all. */
  public static Selection cases(String ranges) {
    if (ranges == null) {
      return new Selection("android", 1, planned -> true, false);
    }
    BitSet chosen = new BitSet();
    for (String range : ranges.split("_")) {
      if (!range.matches("\\d{1,6}(-\\d{1,6})?")) {
        throw new IllegalArgumentException("cases must be ranges joined by _, such as 0-3_7, not '" + ranges + "'");
      }
      String[] ends = range.split("-");
      chosen.set(Integer.parseInt(ends[0]), Integer.parseInt(ends[ends.length - 1]) + 1);
    }
    return new Selection("android", 1, planned -> chosen.get(planned.index), false);
  }

  public static Selection gameLoop(int loop) {
    return new Selection(GAME_LOOP, 2, planned -> planned.loop == loop, false);
  }

  /** From the instrumentation argument `profile`, which is `pairs` or null. */
  public Selection profiling(String wanted) {
    return new Selection(harness, harnessVersion, includes, "pairs".equals(wanted));
  }

  /**
   * Jobs are pooled by their blocks, so confirming jobs that ended early when they looked good would weigh too little.
   * A game loop has no arguments to say whether it confirms.
   */
  boolean mayEndEarly() {
    return !confirming && !harness.equals(GAME_LOOP);
  }
}
