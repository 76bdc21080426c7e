package dev.dgcloud.core;

import java.nio.FloatBuffer;
import java.nio.ShortBuffer;

/** Finds the largest of a row of logits, and the first of equal ones. It runs inside the clock, for every token. */
final class TokenChoice {
  private static final int CHUNK = 4096;

  private final float[] floats = new float[CHUNK];
  private final short[] shorts = new short[CHUNK];

  static boolean hasSixteenBits(Tensor logits) {
    return logits.dtype == DType.FLOAT16 || logits.dtype == DType.BFLOAT16;
  }

  int of(Tensor logits) {
    if (logits.dtype == DType.FLOAT32) {
      return ofFloats(logits.bytes().asFloatBuffer(), logits.count());
    }
    if (hasSixteenBits(logits)) {
      return ofBits(logits.bytes().asShortBuffer(), logits.count());
    }
    return new Numbers(logits).placeOfLargest(0, logits.count());
  }

  private int ofFloats(FloatBuffer logits, int count) {
    float[] chunk = floats;
    int best = 0;
    float largest = Float.NEGATIVE_INFINITY;
    for (int start = 0; start < count; start += CHUNK) {
      int length = Math.min(CHUNK, count - start);
      logits.get(chunk, 0, length);
      for (int i = 0; i < length; i++) {
        if (chunk[i] > largest) {
          largest = chunk[i];
          best = start + i;
        }
      }
    }
    return best;
  }

  /** Floats order as their bits do, read as a sign and a magnitude. A NaN may be chosen, but it fails the checks. */
  private int ofBits(ShortBuffer logits, int count) {
    short[] chunk = shorts;
    int best = 0;
    int largest = Integer.MIN_VALUE;
    for (int start = 0; start < count; start += CHUNK) {
      int length = Math.min(CHUNK, count - start);
      logits.get(chunk, 0, length);
      for (int i = 0; i < length; i++) {
        int sign = chunk[i] >> 15;
        int rank = ((chunk[i] & 0x7fff) ^ sign) - sign; // Negates with no branch, which random signs would defeat.
        if (rank > largest) {
          largest = rank;
          best = start + i;
        }
      }
    }
    return best;
  }
}
