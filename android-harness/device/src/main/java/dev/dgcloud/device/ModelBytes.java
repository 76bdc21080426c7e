package dev.dgcloud.device;

import dev.dgcloud.core.OffHeap;
import java.io.EOFException;
import java.io.File;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;

/** A model's file as memory that a native library can read. */
final class ModelBytes {
  private ModelBytes() {}

  static ByteBuffer map(File file) throws IOException {
    try (FileChannel channel = FileChannel.open(file.toPath())) {
      return channel.map(FileChannel.MapMode.READ_ONLY, 0, channel.size());
    }
  }

  /** As much as a buffer holds, which is all of any flatbuffer: larger models keep their weights after it. */
  static ByteBuffer mapStart(File file) throws IOException {
    try (FileChannel channel = FileChannel.open(file.toPath())) {
      return channel.map(FileChannel.MapMode.READ_ONLY, 0, Math.min(channel.size(), Integer.MAX_VALUE));
    }
  }

  static ByteBuffer read(File file) throws IOException {
    try (FileChannel channel = FileChannel.open(file.toPath())) {
      ByteBuffer bytes = OffHeap.allocate(channel.size());
      for (ByteBuffer writer = bytes.duplicate(); writer.hasRemaining(); ) {
        if (channel.read(writer) < 0) {
          throw new EOFException(file + " is cut short");
        }
      }
      return bytes;
    }
  }
}
