package dev.dgcloud.core;

import java.io.IOException;
import java.util.concurrent.TimeUnit;

/**
 * Fails a case whose load or inference never returns, and ends the process. Native code cannot be interrupted, and
 * would disturb the later cases, so those run in a follow-up job, as after any crash.
 */
final class Watchdog extends Thread {
  /** They are counted in place of the clock's time, which goes on while the process is frozen. */
  private static final int LOOKS = 10;

  private final CaseRun run;
  private final RecordWriter records;
  private boolean released;

  Watchdog(CaseRun run, RecordWriter records) {
    super("dgcloud-watchdog");
    this.run = run;
    this.records = records;
    setDaemon(true);
  }

  /** Once it returns, the watchdog writes nothing. */
  synchronized void release() {
    released = true;
    notifyAll();
  }

  @Override
  public synchronized void run() {
    long lookNs = (long) (run.planned.timing.hangSecs * 1e9 / LOOKS);
    try {
      for (int stillLooks = 0; !released && stillLooks < LOOKS; ) {
        long beats = run.pulse.beats();
        TimeUnit.NANOSECONDS.timedWait(this, lookNs);
        stillLooks = run.pulse.beats() == beats ? stillLooks + 1 : 0;
      }
    } catch (InterruptedException stopped) {
      return;
    }
    if (!released) {
      giveUp();
    }
  }

  private void giveUp() {
    Failure hang =
        new Failure(
            (run.planned.baseline == null ? "The model" : "The model or its baseline")
                + " hangs: a load or an inference had not returned after " + Math.round(run.planned.timing.hangSecs)
                + " s. If it is only slow, raise timing.hang_secs.",
            null);
    try {
      records.write(run.failedCell(hang));
    } catch (IOException unwritten) {
      hang.addSuppressed(unwritten);
    }
    try {
      getUncaughtExceptionHandler().uncaughtException(this, hang); // Android logs a crash, which every farm reports.
    } finally {
      Runtime.getRuntime().halt(1);
    }
  }
}
