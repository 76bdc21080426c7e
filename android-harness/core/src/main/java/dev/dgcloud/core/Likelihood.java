package dev.dgcloud.core;

/** What a row of logits says of the next token, in nats. It reads them where they lie, and copies only a chunk. */
final class Likelihood {
  /** No token counts as less likely than this, so that an impossible one, or NaN, leaves a mean finite. */
  private static final double MOST_NATS = 100;

  private final Tensor logits;

  /** The logarithm of the softmax's denominator. */
  private final double level;

  Likelihood(Tensor logits) {
    this.logits = logits;
    int count = logits.count();
    double largest = Double.NEGATIVE_INFINITY;
    Numbers values = new Numbers(logits);
    for (int token = 0; token < count; token++) {
      largest = Math.max(largest, values.at(token));
    }
    double sum = 0;
    values = new Numbers(logits);
    for (int token = 0; token < count; token++) {
      sum += Math.exp(values.at(token) - largest);
    }
    level = largest + Math.log(sum);
  }

  /** Whether they are floats. Integers mean nothing without their scale. */
  static boolean holdsScores(Tensor logits) {
    return logits.dtype == DType.FLOAT32 || logits.dtype == DType.FLOAT64 || TokenChoice.hasSixteenBits(logits);
  }

  static boolean canCompare(Tensor baseline, Tensor candidate) {
    return baseline.count() == candidate.count() && holdsScores(baseline) && holdsScores(candidate);
  }

  double surpriseNats(int token) {
    return surpriseAt(logits.number(token));
  }

  /** The Kullback-Leibler divergence KL(baseline, this). */
  double divergenceNats(Likelihood baseline) {
    Numbers before = new Numbers(baseline.logits);
    Numbers after = new Numbers(logits);
    int count = logits.count();
    double sum = 0;
    for (int token = 0; token < count; token++) {
      double wanted = baseline.surpriseAt(before.at(token));
      sum += Math.exp(-wanted) * (surpriseAt(after.at(token)) - wanted);
    }
    return Math.max(0, sum);
  }

  private double surpriseAt(double logit) {
    double nats = level - logit;
    return nats < MOST_NATS ? nats : MOST_NATS; // Math.min would keep a NaN.
  }
}
