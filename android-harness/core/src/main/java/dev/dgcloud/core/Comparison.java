package dev.dgcloud.core;

import java.util.Arrays;
import java.util.Locale;

/** One output's error, over any number of steps. */
final class Comparison {
  /** From here on, a double no longer holds every integer. */
  private static final double EXACT_LIMIT = 0x1p53;

  private final String name;
  private boolean allowsLostInfinity;
  private String problem;
  private boolean broken;
  private long count;
  private double maxAbsError;
  private double sumSquares;
  private double expectedSquares;
  private String undecided;
  private long undecidedCount;
  private final NoiseBudget noise = new NoiseBudget();

  Comparison(String name) {
    this.name = name;
  }

  /** One for which a finite value in the place of an expected infinity is no error. */
  static Comparison allowingLostInfinity(String name) {
    Comparison comparison = new Comparison(name);
    comparison.allowsLostInfinity = true;
    return comparison;
  }

  /** A null tolerance accepts any finite difference. */
  void compare(Tensor actual, Tensor expected, Plan.Tolerance tolerance) {
    if (actual == null) {
      breakOn("the model has no such output");
    } else if (actual.dtype == null) {
      breakOn("the runtime's Java API cannot read it");
    } else if (actual.isNumeric() != expected.isNumeric()) {
      breakOn("it holds " + actual.dtype + ", expected " + expected.dtype);
    } else if (!Arrays.equals(squeezed(actual.shape), squeezed(expected.shape))) {
      breakOn("its shape is " + Arrays.toString(actual.shape) + ", expected " + Arrays.toString(expected.shape));
    } else if (actual.isNumeric()) {
      compareNumbers(actual, expected, tolerance);
    } else {
      compareStrings(actual.strings(), expected.strings());
    }
  }

  /** For an output with no expected value. */
  void checkForNan(Tensor actual) {
    int place = actual.firstNan();
    if (place >= 0) {
      breakOn("value " + place + " is NaN");
    }
  }

  /** It failed in a way that leaves no meaningful error figures. */
  boolean isBroken() {
    return broken;
  }

  /** How many numbers were compared. */
  long count() {
    return count;
  }

  /** Whether its RMS error is at most this share of the expected values' RMS. */
  boolean isWithin(double share) {
    return !broken && sumSquares <= share * share * expectedSquares;
  }

  Records.OutputError result() {
    Records.OutputError error = new Records.OutputError();
    error.name = name;
    error.problem = problem == null ? noise.problem() : problem;
    error.passed = error.problem == null;
    if (error.passed && 2 * undecidedCount > count) {
      error.undecided = undecided;
    }
    if (!broken && count > 0) {
      error.maxAbsError = maxAbsError;
      error.mse = sumSquares / count;
    }
    return error;
  }

  private void compareNumbers(Tensor actual, Tensor expected, Plan.Tolerance tolerance) {
    boolean integers = !actual.dtype.isFloat() && !expected.dtype.isFloat();
    int values = actual.count();
    Numbers actualNumbers = new Numbers(actual);
    Numbers expectedNumbers = new Numbers(expected);
    for (int i = 0; i < values; i++) {
      double got = actualNumbers.at(i);
      double wanted = expectedNumbers.at(i);
      if (allowsLostInfinity && Double.isInfinite(wanted) && Double.isFinite(got)) {
        continue;
      }
      double error = got == wanted ? 0 : Math.abs(got - wanted);
      if (integers && Math.max(Math.abs(got), Math.abs(wanted)) >= EXACT_LIMIT) {
        error = actual.exactInteger(i).subtract(expected.exactInteger(i)).abs().doubleValue();
      }
      if (!Double.isFinite(error)) {
        breakOn(mismatch(actual, expected, i));
        return;
      }
      boolean outOfTolerance = tolerance != null && error > tolerance.atol + tolerance.rtol * Math.abs(wanted);
      if (tolerance != null && tolerance.maxRmsError != null) {
        noise.add(error, tolerance.maxRmsError, outOfTolerance);
      } else if (problem == null && outOfTolerance) {
        problem = mismatch(actual, expected, i) + " (atol " + tolerance.atol + ", rtol " + tolerance.rtol + ")";
      }
      maxAbsError = Math.max(maxAbsError, error);
      sumSquares += error * error;
      expectedSquares += Double.isFinite(wanted) ? wanted * wanted : 0;
    }
    count += values;
    if (tolerance != null && tolerance.undecided != null) {
      undecided = tolerance.undecided;
      undecidedCount += values;
    }
  }

  private void compareStrings(String[] actual, String[] expected) {
    for (int i = 0; problem == null && i < actual.length; i++) {
      if (!actual[i].equals(expected[i])) {
        problem = "value " + i + " is " + quoted(actual[i]) + ", expected " + quoted(expected[i]);
      }
    }
  }

  void breakOn(String reason) {
    if (!broken) {
      problem = reason;
    }
    broken = true;
  }

  private static String mismatch(Tensor actual, Tensor expected, int index) {
    return "value " + index + " is " + shown(actual, index) + ", expected " + shown(expected, index);
  }

  private static String shown(Tensor tensor, int index) {
    if (!tensor.dtype.isFloat()) {
      return tensor.exactInteger(index).toString();
    }
    double value = tensor.number(index);
    return tensor.dtype == DType.FLOAT64 ? Double.toString(value) : Float.toString((float) value);
  }

  private static String quoted(String text) {
    return "'" + (text.length() > 80 ? text.substring(0, 80) + "..." : text) + "'";
  }

  private static long[] squeezed(long[] shape) {
    return Arrays.stream(shape).filter(dimension -> dimension != 1).toArray();
  }

  /** The values whose tolerance has a largest RMS error, which is judged over all of them together. */
  private static final class NoiseBudget {
    private long count;
    private double errorSquares;
    private double allowedSquares;
    private boolean needed;

    void add(double error, double maxRmsError, boolean outOfTolerance) {
      count++;
      errorSquares += error * error;
      allowedSquares += maxRmsError * maxRmsError;
      needed |= outOfTolerance;
    }

    String problem() {
      if (!needed || errorSquares <= allowedSquares) {
        return null;
      }
      return String.format(
          Locale.ROOT, "its RMS error is %.3g, and the model's own noise explains at most %.3g",
          Math.sqrt(errorSquares / count), Math.sqrt(allowedSquares / count));
    }
  }
}
