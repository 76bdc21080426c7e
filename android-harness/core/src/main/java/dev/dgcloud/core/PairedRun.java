package dev.dgcloud.core;

import dev.dgcloud.core.Records.Block;
import dev.dgcloud.core.Records.Pairs;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.stream.LongStream;

/** Interleaves a baseline with the candidate, so that whatever the phone does to one, it does to both. */
final class PairedRun {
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

  /** {@code soloNs} are the candidate's times alone. */
  Pairs run(long[] soloNs) throws Exception {
    baseline = namingBaseline(this::openBaseline);
    new PairedOutputs(run, baseline, candidate, pairs).compare();
    EqualWarmth.reach(baseline, candidate, soloNs);
    Stopwatch watch = new Stopwatch();
    for (String order : pairing.orders) {
      if (pairs.blocks.size() >= pairing.minBlocks && watch.secs() > run.planned.timing.maxSecs) {
        break;
      }
      pairs.blocks.add(block(order));
      run.conditions.sample();
      if (pairing.earlyEnd != null && run.selection.mayEndEarly() && pairing.earlyEnd.hasPassed(pairs.blocks)) {
        break;
      }
    }
    if (pairing.tailCheck != null && hasTail(soloNs, pairing.tailCheck)) {
      pairs.longRun = longRun(pairing.tailCheck.runs);
    }
    pairs.baselineLibrary = namingBaseline(baseline::proveLibrary);
    new PairedMemory(run).compare(baseline, candidate, pairs);
    if (run.selection.confirming || run.planned.profile) {
      pairs.baselineProfile = profile(baseline);
      pairs.candidateProfile = profile(candidate);
    }
    return pairs;
  }

  /** Shows the back end that the baseline runs on, where the candidate is unsupported. Null if it does not run. */
  static Pairs observeBaseline(CaseRun run) {
    PairedRun alone = new PairedRun(run, null);
    try {
      run.requireSdk(run.execution.bundle.plan.baseline(run.planned.baseline).workload);
      OpenSide open = alone.openBaseline();
      open.loader.activate();
      try (Session session = open.loader.load(null)) {
        open.feed(session).next();
      }
      return alone.pairs;
    } catch (Exception | LinkageError | OutOfMemoryError failure) {
      return null;
    }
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
  private OpenSide openBaseline() throws Exception {
    Plan.Side side = run.execution.bundle.plan.baseline(run.planned.baseline);
    pairs.baselineSha256 = side.file.identitySha256;
    pairs.baselineSizeBytes = side.file.sizeBytes;
    pairs.changes = run.planned.baseline.changes;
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
    try (LoadedSide inner = new LoadedSide(baselineOutside ? candidate : baseline);
        LoadedSide outer = new LoadedSide(baselineOutside ? baseline : candidate)) {
      inner.warm();
      outer.warm();
      timeRounds(outer, inner);
      LoadedSide before = baselineOutside ? outer : inner;
      LoadedSide after = baselineOutside ? inner : outer;
      before.report(block.baselineNs, block.baselinePasses);
      after.report(block.candidateNs, block.candidatePasses);
      pairs.baselineLoadNs.add(before.loadNs);
      pairs.candidateLoadNs.add(after.loadNs);
      if (run.workload.generation == null) {
        Records.Slots first = new Records.Slots();
        first.baseline = before.firstMs();
        first.candidate = after.firstMs();
        block.metrics.put("first_ms", first);
      }
    }
    return block;
  }

  /** A fast model gets more turns, not longer ones: what disturbs it for a millisecond then falls on both sides. */
  private void timeRounds(LoadedSide outer, LoadedSide inner) throws Exception {
    Stopwatch watch = new Stopwatch();
    int rounds = 0;
    do {
      outer.timeSlot(0);
      inner.timeSlot(0);
      inner.timeSlot(1);
      outer.timeSlot(1);
      rounds++;
    } while (rounds < pairing.maxRounds && watch.secs() < pairing.roundsSecs);
  }

  private static boolean hasTail(long[] samplesNs, Plan.TailCheck check) {
    long[] sorted = samplesNs.clone();
    Arrays.sort(sorted);
    int rank = (int) Math.ceil(sorted.length * check.percentile / 100.0);
    return sorted[rank - 1] > check.ratio * sorted[(sorted.length - 1) / 2];
  }

  private Records.LongRun longRun(int runs) throws Exception {
    Records.LongRun times = new Records.LongRun();
    try (LoadedSide before = new LoadedSide(baseline);
        LoadedSide after = new LoadedSide(candidate)) {
      before.warm();
      after.warm();
      Stopwatch watch = new Stopwatch();
      do {
        times.baselineNs.add(before.infer(1)[0]);
        times.candidateNs.add(after.infer(1)[0]);
      } while (times.candidateNs.size() < runs && watch.secs() < run.planned.timing.maxSecs);
    }
    return times;
  }

  /** One of the two models, loaded to take turns with the other. */
  private final class LoadedSide implements AutoCloseable {
    final long loadNs;

    private final OpenSide open;
    private final Session session;
    private final Feed feed;
    private final LongStream.Builder[] slots = {LongStream.builder(), LongStream.builder()};

    LoadedSide(OpenSide open) throws Exception {
      this.open = open;
      open.loader.activate();
      OffHeap.collectIfDue();
      Stopwatch watch = new Stopwatch();
      session = open.loader.loadForPair();
      loadNs = watch.nanos();
      feed = open.feed(session);
    }

    void warm() throws Exception {
      infer(pairing.warmupRuns);
      Generator.takePasses(session);
      feed.rewind();
    }

    void timeSlot(int slot) throws Exception {
      for (long ns : infer(pairing.samplesPerSlot)) {
        slots[slot].add(ns);
      }
    }

    void report(List<long[]> slotsNs, List<Records.Pass> passes) {
      for (LongStream.Builder slot : slots) {
        slotsNs.add(slot.build().toArray());
      }
      passes.addAll(Generator.takePasses(session));
    }

    long[] infer(int runs) throws Exception {
      open.loader.activate();
      long[] times = new long[runs];
      for (int i = 0; i < runs; i++) {
        times[i] = feed.next();
        run.pulse.sleep(Math.min(open.side.runDelaySecs, run.planned.timing.maxSecs));
      }
      return times;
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
