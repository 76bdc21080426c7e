package dev.dgcloud.core;

import dev.dgcloud.core.Records.LaunchTimes;
import java.io.File;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;

/** Times a case's launches, each in a fresh process. The candidate and its baseline take turns. */
final class Launches {
  private static final double LOOK_SECS = 0.02;

  private final CaseRun run;
  private final Plan.Timing timing;

  Launches(CaseRun run) {
    this.run = run;
    this.timing = run.planned.timing;
  }

  /** This process must have opened each side, which unpacks its files. */
  Records.Launches measure() throws Exception {
    Records.Launches launches = new Records.Launches();
    List<Version> versions = new ArrayList<>();
    versions.add(new Version(launches.candidate, false));
    if (!run.execution.bundle.plan.version(run.planned, true).isEmpty()) {
      launches.baseline = new LaunchTimes();
      versions.add(new Version(launches.baseline, true));
    }
    for (Version version : versions) {
      version.fillCache();
    }
    Stopwatch watch = new Stopwatch();
    int rounds = 0;
    do {
      for (Version version : versions) {
        version.time();
      }
      Collections.reverse(versions);
    } while (++rounds < run.planned.launches && watch.secs() < timing.maxSecs);
    for (Version version : versions) {
      Folders.emptied(version.cache);
    }
    return launches;
  }

  private final class Version {
    final File cache;
    private final LaunchTimes times;
    private final boolean isBaseline;

    Version(LaunchTimes times, boolean isBaseline) throws Exception {
      this.times = times;
      this.isBaseline = isBaseline;
      this.cache = run.folder(isBaseline ? "baseline-cache" : "candidate-cache");
    }

    /** A model that its runtime refuses to cache still launches, as it does without. */
    void fillCache() throws Exception {
      times.cacheError = launch(cache).error;
      times.cacheSizeBytes = times.cacheError == null ? Folders.sizeBytes(cache) : 0;
    }

    void time() throws Exception {
      times.firstNs.add(firstResultNs(null));
      if (times.cacheSizeBytes > 0) {
        times.laterNs.add(firstResultNs(cache));
      }
    }

    private long firstResultNs(File chosenCache) throws Exception {
      Launch.Answer answer = launch(chosenCache);
      if (answer.error != null) {
        throw failure("failed: " + answer.error);
      }
      return answer.firstResultNs;
    }

    private Launch.Answer launch(File chosenCache) throws Exception {
      Launch.Order order = new Launch.Order();
      order.caseIndex = run.planned.index;
      order.isBaseline = isBaseline;
      order.cache = chosenCache == null ? null : chosenCache.getPath();
      File folder = run.folder("launch");
      Launch.write(new File(folder, Launch.ORDER_FILE), order);
      File answer = new File(folder, Launch.ANSWER_FILE);
      Launcher.Started process = run.execution.device.launcher().start(folder);
      try {
        await(answer, process);
      } finally {
        process.end();
      }
      return Launch.read(answer, Launch.Answer.class);
    }

    /** Looks are counted in place of the clock's time, which goes on while the app is frozen. */
    private void await(File answer, Launcher.Started process) throws Exception {
      double limitSecs = timing.hangSecs * run.execution.bundle.plan.version(run.planned, isBaseline).size();
      for (long looks = 0; !answer.exists(); looks++) {
        if (process.hasDied() && !answer.exists()) {
          throw failure("crashed, or Android killed its process. The device's log may say why.");
        }
        if (looks * LOOK_SECS > limitSecs) {
          throw failure(
              "had no result after " + Math.round(limitSecs) + " s. If it is only slow, raise timing.hang_secs.");
        }
        run.pulse.sleep(LOOK_SECS);
      }
    }

    private Failure failure(String what) {
      return new Failure((isBaseline ? "The baseline: " : "") + "A launch " + what, null);
    }
  }
}
