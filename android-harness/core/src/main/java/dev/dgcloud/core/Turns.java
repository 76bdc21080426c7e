package dev.dgcloud.core;

import dev.dgcloud.core.Records.Block;
import dev.dgcloud.core.Records.Pairs;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.stream.LongStream;

/** Times the two sides of a pair in turns. A is the baseline, and B the candidate. */
final class Turns {
  private final CaseRun run;
  private final Plan.Pairing pairing;
  private final OpenSide baseline;
  private final OpenSide candidate;
  private final Pairs pairs;

  /** In the order of loading. */
  private final List<LoadedSide> loaded = new ArrayList<>();

  Turns(CaseRun run, OpenSide baseline, OpenSide candidate, Pairs pairs) {
    this.run = run;
    this.pairing = run.planned.pairing;
    this.baseline = baseline;
    this.candidate = candidate;
    this.pairs = pairs;
  }

  void addBlocks(boolean holdsBoth) throws Exception {
    double maxSecs = run.planned.timing.maxSecs;
    int blocksPerLoad = 1;
    Stopwatch watch = new Stopwatch();
    try {
      for (String order : pairing.orders) {
        if (pairs.blocks.size() >= pairing.minBlocks && watch.secs() > maxSecs) {
          break;
        }
        if (holdsBoth && blocksPerLoad == 1) {
          // The outer model warms last, so each has one slot after its own work and one after the other's.
          load(sideOf(order.charAt(1)), sideOf(order.charAt(0)));
        } else if (holdsBoth && pairs.blocks.size() % blocksPerLoad == 0) {
          // A load that is kept has both orders, so there the sides take turns at loading first.
          load(loaded.get(1).open, loaded.get(0).open);
        }
        pairs.blocks.add(block(order));
        if (pairing.sparing != null && pairs.blocks.size() == 1 && pairing.minBlocks * watch.secs() > maxSecs) {
          blocksPerLoad = pairing.sparing.blocksPerLoad;
        }
        run.conditions.sample();
        if (pairing.earlyEnd != null && run.selection.mayEndEarly() && pairing.earlyEnd.hasPassed(pairs.blocks)) {
          break;
        }
      }
    } finally {
      unload();
    }
    if (pairing.sparing != null) {
      settleLoads();
    }
  }

  Records.LongRun longRun(int runs) throws Exception {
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

  private OpenSide sideOf(char letter) {
    return letter == 'A' ? baseline : candidate;
  }

  /** Loads and warms these sides, in place of any that are loaded. */
  private void load(OpenSide... sides) throws Exception {
    unload();
    for (OpenSide open : sides) {
      loaded.add(timedLoad(open));
    }
    for (LoadedSide side : loaded) {
      side.warm();
    }
  }

  private LoadedSide timedLoad(OpenSide open) throws Exception {
    LoadedSide side = new LoadedSide(open);
    (open == baseline ? pairs.baselineLoadNs : pairs.candidateLoadNs).add(side.loadNs);
    return side;
  }

  private void unload() {
    while (!loaded.isEmpty()) {
      loaded.remove(loaded.size() - 1).close();
    }
  }

  /** Loads a side in place of the other, unless it is loaded already. */
  private LoadedSide ready(OpenSide open) throws Exception {
    for (LoadedSide side : loaded) {
      if (side.open == open) {
        return side;
      }
    }
    load(open);
    return loaded.get(0);
  }

  /** A fast model gets more turns, not longer ones: what disturbs it for a millisecond then falls on both sides. */
  private Block block(String order) throws Exception {
    Block block = new Block();
    block.order = order;
    LongStream.Builder[] slots = new LongStream.Builder[order.length()];
    Arrays.setAll(slots, turn -> LongStream.builder());
    Stopwatch watch = new Stopwatch();
    int rounds = 0;
    do {
      for (int turn = 0; turn < slots.length; turn++) {
        ready(sideOf(order.charAt(turn))).timeSlot(slots[turn], block);
      }
      rounds++;
    } while (rounds < pairing.maxRounds && watch.secs() < pairing.roundsSecs);
    for (int turn = 0; turn < slots.length; turn++) {
      (order.charAt(turn) == 'A' ? block.baselineNs : block.candidateNs).add(slots[turn].build().toArray());
    }
    if (run.workload.generation == null) {
      Records.Slots first = new Records.Slots();
      first.baseline = ready(baseline).firstMs();
      first.candidate = ready(candidate).firstMs();
      block.metrics.put("first_ms", first);
    }
    return block;
  }

  /** Times further loads where the few that were kept disagree, because a disturbance may have hit them all. */
  private void settleLoads() throws Exception {
    int wanted = Math.min(pairing.minBlocks, pairs.blocks.size());
    while (Math.min(pairs.baselineLoadNs.size(), pairs.candidateLoadNs.size()) < wanted) {
      long beforeNs = Collections.min(pairs.baselineLoadNs);
      long afterNs = Collections.min(pairs.candidateLoadNs);
      if (Math.max(beforeNs, afterNs) <= pairing.sparing.loadRatio * Math.min(beforeNs, afterNs)) {
        return;
      }
      run.pulse.beatIfDue();
      timedLoad(baseline).close();
      run.pulse.beatIfDue();
      timedLoad(candidate).close();
    }
  }

  /** One of the two models, loaded to take turns with the other. */
  private final class LoadedSide implements AutoCloseable {
    final OpenSide open;
    final long loadNs;

    private final Session session;
    private final Feed feed;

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

    void timeSlot(LongStream.Builder slot, Block block) throws Exception {
      for (long ns : infer(pairing.samplesPerSlot)) {
        slot.add(ns);
      }
      (open == baseline ? block.baselinePasses : block.candidatePasses).addAll(Generator.takePasses(session));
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
