package dev.dgcloud.core;

import dev.dgcloud.core.Records.FrameWindow;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.function.Consumer;

/**
 * Runs frames at a fixed period or flat out, and reports them window by window, in flat memory. A late frame is
 * followed at once by the newest that is due, as a camera's would be. Those between are missed.
 */
final class FrameLoop {
  /** Frame times that agree in so many leading bits share a bucket. */
  private static final int BUCKET_BITS = 7;

  private static final int BUCKETS_A_DOUBLING = 1 << (BUCKET_BITS - 1);
  private static final long LONGEST_SLEEP_NS = 1_000_000_000;

  private final List<Callable<Long>> members;
  private final Plan.Pace pace;
  private final Device device;
  private final Pulse pulse;
  private final long[] counts = new long[Long.SIZE * BUCKETS_A_DOUBLING];
  private final long[] sumsNs = new long[counts.length];
  private final long[] membersNs;
  private long missed;

  /** Each member runs its model once, and returns the nanoseconds of the inference. */
  FrameLoop(List<Callable<Long>> members, Plan.Pace pace, Device device, Pulse pulse) {
    this.members = members;
    this.pace = pace;
    this.device = device;
    this.pulse = pulse;
    this.membersNs = new long[members.size()];
  }

  void run(Consumer<FrameWindow> closed) throws Exception {
    long due = 0;
    long nextNs = 0;
    long closingNs = pace.windowNs;
    long originNs = device.nowNs();
    for (boolean isOver = false; !isOver; ) {
      sleepUntil(originNs + nextNs);
      nextNs = frame() - originNs;
      isOver = nextNs >= pace.lengthNs;
      if (pace.periodNs > 0) {
        long newest = Math.min(Math.max(due + 1, nextNs / pace.periodNs), pace.frames);
        missed += newest - due - 1;
        due = newest;
        nextNs = Math.max(nextNs, newest * pace.periodNs);
        isOver = due == pace.frames;
      }
      if (isOver || nextNs >= closingNs) {
        closed.accept(closeWindow(nextNs));
        closingNs = (nextNs / pace.windowNs + 1) * pace.windowNs;
      }
    }
  }

  private void sleepUntil(long dueNs) throws InterruptedException {
    for (long leftNs = dueNs - device.nowNs(); leftNs > 0; leftNs = dueNs - device.nowNs()) {
      device.sleepNs(Math.min(leftNs, LONGEST_SLEEP_NS));
      pulse.beatIfDue();
    }
  }

  /** Returns the time at which it ended. */
  private long frame() throws Exception {
    long startNs = device.nowNs();
    for (int place = 0; place < membersNs.length; place++) {
      membersNs[place] += members.get(place).call();
    }
    long endNs = device.nowNs();
    long frameNs = endNs - startNs;
    int shift = Math.max(0, Long.SIZE - Long.numberOfLeadingZeros(frameNs) - BUCKET_BITS);
    int bucket = shift * BUCKETS_A_DOUBLING + (int) (frameNs >> shift);
    counts[bucket]++;
    sumsNs[bucket] += frameNs;
    return endNs;
  }

  private FrameWindow closeWindow(long endNs) {
    FrameWindow window = new FrameWindow();
    window.endMs = endNs / 1e6;
    window.missed = missed;
    window.membersNs = membersNs.clone();
    for (int bucket = 0; bucket < counts.length; bucket++) {
      if (counts[bucket] > 0) {
        window.counts.add(counts[bucket]);
        window.sumsNs.add(sumsNs[bucket]);
      }
    }
    missed = 0;
    Arrays.fill(membersNs, 0);
    Arrays.fill(counts, 0);
    Arrays.fill(sumsNs, 0);
    return window;
  }
}
