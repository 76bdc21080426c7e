package dev.dgcloud.core;

import java.lang.reflect.Array;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;

/** Turns the flat arrays that runtimes return into the plan's encoding. */
final class ArrayBytes {
  private ArrayBytes() {}

  static ByteBuffer encode(Object values) {
    int count = Array.getLength(values);
    ByteBuffer bytes;
    if (values instanceof String[]) {
      bytes = strings((String[]) values);
    } else if (values instanceof boolean[]) {
      bytes = OffHeap.allocate(count);
      for (int i = 0; i < count; i++) {
        bytes.put(i, (byte) (((boolean[]) values)[i] ? 1 : 0));
      }
    } else if (values instanceof byte[]) {
      bytes = OffHeap.allocate(count);
      bytes.duplicate().put((byte[]) values);
    } else if (values instanceof short[]) {
      bytes = OffHeap.allocate(Short.BYTES * count);
      bytes.asShortBuffer().put((short[]) values);
    } else if (values instanceof int[]) {
      bytes = OffHeap.allocate(Integer.BYTES * count);
      bytes.asIntBuffer().put((int[]) values);
    } else if (values instanceof long[]) {
      bytes = OffHeap.allocate(Long.BYTES * count);
      bytes.asLongBuffer().put((long[]) values);
    } else if (values instanceof float[]) {
      bytes = OffHeap.allocate(Float.BYTES * count);
      bytes.asFloatBuffer().put((float[]) values);
    } else {
      bytes = OffHeap.allocate(Double.BYTES * count);
      bytes.asDoubleBuffer().put((double[]) values);
    }
    return bytes;
  }

  private static ByteBuffer strings(String[] values) {
    byte[][] texts = new byte[values.length][];
    int sizeBytes = 0;
    for (int i = 0; i < texts.length; i++) {
      texts[i] = values[i].getBytes(StandardCharsets.UTF_8);
      sizeBytes += Integer.BYTES + texts[i].length;
    }
    ByteBuffer bytes = OffHeap.allocate(sizeBytes);
    ByteBuffer writer = bytes.duplicate().order(ByteOrder.LITTLE_ENDIAN);
    for (byte[] text : texts) {
      writer.putInt(text.length).put(text);
    }
    return bytes;
  }
}
