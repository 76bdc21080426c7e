package dev.dgcloud.core;

import dev.dgcloud.core.Records.Window;
import java.util.ArrayList;
import java.util.List;

/** Latency, heat and memory over the timed loop, in a bounded number of windows. */
final class Timeline {
  private static final int MAX_WINDOWS = 240;

  private final Conditions conditions;
  private final MemoryWatch memory;
  private List<Window> windows = new ArrayList<>();
  private long widthNs = 100_000_000;
  private long closedAtNs;
  private long latestNs;
  private long count;
  private long sumNs;

  Timeline(Conditions conditions, MemoryWatch memory) {
    this.conditions = conditions;
    this.memory = memory;
  }

  void add(long inferenceNs, long elapsedNs) {
    if (windows.size() == MAX_WINDOWS) {
      mergeNeighbours();
    }
    count++;
    sumNs += inferenceNs;
    latestNs = elapsedNs;
    if (elapsedNs - closedAtNs >= widthNs) {
      closeWindow();
    }
  }

  List<Window> finish() {
    if (count > 0) {
      closeWindow();
    }
    return windows;
  }

  /** The larger of two readings, either of which may be absent. */
  static <T extends Comparable<T>> T larger(T first, T second) {
    return first == null || (second != null && second.compareTo(first) > 0) ? second : first;
  }

  private void closeWindow() {
    Window window = conditions.sample(new Window());
    window.endMs = latestNs / 1e6;
    window.count = count;
    window.meanNs = (double) sumNs / count;
    window.rssBytes = memory.sample();
    windows.add(window);
    closedAtNs = latestNs;
    count = 0;
    sumNs = 0;
  }

  private void mergeNeighbours() {
    List<Window> merged = new ArrayList<>();
    for (int i = 0; i < windows.size(); i += 2) {
      Window first = windows.get(i);
      Window second = windows.get(i + 1);
      second.meanNs = (first.meanNs * first.count + second.meanNs * second.count) / (first.count + second.count);
      second.count += first.count;
      second.thermalStatus = larger(first.thermalStatus, second.thermalStatus);
      second.rssBytes = larger(first.rssBytes, second.rssBytes);
      second.clockCeilings = Conditions.combined(first.clockCeilings, second.clockCeilings, Math::min);
      second.swapBytes = larger(first.swapBytes, second.swapBytes);
      if (Boolean.FALSE.equals(first.foreground)) {
        second.foreground = false;
      }
      merged.add(second);
    }
    windows = merged;
    widthNs *= 2;
  }
}
