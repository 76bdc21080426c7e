package dev.dgcloud.core;

import java.util.BitSet;
import java.util.Locale;
import java.util.Map;

/** The share of labelled steps whose label is among the k highest scores, for k from 1 to 5. */
final class TopK extends Evaluator {
  private static final double ALLOWED_DROP = 0.01;
  private static final double ROUNDING = 1e-12;

  private final Double expectedTop1;
  private final int[] hits = new int[5];
  private final BitSet rightSamples = new BitSet();
  private int labelled;
  private boolean spoilt;

  TopK(Double expectedTop1) {
    this.expectedTop1 = expectedTop1;
  }

  @Override
  void add(Tensor scores, Tensor expected, Integer label) {
    if (label == null) {
      return;
    }
    if (!usable(scores) || label < 0 || label >= scores.count()) {
      spoilt = true;
      return;
    }
    int rank = rank(scores, label);
    rightSamples.set(labelled++, rank == 0);
    for (int k = rank; k < hits.length; k++) {
      hits[k]++;
    }
  }

  @Override
  boolean scores(Plan.Step step) {
    return step.label != null;
  }

  /** How many samples only one of the two classed rightly. Null unless both scored them all. */
  Integer disputedWith(TopK other) {
    if (labelled == 0 || spoilt || other.spoilt) {
      return null;
    }
    BitSet disputed = (BitSet) rightSamples.clone();
    disputed.xor(other.rightSamples);
    return disputed.cardinality();
  }

  @Override
  boolean replacesTolerance() {
    return false;
  }

  @Override
  void report(Map<String, Double> metrics) {
    for (int k = 0; k < hits.length; k++) {
      metrics.put("top_" + (k + 1), spoilt ? Double.NaN : (double) hits[k] / labelled);
    }
  }

  @Override
  String brokenLimit(Map<String, Double> metrics) {
    double top1 = metrics.get("top_1");
    if (expectedTop1 == null || expectedTop1 - top1 <= ALLOWED_DROP + ROUNDING) {
      return null;
    }
    return String.format(
        Locale.ROOT, "top_1 is %.4f, more than %s below the expected %s", top1, ALLOWED_DROP, expectedTop1);
  }

  private static int rank(Tensor scores, int label) {
    double own = scores.number(label);
    int classes = scores.count();
    int rank = 0;
    for (int other = 0; other < classes; other++) {
      double score = scores.number(other);
      if (score > own || (score == own && other < label)) {
        rank++;
      }
    }
    return rank;
  }
}
