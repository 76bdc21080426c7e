package dev.dgcloud.core;

import java.nio.ByteBuffer;
import java.util.List;

/** Tells whether outputs have changed, without keeping a copy of them. */
final class ValueDigest {
  /** Odd, so that each step is a bijection, and one changed value always changes the digest. */
  private static final long MULTIPLIER = 0x9e3779b97f4a7c15L;

  private ValueDigest() {}

  static long of(List<Tensor> tensors) {
    long digest = tensors.size();
    for (Tensor tensor : tensors) {
      digest = mixed(digest, of(tensor));
    }
    return digest;
  }

  /** Of the bits, but for which NaN a value is, and the sign of a zero, which a product with zero takes from the input. */
  static long of(Tensor tensor) {
    return tensor.dtype != null && tensor.dtype.isFloat() ? ofFloats(tensor) : ofBytes(tensor.bytes());
  }

  private static long ofFloats(Tensor tensor) {
    Numbers numbers = new Numbers(tensor);
    int count = tensor.count();
    long digest = count;
    for (int i = 0; i < count; i++) {
      digest = mixed(digest, Double.doubleToLongBits(numbers.at(i) + 0.0));
    }
    return digest;
  }

  private static long ofBytes(ByteBuffer bytes) {
    long digest = bytes.remaining();
    while (bytes.remaining() >= Long.BYTES) {
      digest = mixed(digest, bytes.getLong());
    }
    while (bytes.hasRemaining()) {
      digest = mixed(digest, bytes.get());
    }
    return digest;
  }

  /** A product moves changes only upwards, so each shift brings them back down. */
  private static long mixed(long digest, long value) {
    long mixed = (digest ^ value ^ value >>> 32) * MULTIPLIER;
    return mixed ^ mixed >>> 29;
  }
}
