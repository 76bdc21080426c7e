package dev.dgcloud.core;

import java.io.BufferedReader;
import java.io.FileOutputStream;
import java.io.FileReader;
import java.io.IOException;
import java.io.OutputStream;
import java.util.Objects;

/**
 * The growth of the process since this object was made, which is just before a load. That is the growth of the
 * resident set, or of the native heap if more: a model that reuses pages freed by an earlier one adds none.
 *
 * <p>The resident set counts only for the first inferences. Every call from Java leaves a little garbage, which a
 * long loop piles up to many times a small model's size.
 */
final class MemoryWatch {
  private static final String METHOD = "first_inferences";
  private static final int SETTLE_MS = 20;
  private static final int SETTLE_ROUNDS = 25;

  private final Device device;
  private final Records.Memory growth = new Records.Memory();
  private final Long startBytes;
  private final Long startHighWaterBytes;
  private final long startHeapBytes;
  private boolean countsResidentSet = true;

  MemoryWatch(Device device) throws InterruptedException {
    this.device = device;
    growth.method = METHOD;
    startBytes = settle();
    growth.peakReset = resetHighWater();
    startHighWaterBytes = status("VmHWM:");
    startHeapBytes = device.nativeHeapBytes();
  }

  void loaded() {
    sample();
    growth.loadedBytes = growth.peakBytes;
  }

  /** From here on, only the native heap can raise the peak. */
  void endFirstInferences() {
    growth();
    countsResidentSet = false;
  }

  /** The size of the resident set, or null where the system does not tell. */
  Long sample() {
    Long bytes = status("VmRSS:");
    note(bytes);
    return bytes;
  }

  Records.Memory growth() {
    sample();
    Long highWaterBytes = status("VmHWM:");
    // A mark that has not risen belongs to an earlier case.
    if (!Objects.equals(highWaterBytes, startHighWaterBytes)) {
      note(highWaterBytes);
    }
    return growth;
  }

  /** The growth at this moment, which also counts towards the peak. 0 where the system does not tell. */
  long presentBytes() {
    return note(status("VmRSS:"));
  }

  /** The growth that outlasts a collection. */
  long lastingBytes() throws InterruptedException {
    return note(settle());
  }

  private long note(Long residentBytes) {
    if (residentBytes == null || startBytes == null) {
      return 0;
    }
    long heapGrowthBytes = Math.max(0, device.nativeHeapBytes() - startHeapBytes);
    long grownBytes = Math.max(residentBytes - startBytes, heapGrowthBytes);
    growth.peakBytes = Timeline.larger(growth.peakBytes, countsResidentSet ? grownBytes : heapGrowthBytes);
    return grownBytes;
  }

  /** Collects what earlier work left, and waits until the process has stopped shrinking. */
  private static Long settle() throws InterruptedException {
    OffHeap.collect();
    Long bytes = status("VmRSS:");
    for (int round = 0; bytes != null && round < SETTLE_ROUNDS; round++) {
      long before = bytes;
      Thread.sleep(SETTLE_MS);
      bytes = status("VmRSS:");
      if (bytes == null || bytes >= before) {
        break;
      }
    }
    return bytes;
  }

  private static boolean resetHighWater() {
    try (OutputStream control = new FileOutputStream("/proc/self/clear_refs")) {
      control.write('5');
      return true;
    } catch (IOException refused) {
      return false; // The peak then rests on the samples, unless it tops all earlier ones.
    }
  }

  private static Long status(String key) {
    try (BufferedReader reader = new BufferedReader(new FileReader("/proc/self/status"), 2048)) {
      for (String line = reader.readLine(); line != null; line = reader.readLine()) {
        if (line.startsWith(key)) {
          return 1024 * Long.parseLong(line.substring(key.length(), line.length() - "kB".length()).trim());
        }
      }
      return null;
    } catch (IOException unreadable) {
      return null;
    }
  }
}
