package dev.dgcloud.core;

/** Sums over the values that are over 0 and at most 1 in the baseline: the scores, where an output holds boxes too. */
final class Fractions {
  private long values;
  private long surplus;
  private double baselineSquares;
  private double candidateSquares;
  private double products;
  private double errorSquares;
  private double maxAbsError;

  void add(double after, double before) {
    values++;
    if (before > 0 && before <= 1) {
      surplus++;
      baselineSquares += before * before;
      candidateSquares += after * after;
      products += before * after;
      errorSquares += (after - before) * (after - before);
      maxAbsError = Math.max(maxAbsError, Math.abs(after - before));
    } else if (before < 0 && before >= -1) {
      surplus--;
    }
  }

  Records.FractionSums result() {
    if (surplus <= 0) {
      return null;
    }
    Records.FractionSums sums = new Records.FractionSums();
    sums.share = (double) surplus / values;
    sums.allValues = values;
    sums.baselineSquares = baselineSquares;
    sums.candidateSquares = candidateSquares;
    sums.products = products;
    sums.errorSquares = errorSquares;
    sums.maxAbsError = maxAbsError;
    return sums;
  }
}
