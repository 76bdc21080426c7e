package dev.dgcloud.core;

import dev.dgcloud.core.Records.Memory;
import dev.dgcloud.core.Records.Pairs;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.function.Function;

/** The memory of each side of a pair, loaded alone. */
final class PairedMemory {
  /** One reading of a process's size can catch the collector or the compiler at work; a median does not. */
  private static final int ROUNDS = 3;

  private static final long SAME_MEMORY_BYTES = 1_000_000;

  private final CaseRun run;
  private final Plan.Pairing pairing;

  PairedMemory(CaseRun run) {
    this.run = run;
    this.pairing = run.planned.pairing;
  }

  void compare(OpenSide baseline, OpenSide candidate, Pairs pairs) throws Exception {
    List<Memory> before = new ArrayList<>();
    List<Memory> after = new ArrayList<>();
    Stopwatch watch = new Stopwatch();
    do {
      before.add(peak(baseline));
      after.add(peak(candidate));
      if (isSettled(before) && isSettled(after)) {
        break;
      }
    } while (before.size() < ROUNDS && watch.secs() < run.planned.timing.maxSecs);
    pairs.baselineMemory = median(before);
    pairs.candidateMemory = median(after);
    if (run.soloGrowthBytes > pairing.leakCheck.minGrowthBytes) {
      pairs.baselineMemory.leakBytes = leakBytes(baseline);
      pairs.candidateMemory.leakBytes = leakBytes(candidate);
    }
  }

  /** Whatever a third round read, the median would lie between two that agree. */
  private static boolean isSettled(List<Memory> rounds) {
    Long[] peaks = rounds.stream().map(round -> round.peakBytes).filter(Objects::nonNull).toArray(Long[]::new);
    return peaks.length == 2 && Math.abs(peaks[0] - peaks[1]) < SAME_MEMORY_BYTES;
  }

  private Memory peak(OpenSide open) throws Exception {
    open.loader.activate();
    MemoryWatch memory = new MemoryWatch(run.execution.device);
    try (Session session = open.loader.load(null)) {
      memory.loaded();
      warmedFeed(open, session);
      return memory.growth();
    }
  }

  /** For each inference. The smaller of two stretches, because a single jump is no leak. */
  private double leakBytes(OpenSide open) throws Exception {
    open.loader.activate();
    try (Session session = open.loader.load(null)) {
      Feed feed = warmedFeed(open, session);
      return Math.min(growthBytes(feed, open.walkSteps()), growthBytes(feed, open.walkSteps()));
    }
  }

  /** For each inference of one stretch. It ends at the step at which it began, with the same state to hold. */
  private double growthBytes(Feed feed, int steps) throws Exception {
    MemoryWatch memory = new MemoryWatch(run.execution.device);
    Stopwatch watch = new Stopwatch();
    int runs = 0;
    do {
      for (int step = 0; step < steps; step++) {
        feed.next();
      }
      runs += steps;
    } while (runs < pairing.leakCheck.runs && watch.secs() < pairing.leakCheck.maxSecs);
    return (double) memory.lastingBytes() / runs;
  }

  private Feed warmedFeed(OpenSide open, Session session) throws Exception {
    Feed feed = open.feed(session);
    while (feed.count() < Math.max(pairing.warmupRuns, open.walkSteps())) {
      feed.next();
    }
    return feed;
  }

  private static Memory median(List<Memory> rounds) {
    Memory median = new Memory();
    median.loadedBytes = median(rounds, round -> round.loadedBytes);
    median.peakBytes = median(rounds, round -> round.peakBytes);
    median.peakReset = rounds.get(0).peakReset;
    median.method = rounds.get(0).method;
    return median;
  }

  private static Long median(List<Memory> rounds, Function<Memory, Long> figure) {
    Long[] sorted = rounds.stream().map(figure).filter(Objects::nonNull).sorted().toArray(Long[]::new);
    return sorted.length == 0 ? null : sorted[(sorted.length - 1) / 2];
  }
}
