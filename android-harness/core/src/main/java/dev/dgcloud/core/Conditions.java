package dev.dgcloud.core;

import dev.dgcloud.core.Records.Surroundings;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.function.BooleanSupplier;

/** Waits, for a bounded time, until the phone is fit to measure on, and notes the state it was in. */
final class Conditions {
  private static final double POLL_SECS = 1;

  /** The headroom at which Android's thermal guide takes a phone to be at status 1, 2 and 3. */
  private static final double[] HEADROOM_STEPS = {0.85, 0.95, 1};

  final Surroundings surroundings = new Surroundings();
  private final Device device;
  private final Pulse pulse;

  Conditions(Device device, Pulse pulse) {
    this.device = device;
    this.pulse = pulse;
  }

  void await(Plan.Timing timing) throws InterruptedException {
    // Charging heats the phone, so it comes first. An unplugged phone would be waited for in vain.
    surroundings.waitedSecs =
        waitWhile(() -> isCharging(timing.minBatteryPercent), timing.chargeMaxSecs)
            + waitWhile(this::isHot, timing.coolDownMaxSecs);
    surroundings.thermalStatusStart = sample();
    surroundings.batteryPercent = device.batteryPercent();
    surroundings.charging = device.charging();
  }

  /** Reads the thermal status, and keeps the worst of it. Leaving the foreground once is remembered too. */
  Integer sample() {
    Integer status = thermalStatus();
    surroundings.thermalStatusMax = Timeline.larger(surroundings.thermalStatusMax, status);
    if (!Boolean.FALSE.equals(surroundings.foreground)) {
      surroundings.foreground = device.foreground();
    }
    return status;
  }

  /** Reads each core's clock, which is telling only straight after the timed loop. */
  void noteFrequencies() {
    List<Integer> frequenciesMhz = new ArrayList<>();
    try {
      for (int core = 0; ; core++) {
        File file = new File("/sys/devices/system/cpu/cpu" + core + "/cpufreq/scaling_cur_freq");
        frequenciesMhz.add(Integer.parseInt(Files.readAllLines(file.toPath()).get(0).trim()) / 1000);
      }
    } catch (IOException | RuntimeException pastTheLastReadable) {
      surroundings.cpuFrequenciesMhz = frequenciesMhz.isEmpty() ? null : frequenciesMhz;
    }
  }

  /** Some phones report a status of 0 however hot they are, but give a true headroom. */
  private Integer thermalStatus() {
    Integer status = device.thermalStatus();
    Float headroom = device.thermalHeadroom();
    if (status == null || status > 0 || headroom == null) {
      return status;
    }
    return (int) Arrays.stream(HEADROOM_STEPS).filter(step -> headroom > step).count();
  }

  private boolean isCharging(int wantedPercent) {
    Integer percent = device.batteryPercent();
    return percent != null && percent < wantedPercent && Boolean.TRUE.equals(device.charging());
  }

  private boolean isHot() {
    Integer status = thermalStatus();
    return status != null && status > 0;
  }

  private double waitWhile(BooleanSupplier unfit, double maxSecs) throws InterruptedException {
    Stopwatch watch = new Stopwatch();
    double waitedSecs = 0;
    while (waitedSecs < maxSecs && unfit.getAsBoolean()) {
      pulse.sleep(Math.min(POLL_SECS, maxSecs - waitedSecs));
      waitedSecs = watch.secs();
    }
    return waitedSecs;
  }
}
