package dev.dgcloud.core;

import java.io.File;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.channels.FileChannel;
import java.nio.file.StandardOpenOption;

/**
 * Memory outside the Java heap, which holds 512 MB at most and, on Android, includes direct buffers. Each buffer is a
 * private mapping of one sparse file, so its pages are the process's own and nothing is written to storage.
 */
public final class OffHeap {
  /** Anything smaller comes quicker from the heap. Keep many such buffers in a {@link WalkInputs}. */
  static final int SMALLEST_BYTES = 256 << 10;

  private static final long COLLECT_AFTER_BYTES = 64 << 20;

  private static FileChannel zeros;
  private static volatile long uncollectedBytes;

  private OffHeap() {}

  /** A direct, little-endian buffer of zeros. */
  public static ByteBuffer allocate(long sizeBytes) {
    if (sizeBytes > Integer.MAX_VALUE) {
      throw new OutOfMemoryError(sizeBytes + " bytes are more than the 2 GiB that a buffer holds");
    }
    ByteBuffer buffer = sizeBytes < SMALLEST_BYTES ? ByteBuffer.allocateDirect((int) sizeBytes) : map(sizeBytes);
    return buffer.order(ByteOrder.LITTLE_ENDIAN);
  }

  /**
   * Unmaps the buffers that nothing refers to, if many bytes were mapped since the last time. The collector cannot see
   * their size, and so would not start by itself. Call it where no clock runs.
   */
  static void collectIfDue() {
    if (uncollectedBytes >= COLLECT_AFTER_BYTES) {
      collect();
    }
  }

  static void collect() {
    uncollectedBytes = 0;
    Runtime.getRuntime().gc();
    Runtime.getRuntime().runFinalization(); // On Android, the thread that unmaps has then caught up.
  }

  private static synchronized ByteBuffer map(long sizeBytes) {
    try {
      if (zeros == null || !zeros.isOpen()) {
        zeros = openZeros();
      }
      uncollectedBytes += sizeBytes;
      return zeros.map(FileChannel.MapMode.PRIVATE, 0, sizeBytes); // This also lengthens the file.
    } catch (IOException refusal) {
      throw (OutOfMemoryError) new OutOfMemoryError(sizeBytes + " bytes could not be mapped").initCause(refusal);
    }
  }

  private static FileChannel openZeros() throws IOException {
    File file = File.createTempFile("dgcloud", ".zeros");
    try {
      return FileChannel.open(file.toPath(), StandardOpenOption.READ, StandardOpenOption.WRITE);
    } finally {
      file.delete();
    }
  }
}
