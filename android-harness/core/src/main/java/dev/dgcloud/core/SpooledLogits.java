package dev.dgcloud.core;

import java.io.EOFException;
import java.io.File;
import java.io.IOException;
import java.nio.Buffer;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.StandardOpenOption;

/** Holds a generation's logits in a file, so that its model can be unloaded before another is compared with it. */
final class SpooledLogits implements LogitSteps {
  private final FileChannel file;
  private Tensor row;

  private SpooledLogits(File path) throws IOException {
    file =
        FileChannel.open(
            path.toPath(),
            StandardOpenOption.CREATE,
            StandardOpenOption.TRUNCATE_EXISTING,
            StandardOpenOption.READ,
            StandardOpenOption.WRITE,
            StandardOpenOption.DELETE_ON_CLOSE);
  }

  /** Takes all the steps of {@code source}, and closes it. */
  static SpooledLogits of(LogitSteps source, int steps, File path) throws Exception {
    try (LogitSteps live = source) {
      SpooledLogits spool = new SpooledLogits(path);
      try {
        spool.fill(live, steps);
        return spool;
      } catch (Exception | Error error) {
        spool.close();
        throw error;
      }
    }
  }

  private void fill(LogitSteps live, int steps) throws Exception {
    for (int step = 0; step < steps; step++) {
      Tensor logits = live.next();
      if (row == null) {
        row = Tensor.zeros(logits.name, logits.dtype, logits.shape);
      }
      ByteBuffer bytes = logits.bytes();
      ((Buffer) bytes).limit(row.bytes().remaining()); // A view may run on past its row.
      while (bytes.hasRemaining()) {
        file.write(bytes);
      }
    }
    file.position(0);
  }

  @Override
  public Tensor next() throws IOException {
    ByteBuffer bytes = row.bytes();
    while (bytes.hasRemaining()) {
      if (file.read(bytes) < 0) {
        throw new EOFException("The file of logits is cut short");
      }
    }
    return row;
  }

  @Override
  public void close() {
    try {
      file.close();
    } catch (IOException ignored) {
      // All that it held has been read, or is no longer wanted.
    }
  }
}
