package dev.dgcloud.device;

import java.nio.Buffer;
import java.nio.ByteBuffer;
import java.nio.DoubleBuffer;
import java.nio.FloatBuffer;
import java.nio.IntBuffer;
import java.nio.LongBuffer;
import java.nio.ShortBuffer;

/** Copies a buffer of any type to bytes. It goes through a small array, because Android would copy value by value. */
final class TypedBuffers {
  private static final int CHUNK = 2048;

  private final short[] shorts = new short[CHUNK];
  private final int[] ints = new int[CHUNK];
  private final long[] longs = new long[CHUNK];
  private final float[] floats = new float[CHUNK];
  private final double[] doubles = new double[CHUNK];

  /** From the source's start. The target's position stays. */
  void copy(Buffer source, ByteBuffer target) {
    source.rewind();
    if (source instanceof ByteBuffer) {
      target.duplicate().put((ByteBuffer) source);
    } else if (source instanceof ShortBuffer) {
      copy((ShortBuffer) source, target.asShortBuffer());
    } else if (source instanceof IntBuffer) {
      copy((IntBuffer) source, target.asIntBuffer());
    } else if (source instanceof LongBuffer) {
      copy((LongBuffer) source, target.asLongBuffer());
    } else if (source instanceof FloatBuffer) {
      copy((FloatBuffer) source, target.asFloatBuffer());
    } else {
      copy((DoubleBuffer) source, target.asDoubleBuffer());
    }
  }

  private void copy(ShortBuffer source, ShortBuffer target) {
    for (int length = next(source); length > 0; length = next(source)) {
      source.get(shorts, 0, length);
      target.put(shorts, 0, length);
    }
  }

  private void copy(IntBuffer source, IntBuffer target) {
    for (int length = next(source); length > 0; length = next(source)) {
      source.get(ints, 0, length);
      target.put(ints, 0, length);
    }
  }

  private void copy(LongBuffer source, LongBuffer target) {
    for (int length = next(source); length > 0; length = next(source)) {
      source.get(longs, 0, length);
      target.put(longs, 0, length);
    }
  }

  private void copy(FloatBuffer source, FloatBuffer target) {
    for (int length = next(source); length > 0; length = next(source)) {
      source.get(floats, 0, length);
      target.put(floats, 0, length);
    }
  }

  private void copy(DoubleBuffer source, DoubleBuffer target) {
    for (int length = next(source); length > 0; length = next(source)) {
      source.get(doubles, 0, length);
      target.put(doubles, 0, length);
    }
  }

  private static int next(Buffer source) {
    return Math.min(CHUNK, source.remaining());
  }
}
