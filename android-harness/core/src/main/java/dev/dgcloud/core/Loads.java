package dev.dgcloud.core;

import java.io.File;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;

/** Times loads on their own: repeated ones, and those with a compilation cache. */
final class Loads {
  private final Loader loader;
  private final Plan.Timing timing;
  private final Pulse pulse;

  Loads(Loader loader, Plan.Timing timing, Pulse pulse) {
    this.loader = loader;
    this.timing = timing;
    this.pulse = pulse;
  }

  /** The first load, which the timed loop ran on, and the rest of `load_runs`. */
  List<Long> completed(long firstNs) throws Exception {
    return repeat(firstNs, timing.loadRuns, () -> time(null));
  }

  Records.Compilation compilation(File cache) throws Exception {
    Records.Compilation times = new Records.Compilation();
    times.withoutCacheNs = repeat(time(null), timing.compileRuns, () -> time(null));
    long savingNs = time(cache);
    if (Folders.sizeBytes(cache) > 0) {
      times.saveToCacheNs = repeat(savingNs, timing.compileRuns, () -> time(Folders.emptied(cache)));
      times.cacheSizeBytes = Folders.sizeBytes(cache);
      times.fromCacheNs = repeat(time(cache), timing.compileRuns, () -> time(cache));
    }
    return times;
  }

  private List<Long> repeat(long firstNs, int runs, Callable<Long> load) throws Exception {
    List<Long> times = new ArrayList<>();
    times.add(firstNs);
    long spentNs = firstNs;
    while (times.size() < runs && spentNs / 1e9 < timing.maxSecs) {
      long ns = load.call();
      times.add(ns);
      spentNs += ns;
    }
    return times;
  }

  private long time(File cache) throws Exception {
    pulse.beatIfDue();
    OffHeap.collectIfDue();
    Stopwatch watch = new Stopwatch();
    Session session = loader.load(cache);
    long ns = watch.nanos();
    session.close();
    return ns;
  }
}
