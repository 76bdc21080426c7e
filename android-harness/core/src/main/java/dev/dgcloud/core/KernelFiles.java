package dev.dgcloud.core;

import java.io.File;
import java.io.FileInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;

/** What Linux says of the clocks and of this process. A maker may hide any of it, which gives null. */
public final class KernelFiles {
  private final File root;
  private final File[] clusters;

  /** One buffer serves every reading, so that a long loop's garbage stays out of its peak. */
  private final byte[] buffer = new byte[4096];

  public KernelFiles(File root) {
    this.root = root;
    File policies = new File(root, "sys/devices/system/cpu/cpufreq");
    File[] found = policies.listFiles((folder, name) -> name.matches("policy\\d+"));
    clusters = found == null ? new File[0] : found;
    Arrays.sort(clusters, Comparator.comparing(file -> Integer.valueOf(file.getName().replace("policy", ""))));
  }

  /** For each cluster of cores, the highest clock that it is now allowed, as a share of its fastest. */
  public List<Double> clockCeilings() {
    List<Double> shares = new ArrayList<>();
    try {
      for (File cluster : clusters) {
        double allowedKhz = Long.parseLong(read(new File(cluster, "scaling_max_freq")));
        shares.add(allowedKhz / Math.max(1, Long.parseLong(read(new File(cluster, "cpuinfo_max_freq")))));
      }
    } catch (IOException | NumberFormatException unreadable) {
      return null;
    }
    return shares.isEmpty() ? null : shares;
  }

  /** The group that decides which cores it may use, such as "/top-app". */
  public String cpuset() {
    try {
      return read(new File(root, "proc/self/cpuset"));
    } catch (IOException unreadable) {
      return null;
    }
  }

  public Long swapBytes() {
    try {
      String status = read(new File(root, "proc/self/status"));
      int start = status.indexOf("VmSwap:");
      if (start < 0) {
        return null;
      }
      return 1024 * Long.parseLong(status.substring(start + "VmSwap:".length(), status.indexOf("kB", start)).trim());
    } catch (IOException | RuntimeException unreadable) {
      return null;
    }
  }

  private String read(File file) throws IOException {
    try (InputStream stream = new FileInputStream(file)) {
      return new String(buffer, 0, Math.max(0, stream.read(buffer)), StandardCharsets.US_ASCII).trim();
    }
  }
}
