package dev.dgcloud.core;

import dev.dgcloud.core.Records.Block;
import dev.dgcloud.core.Records.Memory;
import dev.dgcloud.core.Records.Pairs;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.Callable;
import java.util.function.Function;

/** Interleaves a baseline with the candidate, so that whatever the phone does to one, it does to both. */
final class PairedRun {
  private static final int MIN_BLOCKS = 2;

  /** How much further through the sequence each block starts. The golden ratio spreads any number of them evenly. */
  private static final double START_STRIDE = 0.618;

  /** One reading of a process's size can catch the collector or the compiler at work; a median does not. */
  private static final int MEMORY_ROUNDS = 3;

  private static final long SAME_MEMORY_BYTES = 1_000_000;

  private final CaseRun run;
  private final Plan.Pairing pairing;
  private final OpenSide candidate;
  private final Pairs pairs = new Pairs();
  private OpenSide baseline;

  PairedRun(CaseRun run, OpenSide candidate) {
    this.run = run;
    this.pairing = run.planned.pairing;
    this.candidate = candidate;
  }

  Pairs run(Plan.Side baselineSide) throws Exception {
    pairs.baselineSha256 = baselineSide.file.identitySha256;
    pairs.baselineSizeBytes = baselineSide.file.sizeBytes;
    pairs.changes = run.planned.baseline.changes;
    baseline = namingBaseline(() -> openBaseline(baselineSide));
    new PairedOutputs(run, baseline, candidate, pairs).compare();
    Stopwatch watch = new Stopwatch();
    for (String order : pairing.orders) {
      if (pairs.blocks.size() >= MIN_BLOCKS && watch.secs() > run.planned.timing.maxSecs) {
        break;
      }
      pairs.blocks.add(block(order));
      run.conditions.sample();
      if (pairing.earlyEnd != null && run.selection.mayEndEarly() && pairing.earlyEnd.hasPassed(pairs.blocks)) {
        break;
      }
    }
    pairs.baselineLibrary = namingBaseline(baseline::proveLibrary);
    compareMemory();
    if (run.selection.confirming || run.planned.profile) {
      pairs.baselineProfile = profile(baseline);
      pairs.candidateProfile = profile(candidate);
    }
    return pairs;
  }

  /** A profile only explains a verdict, so its failure must not cost one. */
  private List<Records.Operator> profile(OpenSide open) {
    try {
      return run.profile(open);
    } catch (Exception | LinkageError | OutOfMemoryError failure) {
      return new ArrayList<>();
    }
  }

  /** Proves that the baseline runs under its scenario. */
  private OpenSide openBaseline(Plan.Side side) throws Exception {
    OpenSide opened = run.open(side, "baseline");
    pairs.baselineBackend = opened.loader.observe();
    BackendProof.require(pairs.baselineBackend, side.scenario);
    return opened;
  }

  static <T> T namingBaseline(Callable<T> work) throws Exception {
    try {
      return work.call();
    } catch (Unsupported reason) {
      throw new Unsupported("The baseline", reason);
    } catch (Exception | OutOfMemoryError error) {
      throw new Failure("The baseline", error);
    }
  }

  private Block block(String order) throws Exception {
    Block block = new Block();
    block.order = order;
    boolean baselineOutside = order.equals("ABBA");
    try (LoadedSide inner = new LoadedSide(!baselineOutside, block);
        LoadedSide outer = new LoadedSide(baselineOutside, block)) {
      inner.warm();
      outer.warm();
      outer.timeSlot();
      inner.timeSlot();
      inner.timeSlot();
      outer.timeSlot();
      if (run.workload.generation == null) {
        Records.Slots first = new Records.Slots();
        first.baseline = (baselineOutside ? outer : inner).firstMs();
        first.candidate = (baselineOutside ? inner : outer).firstMs();
        block.metrics.put("first_ms", first);
      }
    }
    return block;
  }

  private long[] infer(OpenSide open, Feed feed, int runs) throws Exception {
    open.loader.activate();
    long[] times = new long[runs];
    for (int i = 0; i < runs; i++) {
      times[i] = feed.next();
      run.pulse.sleep(Math.min(open.side.runDelaySecs, run.planned.timing.maxSecs));
    }
    return times;
  }

  private void compareMemory() throws Exception {
    List<Memory> before = new ArrayList<>();
    List<Memory> after = new ArrayList<>();
    Stopwatch watch = new Stopwatch();
    do {
      before.add(memoryAlone(baseline));
      after.add(memoryAlone(candidate));
      if (isSettled(before) && isSettled(after)) {
        break;
      }
    } while (before.size() < MEMORY_ROUNDS && watch.secs() < run.planned.timing.maxSecs);
    pairs.baselineMemory = median(before);
    pairs.candidateMemory = median(after);
  }

  /** Whatever a third round read, the median would lie between two that agree. */
  private static boolean isSettled(List<Memory> rounds) {
    Long[] peaks = rounds.stream().map(round -> round.peakBytes).filter(Objects::nonNull).toArray(Long[]::new);
    return peaks.length == 2 && Math.abs(peaks[0] - peaks[1]) < SAME_MEMORY_BYTES;
  }

  private Memory memoryAlone(OpenSide open) throws Exception {
    open.loader.activate();
    MemoryWatch memory = new MemoryWatch(run.execution.device);
    try (Session session = open.loader.load(null)) {
      memory.loaded();
      Feed feed = open.feed(session);
      int runs = Math.max(pairing.warmupRuns, open.side.workload.sequences.get(0).size());
      while (feed.count() < runs) {
        feed.next();
      }
      return memory.growth();
    }
  }

  private static Memory median(List<Memory> rounds) {
    Memory median = new Memory();
    median.loadedBytes = median(rounds, round -> round.loadedBytes);
    median.peakBytes = median(rounds, round -> round.peakBytes);
    median.peakReset = rounds.get(0).peakReset;
    return median;
  }

  private static Long median(List<Memory> rounds, Function<Memory, Long> figure) {
    Long[] sorted = rounds.stream().map(figure).filter(Objects::nonNull).sorted().toArray(Long[]::new);
    return sorted.length == 0 ? null : sorted[(sorted.length - 1) / 2];
  }

  /** One of the two models, loaded for one block. */
  private final class LoadedSide implements AutoCloseable {
    private final OpenSide open;
    private final Session session;
    private final Feed feed;
    private final List<long[]> slots;
    private final List<Records.Pass> passes;

    LoadedSide(boolean isBaseline, Block block) throws Exception {
      open = isBaseline ? baseline : candidate;
      open.loader.activate();
      Stopwatch watch = new Stopwatch();
      session = open.loader.loadForPair();
      (isBaseline ? pairs.baselineLoadNs : pairs.candidateLoadNs).add(watch.nanos());
      feed = open.feed(session, pairs.blocks.size() * START_STRIDE % 1);
      slots = isBaseline ? block.baselineNs : block.candidateNs;
      passes = isBaseline ? block.baselinePasses : block.candidatePasses;
    }

    void warm() throws Exception {
      infer(open, feed, pairing.warmupRuns);
      Generator.takePasses(session);
    }

    void timeSlot() throws Exception {
      slots.add(infer(open, feed, pairing.samplesPerSlot));
      passes.addAll(Generator.takePasses(session));
    }

    /** As one slot of one value. */
    double[][] firstMs() {
      return new double[][] {{feed.firstNs() / 1e6}};
    }

    @Override
    public void close() {
      session.close();
    }
  }
}
