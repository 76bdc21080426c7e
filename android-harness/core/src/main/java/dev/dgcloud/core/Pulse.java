package dev.dgcloud.core;

import java.util.concurrent.TimeUnit;

/** The heartbeat. It is sent from the measuring thread, between inferences, so that it disturbs none. */
final class Pulse {
  private static final double INTERVAL_SECS = 30;
  private static final double LONGEST_SLEEP_SECS = 1;

  private final Outlet outlet;
  private Stopwatch silence = new Stopwatch();
  private String activity = "";
  private volatile long beats;

  Pulse(Outlet outlet) {
    this.outlet = outlet;
  }

  void doing(String activity) {
    this.activity = activity;
  }

  /** Grows for as long as the measuring thread is not stuck. */
  long beats() {
    return beats;
  }

  void beatIfDue() {
    beats++;
    if (silence.secs() >= INTERVAL_SECS) {
      outlet.heartbeat(activity.replaceAll("\\s", " "));
      silence = new Stopwatch();
    }
  }

  void sleep(double secs) throws InterruptedException {
    Stopwatch slept = new Stopwatch();
    for (double left = secs; left > 0; left = secs - slept.secs()) {
      TimeUnit.NANOSECONDS.sleep((long) (Math.min(left, LONGEST_SLEEP_SECS) * 1e9));
      beatIfDue();
    }
  }
}
