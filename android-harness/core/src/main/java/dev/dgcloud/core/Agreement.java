package dev.dgcloud.core;

import java.util.EnumSet;
import java.util.Set;

/** One of the candidate's outputs against the baseline's, over any number of steps. */
final class Agreement {
  /** Integers of 8 or 16 bits are quantised scores; these hold classes, tokens or flags. */
  private static final Set<DType> LABEL_TYPES =
      EnumSet.of(DType.BOOL, DType.INT32, DType.INT64, DType.UINT32, DType.UINT64);

  private final Comparison comparison;
  private final int maxCentredValues;
  private final Fractions fractions = new Fractions();
  private CentredSums centred;
  private boolean hasNumbers;
  private double baselineSquares;
  private double candidateSquares;
  private double products;
  private double errorSquares;
  private long rows;
  private long matchingRows;

  Agreement(String name, int maxCentredValues) {
    this.comparison = Comparison.allowingLostInfinity(name);
    this.maxCentredValues = maxCentredValues;
  }

  void add(Tensor candidate, Tensor baseline) {
    comparison.compare(candidate, baseline, null);
    if (comparison.isBroken() || !baseline.isNumeric()) {
      return;
    }
    if (candidate.dtype.isFloat() != baseline.dtype.isFloat()) { // Quantised values mean nothing without their scale.
      comparison.breakOn("it holds " + candidate.dtype + ", expected " + baseline.dtype);
      return;
    }
    addSums(candidate, baseline);
    addRows(candidate, baseline);
    if (maxCentredValues > 0) {
      if (centred == null) {
        centred = new CentredSums(baseline, maxCentredValues);
      }
      centred.add(candidate, baseline);
    }
  }

  Records.OutputError result() {
    Records.OutputError error = comparison.result();
    if (hasNumbers && !comparison.isBroken()) {
      error.sums = new Records.OutputSums();
      error.sums.baselineSquares = baselineSquares;
      error.sums.candidateSquares = candidateSquares;
      error.sums.products = products;
      error.sums.errorSquares = errorSquares;
      error.sums.rows = rows;
      error.sums.matchingRows = matchingRows;
      error.sums.fractions = fractions.result();
      if (centred != null) {
        centred.report(error.sums);
      }
    }
    return error;
  }

  private void addSums(Tensor candidate, Tensor baseline) {
    boolean areEqual = true;
    int values = baseline.count();
    Numbers baselineNumbers = new Numbers(baseline);
    Numbers candidateNumbers = new Numbers(candidate);
    for (int i = 0; i < values; i++) {
      double before = baselineNumbers.at(i);
      double after = candidateNumbers.at(i);
      areEqual &= before == after;
      if (Double.isFinite(before)) { // The baseline's infinities, as in masked logits, are no error.
        hasNumbers = true;
        baselineSquares += before * before;
        candidateSquares += after * after;
        products += before * after;
        errorSquares += (after - before) * (after - before);
        fractions.add(after, before);
      }
    }
    hasNumbers |= areEqual;
  }

  private void addRows(Tensor candidate, Tensor baseline) {
    int values = baseline.count();
    if (LABEL_TYPES.contains(baseline.dtype)) {
      for (int i = 0; i < values; i++) {
        addRow(candidate.integer(i) == baseline.integer(i));
      }
    } else if (values > 1) {
      int width = rowWidth(baseline.shape);
      Numbers before = new Numbers(baseline);
      Numbers after = new Numbers(candidate);
      for (int start = 0; start < values; start += width) {
        addRow(after.placeOfLargest(start, width) == before.placeOfLargest(start, width));
      }
    }
  }

  private void addRow(boolean matches) {
    rows++;
    if (matches) {
      matchingRows++;
    }
  }

  private static int rowWidth(long[] shape) {
    int last = shape.length - 1;
    while (shape[last] == 1) {
      last--;
    }
    return (int) shape[last];
  }
}
