package dev.dgcloud.core;

import dev.dgcloud.core.Records.Block;
import dev.dgcloud.core.Records.Pass;
import java.util.Arrays;
import java.util.List;
import java.util.function.ToDoubleFunction;
import java.util.function.ToLongFunction;

/** Whether the blocks so far show that the cell passes. The plan sets the fields; changes are logarithms of ratios. */
final class EarlyEnd {
  static final class Look {
    int blocks;
    double tQuantile;
  }

  List<Look> looks;
  double maxChange;
  double maxUpperBound;
  double biasMargin;

  /** A generation must have passed in each of the times that the gate judges. */
  boolean hasPassed(List<Block> blocks) {
    if (!passes(blocks, block -> slotLevel(block.candidateNs) - slotLevel(block.baselineNs))) {
      return false;
    }
    List<Pass> generations = blocks.get(0).candidatePasses;
    if (generations.isEmpty()) {
      return true;
    }
    boolean hasDepth = generations.get(0).stretchesNs.length == Generator.STRETCHES;
    return partPasses(blocks, pass -> pass.firstTokenNs) && (!hasDepth || partPasses(blocks, EarlyEnd::deepestTokenNs));
  }

  private boolean partPasses(List<Block> blocks, ToLongFunction<Pass> timeNs) {
    return passes(blocks, block -> passLevel(block.candidatePasses, timeNs) - passLevel(block.baselinePasses, timeNs));
  }

  private boolean passes(List<Block> blocks, ToDoubleFunction<Block> changeOf) {
    int count = blocks.size();
    Look look = looks.stream().filter(each -> each.blocks == count).findFirst().orElse(null);
    if (look == null) {
      return false;
    }
    double[] changes = blocks.stream().mapToDouble(changeOf).toArray();
    double change = Arrays.stream(changes).sum() / count;
    double squares = Arrays.stream(changes).map(each -> (each - change) * (each - change)).sum();
    double error = Math.sqrt(squares / (count - 1) / count);
    double upperBound = change + Math.hypot(look.tQuantile * error, biasMargin);
    return change < maxChange && upperBound < maxUpperBound; // A time of zero gives NaN, which passes nothing.
  }

  private static double slotLevel(List<long[]> slots) {
    return slots.stream().mapToDouble(slot -> Math.log(median(slot))).sum() / slots.size();
  }

  private static double passLevel(List<Pass> passes, ToLongFunction<Pass> timeNs) {
    return passes.stream().mapToLong(timeNs).mapToDouble(Math::log).sum() / passes.size();
  }

  private static double median(long[] values) {
    long[] sorted = values.clone();
    Arrays.sort(sorted);
    return (sorted[(sorted.length - 1) / 2] + sorted[sorted.length / 2]) / 2.0;
  }

  /** The mean over the last quarter of the stretches. */
  private static long deepestTokenNs(Pass pass) {
    int stretches = pass.stretchesNs.length;
    int first = stretches - stretches / 4;
    int firstStep = (first * pass.steps + stretches - 1) / stretches;
    return Arrays.stream(pass.stretchesNs, first, stretches).sum() / (pass.steps - firstStep);
  }
}
