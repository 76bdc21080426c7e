package dev.dgcloud.device;

import android.system.ErrnoException;
import android.system.Os;
import android.util.Log;
import dev.dgcloud.core.Records.Backend;
import java.io.File;
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.util.concurrent.Callable;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Finds which delegate took a bundle's nodes. The API does not say, and without an NPU it silently uses the CPU. */
final class Delegates {
  private static final int STDERR = 2;
  private static final Pattern REPLACING =
      Pattern.compile("Replacing (\\d{1,9}) out of (\\d{1,9}) node\\(s\\) with delegate \\(([^)]*)\\)");

  private Delegates() {}

  /** Runs a load, and keeps what the library writes to stderr meanwhile. The file stays empty if that is refused. */
  static <T> T logging(File log, Callable<T> load) throws Exception {
    FileDescriptor original = null;
    try (FileOutputStream file = new FileOutputStream(log)) {
      original = Os.dup(FileDescriptor.err);
      Os.dup2(file.getFD(), STDERR);
    } catch (ErrnoException | LinkageError refused) {
      Log.w("dgcloud", "stderr cannot be read, so only logcat can show the back end", refused);
    }
    try {
      return load.call();
    } finally {
      if (original != null) {
        Os.dup2(original, STDERR);
        Os.close(original);
      }
    }
  }

  /** A bundle's embedder runs on the CPU in any case, so the largest graph on an accelerator decides. */
  static Backend backendIn(File log) throws IOException {
    Matcher line = REPLACING.matcher(new String(Files.readAllBytes(log.toPath()), StandardCharsets.UTF_8));
    Backend found = new Backend(Backend.UNVERIFIED);
    while (line.find()) {
      String delegate = line.group(3);
      int nodes = Integer.parseInt(line.group(1));
      int total = Integer.parseInt(line.group(2));
      if (nodes == 0 || delegate.matches("(?i).*(nnpack|flex).*")) {
        found = found.totalNodes == null ? new Backend("cpu") : found;
      } else if (found.totalNodes == null || total > found.totalNodes) {
        found = new Backend(delegate.matches("(?i).*(dispatch|npu).*") ? "npu" : "gpu");
        found.delegatedNodes = nodes;
        found.totalNodes = total;
        found.detail = delegate;
      }
    }
    return found;
  }
}
