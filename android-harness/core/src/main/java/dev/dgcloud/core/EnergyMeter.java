package dev.dgcloud.core;

import dev.dgcloud.core.Records.RailReading;
import java.util.List;

/** Reads the power rails around an idle minute, and around the work that follows it. dgcloud derives the figures. */
final class EnergyMeter {
  private static final long IDLE_MS = 60_000;
  private static final long LOOK_NS = 250_000_000;

  /** Android repeats a reading for up to 30 s. */
  private static final long LONGEST_WAIT_NS = 35_000_000_000L;

  private final Device device;
  private final Pulse pulse;
  private final List<RailReading> readings;

  EnergyMeter(Device device, Pulse pulse, List<RailReading> readings) {
    this.device = device;
    this.pulse = pulse;
    this.readings = readings;
  }

  static boolean canMeasure(Device device) {
    return !Boolean.TRUE.equals(device.facts().emulator) && device.railReading() != null;
  }

  /**
   * Returns just after a new reading, so that the work starts with one. Android lowers each at random by a share of
   * its rise since the one before, so the first only serves as that, and each turn of the cache is taken.
   */
  void idle() {
    readings.add(read());
    if (!awaitNewReading()) {
      return;
    }
    long startMs = latest().readAtMs;
    boolean isAdvancing = true;
    while (isAdvancing && latest().readAtMs - startMs < IDLE_MS) {
      isAdvancing = awaitNewReading();
    }
  }

  void endWork() {
    readings.add(read());
  }

  /** Keeps the reading that it gave up on too, which shows that the counter is stale. */
  private boolean awaitNewReading() {
    long startNs = device.nowNs();
    RailReading reading;
    boolean isNew;
    do {
      device.sleepNs(LOOK_NS);
      pulse.beatIfDue();
      reading = read();
      isNew = !reading.timestampsMs.equals(latest().timestampsMs);
    } while (!isNew && device.nowNs() - startNs < LONGEST_WAIT_NS);
    readings.add(reading);
    return isNew;
  }

  private RailReading latest() {
    return readings.get(readings.size() - 1);
  }

  /** Empty if the phone gave none this time. */
  private RailReading read() {
    RailReading given = device.railReading();
    RailReading reading = given == null ? new RailReading() : given;
    reading.foreground = device.foreground();
    return reading;
  }
}
