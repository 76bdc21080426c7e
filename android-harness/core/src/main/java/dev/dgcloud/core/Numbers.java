package dev.dgcloud.core;

import java.nio.Buffer;
import java.nio.FloatBuffer;
import java.nio.ShortBuffer;

/** Reads a tensor's values in order, a chunk at a time. On ART, a buffer is several times slower value by value. */
final class Numbers {
  private static final int CHUNK = 2048;

  private final Tensor tensor;
  private final int count;
  private final double[] chunk;
  private float[] floats;
  private short[] shorts;
  private int start;
  private int end;

  Numbers(Tensor tensor) {
    this.tensor = tensor;
    this.count = tensor.count();
    this.chunk = new double[Math.min(CHUNK, count)];
  }

  /** As {@link Tensor#number}. No index may be lower than the one before. */
  double at(int index) {
    if (index >= end) {
      read(index);
    }
    return chunk[index - start];
  }

  /** The index of the largest of {@code width} values, and the first of equal ones. */
  int placeOfLargest(int first, int width) {
    int place = first;
    double largest = at(first);
    for (int i = first + 1; i < first + width; i++) {
      double value = at(i);
      if (value > largest) {
        place = i;
        largest = value;
      }
    }
    return place;
  }

  private void read(int first) {
    int length = Math.min(chunk.length, count - first);
    start = first;
    end = first + length;
    if (tensor.dtype == DType.FLOAT32) {
      readFloats(length);
    } else if (tensor.dtype == DType.FLOAT16) {
      readHalves(length);
    } else {
      for (int i = 0; i < length; i++) {
        chunk[i] = tensor.number(first + i);
      }
    }
  }

  private void readFloats(int length) {
    if (floats == null) {
      floats = new float[chunk.length];
    }
    FloatBuffer source = tensor.bytes().asFloatBuffer();
    ((Buffer) source).position(start);
    source.get(floats, 0, length);
    for (int i = 0; i < length; i++) {
      chunk[i] = floats[i];
    }
  }

  private void readHalves(int length) {
    if (shorts == null) {
      shorts = new short[chunk.length];
    }
    ShortBuffer source = tensor.bytes().asShortBuffer();
    ((Buffer) source).position(start);
    source.get(shorts, 0, length);
    for (int i = 0; i < length; i++) {
      chunk[i] = Tensor.half(shorts[i]);
    }
  }
}
