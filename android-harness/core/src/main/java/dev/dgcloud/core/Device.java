package dev.dgcloud.core;

import java.util.List;
import java.util.concurrent.locks.LockSupport;

/** The phone, as the core sees it. A reading that it cannot give is null. */
public interface Device {
  Records.DeviceFacts facts();

  /** The clock that paces a feature's frames. */
  default long nowNs() {
    return System.nanoTime();
  }

  /** It may return early. Thread.sleep would round to whole milliseconds. */
  default void sleepNs(long ns) {
    LockSupport.parkNanos(ns);
  }

  /** Android's scale: 0 is none, 6 is shutdown. */
  default Integer thermalStatus() {
    return null;
  }

  /** The share of the way to severe throttling, which is 1. */
  default Float thermalHeadroom() {
    return null;
  }

  /** The headroom at which its maker takes it to be at status 1, 2 and 3. */
  default List<Float> headroomSteps() {
    return null;
  }

  /** As {@link KernelFiles#clockCeilings}. */
  default List<Double> clockCeilings() {
    return null;
  }

  default String cpuset() {
    return null;
  }

  /** How much of this process is in swap. */
  default Long swapBytes() {
    return null;
  }

  /** The processor time of all this process's threads so far. */
  default Long cpuTimeMs() {
    return null;
  }

  default Integer batteryPercent() {
    return null;
  }

  default Boolean charging() {
    return null;
  }

  /** An activity of this process is in front, and the screen is on. */
  default Boolean foreground() {
    return null;
  }

  /** Asks for the activity to come back to the front, which Android may refuse. */
  default void returnToFront() {}

  /** The power rails' counters, as Android gives them now. */
  default Records.RailReading railReading() {
    return null;
  }

  default Launcher launcher() {
    throw new UnsupportedOperationException("This device cannot start a fresh process");
  }

  /** What the process has allocated from the native heap, and not freed; always 0 where unknown. */
  default long nativeHeapBytes() {
    return 0;
  }
}
