package dev.dgcloud.core;

/** The phone, as the core sees it. A reading that it cannot give is null. */
public interface Device {
  Records.DeviceFacts facts();

  /** Android's scale: 0 is none, 6 is shutdown. */
  default Integer thermalStatus() {
    return null;
  }

  /** The share of the way to severe throttling, which is 1. */
  default Float thermalHeadroom() {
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

  /** What the process has allocated from the native heap, and not freed; always 0 where unknown. */
  default long nativeHeapBytes() {
    return 0;
  }
}
