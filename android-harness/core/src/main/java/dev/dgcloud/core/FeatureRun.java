package dev.dgcloud.core;

import dev.dgcloud.core.Records.Backend;
import dev.dgcloud.core.Records.Cell;
import dev.dgcloud.core.Records.SustainedRun;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;

/** Sustains a feature, and its baseline if it has one: apart, and each from a cool start. */
final class FeatureRun {
  private final CaseRun run;
  private final Plan.Frames frames;
  private final Plan.Timing timing;
  private final Device device;
  private final Cell cell = new Cell();

  FeatureRun(CaseRun run) {
    this.run = run;
    this.frames = run.planned.frames;
    this.timing = run.planned.timing;
    this.device = run.execution.device;
  }

  /** The second version may start warmer. That is the candidate, until a job must confirm that it is slower. */
  Cell measure() throws Exception {
    for (Plan.Stage stage : frames.stages) {
      run.requireSdk(stage.workload);
    }
    cell.feature = new Records.FeatureRecord(frames.facts);
    if (!run.selection.confirming) {
      sustainBaseline();
    }
    sustain(frames.stages, cell.feature.candidate, false);
    if (run.selection.confirming) {
      sustainBaseline();
    }
    return cell;
  }

  private void sustainBaseline() throws Failure {
    try {
      if (!frames.baseline.isEmpty()) {
        sustain(frames.baseline, cell.feature.baseline, true);
      }
    } catch (Exception error) {
      throw new Failure("The baseline: " + Causes.describe(error), null);
    }
  }

  private void sustain(List<Plan.Stage> stages, SustainedRun version, boolean isBaseline) throws Exception {
    List<OpenSide> sides = new ArrayList<>();
    for (Plan.Stage stage : stages) {
      OpenSide side = run.open(stage.side(), "stage" + sides.size());
      Backend backend = side.loader.observe();
      BackendProof.require(backend, stage.scenario);
      version.backends.add(backend);
      sides.add(side);
    }
    version.startedWarm = !run.conditions.awaitCoolStart(timing, frames.restSecs);

    MemoryWatch memory = new MemoryWatch(device);
    List<Session> sessions = new ArrayList<>();
    try {
      List<Callable<Long>> members = new ArrayList<>();
      for (OpenSide side : sides) {
        run.pulse.beatIfDue();
        Stopwatch loading = new Stopwatch();
        Session session = side.loader.load(null);
        version.loadNs += loading.nanos();
        sessions.add(session);
        members.add(member(side, session));
      }
      memory.loaded();
      version.firstNs = warmUp(members);
      memory.endFirstInferences();

      CurveWriter curve = new CurveWriter(run, memory, isBaseline);
      try {
        new FrameLoop(members, frames.pace, device, run.pulse).run(curve::add);
      } finally {
        version.windowCount = curve.finish();
      }
      version.memory = memory.growth();
    } finally {
      sessions.forEach(Session::close);
    }
    proveLibraries(sides, isBaseline);
  }

  private Callable<Long> member(OpenSide side, Session session) {
    Feed feed = side.feed(session);
    boolean takesTurns = frames.stages.size() > 1;
    return () -> {
      if (takesTurns) {
        side.loader.activate();
      }
      return feed.next();
    };
  }

  /** Returns the first frame's nanoseconds. */
  private long warmUp(List<Callable<Long>> members) throws Exception {
    Stopwatch watch = new Stopwatch();
    long firstNs = 0;
    long count = 0;
    do {
      for (Callable<Long> member : members) {
        member.call();
      }
      if (count++ == 0) {
        firstNs = watch.nanos();
      }
    } while ((count < timing.warmupRuns || watch.secs() < timing.warmupMinSecs) && watch.secs() < timing.maxSecs);
    return firstNs;
  }

  private void proveLibraries(List<OpenSide> sides, boolean isBaseline) throws Exception {
    for (OpenSide side : sides) {
      Records.LibraryProof proof = side.proveLibrary();
      if (!isBaseline && side == sides.get(0)) {
        cell.library = proof;
      }
    }
  }
}
