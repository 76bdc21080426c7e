package dev.dgcloud.core;

import dev.dgcloud.core.Records.Pairs;
import java.io.File;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.Callable;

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
    Long ramBytes = run.execution.device.facts().ramBytes;
    boolean holdsBoth = pairing.sparing == null || ramBytes == null || ramBytes >= pairing.sparing.minRamBytes;
    if (!holdsBoth) {
      ((GeneratingLoader) baseline.loader).spool = new File(run.execution.scratch, "logits");
    }
    new PairedOutputs(run, baseline, candidate, pairs).compare();
    EqualWarmth.reach(baseline, candidate, soloNs);
    Turns turns = new Turns(run, baseline, candidate, pairs);
    turns.addBlocks(holdsBoth);
    if (pairing.tailCheck != null && hasTail(soloNs, pairing.tailCheck)) {
      pairs.longRun = turns.longRun(pairing.tailCheck.runs);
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

  private static boolean hasTail(long[] samplesNs, Plan.TailCheck check) {
    long[] sorted = samplesNs.clone();
    Arrays.sort(sorted);
    int rank = (int) Math.ceil(sorted.length * check.percentile / 100.0);
    return sorted[rank - 1] > check.ratio * sorted[(sorted.length - 1) / 2];
  }
}
