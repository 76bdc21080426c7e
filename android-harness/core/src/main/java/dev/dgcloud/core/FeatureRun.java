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
    if (frames.needsRails && !EnergyMeter.canMeasure(device)) {
      throw new Unsupported("The device has no power rails");
    }
    cell.feature = new Records.FeatureRecord(frames.facts);
    if (run.planned.launches > 0) {
      launch();
    }
    if (!run.selection.confirming) {
      sustainBaseline();
    }
    sustain(frames.stages, cell.feature.candidate, false);
    if (run.selection.confirming) {
      sustainBaseline();
    }
    return cell;
  }

  /** Launches come first, because no user's begins on a phone that the feature has heated. */
  private void launch() throws Exception {
    open(frames.stages, new ArrayList<>());
    try {
      open(frames.baseline, new ArrayList<>());
    } catch (Exception error) {
      throw ofBaseline(error);
    }
    run.conditions.awaitCoolStart(timing, frames.restSecs);
    cell.launches = new Launches(run).measure();
  }

  private static Failure ofBaseline(Exception error) {
    return new Failure("The baseline: " + Causes.describe(error), null);
  }

  private void sustainBaseline() throws Failure {
    try {
      if (!frames.baseline.isEmpty()) {
        sustain(frames.baseline, cell.feature.baseline, true);
      }
    } catch (Exception error) {
      throw ofBaseline(error);
    }
  }

  /** Proves each stage's back end, and adds it to {@code backends}. */
  private List<OpenSide> open(List<Plan.Stage> stages, List<Backend> backends) throws Exception {
    List<OpenSide> sides = new ArrayList<>();
    for (Plan.Stage stage : stages) {
      OpenSide side = run.open(stage.side(), "stage" + sides.size());
      Backend backend = side.loader.observe();
      BackendProof.require(backend, stage.scenario);
      backends.add(backend);
      sides.add(side);
    }
    return sides;
  }

  private void sustain(List<Plan.Stage> stages, SustainedRun version, boolean isBaseline) throws Exception {
    List<OpenSide> sides = open(stages, version.backends);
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

      EnergyMeter meter = idleMeter(version);
      CurveWriter curve = new CurveWriter(run, memory, isBaseline);
      try {
        new FrameLoop(members, frames.pace, device, run.pulse).run(curve::add);
        if (meter != null) {
          meter.endWork();
        }
      } finally {
        version.windowCount = curve.finish();
      }
      version.memory = memory.growth();
    } finally {
      sessions.forEach(Session::close);
    }
    proveLibraries(sides, isBaseline);
  }

  /** A meter that has taken the idle minute, or null where energy is not to be measured or cannot be. */
  private EnergyMeter idleMeter(SustainedRun version) {
    if (!frames.energy) {
      return null;
    }
    version.railReadings = new ArrayList<>();
    if (!EnergyMeter.canMeasure(device)) {
      return null;
    }
    EnergyMeter meter = new EnergyMeter(device, run.pulse, version.railReadings);
    meter.idle();
    return meter;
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
