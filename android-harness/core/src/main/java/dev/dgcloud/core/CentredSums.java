package dev.dgcloud.core;

import java.math.BigInteger;
import java.util.Arrays;

/**
 * Sums of two sides' squares and products, once each value's mean over the steps is subtracted. It follows evenly
 * spread values of the first step. One that any step lacks, or has infinite, is left out. The update is Welford's,
 * which loses no digits where the mean dwarfs the variation.
 */
final class CentredSums {
  /** Of all of a model's outputs together. Each takes 40 bytes of the heap. */
  private static final int MAX_VALUES = 250_000;

  private final long[] firstShape;
  private final int stride;
  private final double[] baselineMeans;
  private final double[] candidateMeans;
  private final double[] baselineSquares;
  private final double[] candidateSquares;
  private final double[] products;
  private int steps;

  CentredSums(Tensor first, int maxValues) {
    firstShape = first.shape;
    stride = stride(first.count(), maxValues);
    int followed = (int) Math.ceil((double) first.count() / stride);
    baselineMeans = new double[followed];
    candidateMeans = new double[followed];
    baselineSquares = new double[followed];
    candidateSquares = new double[followed];
    products = new double[followed];
  }

  /** The most that each output may keep sums for. */
  static int valuesToFollow(int outputs, int steps) {
    return steps > 1 ? MAX_VALUES / outputs : 0;
  }

  void add(Tensor candidate, Tensor baseline) {
    steps++;
    boolean hasFirstShape = Arrays.equals(baseline.shape, firstShape);
    for (int i = 0; i < products.length; i++) {
      int place = hasFirstShape ? i * stride : placeIn(baseline.shape, i * stride);
      double before = place < 0 ? Double.NaN : baseline.number(place);
      double after = place < 0 ? Double.NaN : candidate.number(place);
      double baselineChange = before - baselineMeans[i];
      double candidateChange = after - candidateMeans[i];
      baselineMeans[i] += baselineChange / steps;
      candidateMeans[i] += candidateChange / steps;
      baselineSquares[i] += baselineChange * (before - baselineMeans[i]);
      candidateSquares[i] += candidateChange * (after - candidateMeans[i]);
      products[i] += baselineChange * (after - candidateMeans[i]);
    }
  }

  void report(Records.OutputSums sums) {
    double baselineTotal = 0;
    double candidateTotal = 0;
    double productTotal = 0;
    int kept = 0;
    for (int i = 0; i < products.length; i++) {
      if (Double.isFinite(baselineSquares[i] + candidateSquares[i] + products[i])) {
        baselineTotal += baselineSquares[i];
        candidateTotal += candidateSquares[i];
        productTotal += products[i];
        kept++;
      }
    }
    if (steps > 1 && kept > 0) {
      sums.centredBaselineSquares = baselineTotal;
      sums.centredCandidateSquares = candidateTotal;
      sums.centredProducts = productTotal;
    }
  }

  /** Where a tensor of this shape has the coordinates of a place in the first step; -1 if it lacks them. */
  private int placeIn(long[] shape, int firstPlace) {
    if (shape.length != firstShape.length) {
      return -1;
    }
    long rest = firstPlace;
    long place = 0;
    long width = 1;
    for (int axis = shape.length - 1; axis >= 0; axis--) {
      long coordinate = rest % firstShape[axis];
      if (coordinate >= shape[axis]) {
        return -1;
      }
      place += coordinate * width;
      width *= shape[axis];
      rest /= firstShape[axis];
    }
    return (int) place;
  }

  /** Shares no factor with the size, or it might land on the same channel every time. */
  private static int stride(int size, int maxValues) {
    int stride = Math.max(1, (int) Math.ceil((double) size / maxValues));
    while (BigInteger.valueOf(stride).gcd(BigInteger.valueOf(size)).intValue() != 1) {
      stride++;
    }
    return stride;
  }
}
