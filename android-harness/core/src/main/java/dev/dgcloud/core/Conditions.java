package dev.dgcloud.core;

import dev.dgcloud.core.Records.PhoneState;
import dev.dgcloud.core.Records.Surroundings;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.function.BinaryOperator;
import java.util.function.BooleanSupplier;

/** Waits, for a bounded time, until the phone is fit to measure on, and notes the state it was in. */
final class Conditions {
  private static final double POLL_SECS = 1;
  private static final double RETURN_TO_FRONT_SECS = 3;

  /** The share of the allowance after which a phone whose headroom has not fallen is taken to stay hot. */
  private static final double PATIENCE = 1 / 3.0;

  /** The headroom at which Android's thermal guide takes a phone to be at status 1, 2 and 3. */
  private static final List<Float> USUAL_HEADROOM_STEPS = Arrays.asList(0.85f, 0.95f, 1f);

  /** A smaller fall of a clock could not slow a model by more than the gate's tolerance. */
  private static final double CEILING_FALL = 0.02;

  final Surroundings surroundings = new Surroundings();
  private final Device device;
  private final Pulse pulse;
  private final JobConditions job;

  Conditions(Device device, Pulse pulse, JobConditions job) {
    this.device = device;
    this.pulse = pulse;
    this.job = job;
  }

  void await(Plan.Timing timing) throws InterruptedException {
    double earlierSecs = job.waitedSecs;
    // Charging heats the phone, so it comes first. An unplugged phone would be waited for in vain.
    waitWhile(() -> isCharging(timing.minBatteryPercent), timing.chargeMaxSecs);
    coolDown(timing.coolDownMaxSecs);
    if (isCovered()) {
      device.returnToFront();
      waitWhile(this::isCovered, Math.min(job.waitedSecs + RETURN_TO_FRONT_SECS, timing.coolDownMaxSecs));
    }
    surroundings.waitedSecs = job.waitedSecs - earlierSecs;
    surroundings.thermalStatusStart = sample().thermalStatus;
    surroundings.clockCeilingsBefore = job.highestCeilings;
    surroundings.batteryPercent = device.batteryPercent();
    surroundings.charging = device.charging();
  }

  /**
   * Idles for as long as the job has worked, because many phones show no sign of their heat. Then it waits for any
   * sign to pass, out of an allowance of its own. Returns whether none is left.
   */
  boolean awaitCoolStart(Plan.Timing timing, double restSecs) throws InterruptedException {
    pulse.sleep(Math.min(restSecs, job.worked.secs()));
    waitWhile(this::isThrottled, job.waitedSecs + timing.coolDownMaxSecs);
    await(timing);
    job.worked = new Stopwatch();
    return !isThrottled();
  }

  private boolean isThrottled() {
    List<Double> ceilings = device.clockCeilings();
    for (int cluster = 0; ceilings != null && job.highestCeilings != null && cluster < ceilings.size(); cluster++) {
      if (ceilings.get(cluster) < (1 - CEILING_FALL) * job.highestCeilings.get(cluster)) {
        return true;
      }
    }
    return isHot();
  }

  PhoneState sample() {
    return sample(new PhoneState());
  }

  /** Reads the phone's state into {@code now}, and keeps the worst of it for the whole case. */
  <T extends PhoneState> T sample(T now) {
    now.thermalStatus = thermalStatus();
    now.clockCeilings = device.clockCeilings();
    now.cpuset = device.cpuset();
    now.swapBytes = device.swapBytes();
    now.foreground = device.foreground();

    surroundings.thermalStatusMax = Timeline.larger(surroundings.thermalStatusMax, now.thermalStatus);
    surroundings.clockCeilingsMin = combined(surroundings.clockCeilingsMin, now.clockCeilings, Math::min);
    surroundings.swapBytesMax = Timeline.larger(surroundings.swapBytesMax, now.swapBytes);
    if (!Boolean.FALSE.equals(surroundings.foreground)) {
      surroundings.foreground = now.foreground;
      surroundings.cpuset = now.cpuset;
    }
    job.highestCeilings = combined(job.highestCeilings, now.clockCeilings, Math::max);
    return now;
  }

  /** Combines two readings cluster by cluster. Either may be absent. */
  static List<Double> combined(List<Double> first, List<Double> second, BinaryOperator<Double> choose) {
    if (first == null || second == null) {
      return first == null ? second : first;
    }
    List<Double> chosen = new ArrayList<>();
    for (int cluster = 0; cluster < first.size(); cluster++) {
      chosen.add(choose.apply(first.get(cluster), second.get(cluster)));
    }
    return chosen;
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
    List<Float> steps = device.headroomSteps();
    int reached = 0;
    for (float step : steps == null ? USUAL_HEADROOM_STEPS : steps) {
      reached += headroom > step ? 1 : 0;
    }
    return reached;
  }

  private void coolDown(double allowanceSecs) throws InterruptedException {
    while (job.waitedSecs < allowanceSecs && !job.staysHot && isHot()) {
      Float before = device.thermalHeadroom();
      waitWhile(this::isHot, Math.min(job.waitedSecs + PATIENCE * allowanceSecs, allowanceSecs));
      Float after = device.thermalHeadroom();
      job.staysHot = before != null && after != null && after >= before && isHot();
    }
  }

  private boolean isCovered() {
    return Boolean.FALSE.equals(device.foreground());
  }

  private boolean isCharging(int wantedPercent) {
    Integer percent = device.batteryPercent();
    return percent != null && percent < wantedPercent && Boolean.TRUE.equals(device.charging());
  }

  private boolean isHot() {
    Integer status = thermalStatus();
    return status != null && status > 0;
  }

  /** Waits at most until the job as a whole has waited for {@code untilSecs}. */
  private void waitWhile(BooleanSupplier unfit, double untilSecs) throws InterruptedException {
    while (job.waitedSecs < untilSecs && unfit.getAsBoolean()) {
      Stopwatch watch = new Stopwatch();
      pulse.sleep(Math.min(POLL_SECS, untilSecs - job.waitedSecs));
      job.waitedSecs += watch.secs();
    }
  }
}
