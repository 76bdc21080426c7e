package dev.dgcloud.core;

/** Tells from a model's outputs whether it was computed in half precision. A device may ignore the request. */
final class Precision {
  /** The bits of a float's fraction that a half lacks. */
  private static final int SINGLE_ONLY_BITS = 0x1fff;

  /** A tenth of what rounding to a half costs, so only single precision comes this close to the reference. */
  static final double SINGLE_ERROR_SHARE = 2e-5;

  private Precision() {}

  /** Null where no output tells, as whole numbers do not. */
  static String of(Outputs outputs) {
    String precision = null;
    for (int position = 0; position < outputs.size(); position++) {
      Tensor output = outputs.get(position);
      if (output.dtype == DType.FLOAT32 && hasFractions(output)) {
        if (fitsHalves(output)) {
          return "fp16";
        }
        precision = "fp32";
      }
    }
    return precision;
  }

  private static boolean hasFractions(Tensor output) {
    int values = output.count();
    for (int i = 0; i < values; i++) {
      if (output.number(i) != Math.rint(output.number(i))) {
        return true;
      }
    }
    return false;
  }

  private static boolean fitsHalves(Tensor output) {
    int values = output.count();
    for (int i = 0; i < values; i++) {
      if ((Float.floatToRawIntBits((float) output.number(i)) & SINGLE_ONLY_BITS) != 0) {
        return false;
      }
    }
    return true;
  }
}
