package dev.dgcloud.core;

import java.nio.Buffer;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.HashMap;
import java.util.Map;

/** Memory for tensors that every inference replaces, so that a loop leaves no garbage in a peak. */
public final class ReusedMemory {
  private final Map<Object, ByteBuffer> byKey = new HashMap<>();

  /** A tensor to fill, in the place of the last one with this name. */
  Tensor tensor(String name, DType dtype, long[] shape) {
    return Tensor.view(name, dtype, shape, take(name, Tensor.sizeBytes(dtype, shape)));
  }

  /** A buffer to fill, in the place of the last one with this key. */
  public ByteBuffer take(Object key, long sizeBytes) {
    ByteBuffer memory = byKey.get(key);
    if (memory == null || memory.capacity() < sizeBytes) {
      // A tensor that has grown once, such as a cache, is likely to grow at every step.
      long roomBytes = memory == null ? 0 : Math.min(2 * sizeBytes, Integer.MAX_VALUE);
      memory = OffHeap.allocate(Math.max(sizeBytes, roomBytes));
      byKey.put(key, memory);
    }
    ((Buffer) memory).limit((int) sizeBytes);
    return memory.slice().order(ByteOrder.LITTLE_ENDIAN);
  }
}
