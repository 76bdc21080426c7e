package dev.dgcloud.core;

import dev.dgcloud.core.Records.Backend;
import dev.dgcloud.core.Records.Cell;
import dev.dgcloud.core.Records.Operator;
import java.io.File;
import java.util.ArrayList;
import java.util.List;

/** Measures one case, in the order that docs/measuring.md gives. */
final class CaseRun {
  private static final int PROFILED_RUNS = 10;
  private static final int OUTPUT_WAIT_ROUNDS = 3;
  private static final int FIRST_INFERENCES = 50;

  final Execution execution;
  final Plan.Case planned;

  /** Null for a feature. */
  final Plan.Workload workload;

  final RecordWriter records;
  final Pulse pulse;
  final Conditions conditions;
  final Selection selection;

  /** How much the process grew for each inference of the timed loop. */
  double soloGrowthBytes;

  private final WalkInputs walkInputs;
  private Backend backend = new Backend(Backend.UNVERIFIED);
  private boolean ranAlone;

  /** Set once the timed loop has ended. */
  private Records.Series calls;

  CaseRun(Execution execution, Plan.Case planned, Selection selection, RecordWriter records) {
    this.records = records;
    this.selection = selection;
    this.execution = execution;
    this.planned = planned;
    this.workload = planned.frames == null ? execution.bundle.plan.workload(planned) : null;
    this.pulse = execution.pulse;
    this.conditions = new Conditions(execution.device, pulse, execution.jobConditions);
    this.walkInputs = new WalkInputs(execution.bundle);
  }

  Cell cell() {
    Cell cell;
    try {
      cell = planned.frames == null ? measure() : new FeatureRun(this).measure();
      cell.status = "ok";
    } catch (Throwable error) { // An OutOfMemoryError or an UnsatisfiedLinkError ends this case alone, too.
      cell = failedCell(error);
      if (calls != null && Causes.isLackOfMemory(error)) {
        cell.uncheckedCalls = calls;
        cell.error = "It was timed, but memory ran out before it had been checked and compared: " + cell.error;
      }
      if (error instanceof Unsupported && planned.baseline != null && !ranAlone) {
        cell.pairs = PairedRun.observeBaseline(this);
      }
    }
    return labelled(cell);
  }

  Cell failedCell(Throwable error) {
    Cell cell = new Cell();
    cell.status = error instanceof Unsupported ? "unsupported" : "failed";
    cell.error = Causes.describe(error);
    return labelled(cell);
  }

  private Cell labelled(Cell cell) {
    cell.caseIndex = planned.index;
    cell.model = planned.model;
    cell.scenario = planned.scenario.name;
    if (planned.frames == null) {
      cell.modelSha256 = workload.file.identitySha256;
      cell.modelSizeBytes = workload.file.sizeBytes;
      cell.expectedMs = workload.expectedMs;
    } else {
      cell.modelSha256 = planned.frames.identitySha256;
      cell.modelSizeBytes = planned.frames.sizeBytes;
      if (cell.feature == null) {
        cell.feature = new Records.FeatureRecord(planned.frames.facts);
      }
    }
    cell.work = planned.work;
    cell.requireFullDelegation = planned.scenario.requireFullDelegation;
    cell.backend = backend;
    if (cell.backend.requested == null) {
      cell.backend.requested = planned.scenario.backend;
    }
    cell.surroundings = conditions.surroundings;
    return cell;
  }

  OpenSide open(Plan.Side side, String role) throws Exception {
    BackendProof.requirePossible(side.scenario, execution.device.facts().sdk);
    return new OpenSide(execution, side, walkInputs, folder(role));
  }

  void requireSdk(Plan.Workload model) throws Unsupported {
    Integer sdk = execution.device.facts().sdk;
    if (sdk != null && sdk < model.minSdk) {
      throw new Unsupported("The model needs SDK level " + model.minSdk + ", and this device has " + sdk);
    }
  }

  File folder(String name) throws Exception {
    return Folders.emptied(new File(execution.scratch, name));
  }

  private Cell measure() throws Exception {
    requireSdk(workload);
    OpenSide candidate = open(execution.bundle.plan.candidate(planned), "candidate");
    Loader loader = candidate.loader;
    backend = loader.observe();
    BackendProof.require(backend, planned.scenario);
    conditions.await(planned.timing);

    Cell cell = new Cell();
    Loads loads = new Loads(loader, planned.timing, pulse);
    cell.loadNs = loads.completed(timeInferences(candidate, cell));
    calls = cell.calls;
    cell.harnessVersion = loader.harnessVersion();
    cell.timingMethod = loader.timingMethod();
    cell.library = candidate.proveLibrary();
    OutputTypes types = new OutputTypes();
    if (loader instanceof GeneratingLoader && workload.generation.text != null) {
      cell.accuracy = TextChecks.check((GeneratingLoader) loader, workload, cell.generation, types);
    } else if (loader instanceof GeneratingLoader) {
      cell.accuracy = GenerationChecks.check((GeneratingLoader) loader, workload, cell.generation.tokenIds, types);
    } else {
      cell.accuracy = checkOutputs(loader, types);
    }
    planned.work.outputs = types.byName;
    if (loader instanceof GeneratingLoader) {
      Quality.scorePassage((GeneratingLoader) loader, cell);
    }
    if (planned.timing.compileRuns > 0) {
      cell.compilation = loads.compilation(folder("compiled"));
    }
    if (planned.profile) {
      cell.profile = profile(candidate);
    }
    ranAlone = true;
    if (planned.baseline != null) {
      cell.pairs = new PairedRun(this, candidate).run(cell.calls.samplesNs);
    }
    if (planned.launches > 0) {
      cell.launches = new Launches(this).measure();
    }
    return cell;
  }

  private Records.Accuracy checkOutputs(Loader loader, OutputTypes types) throws Exception {
    AccuracyPass accuracyPass = new AccuracyPass(this, loader, types);
    Records.Accuracy accuracy = accuracyPass.run();
    if ("fp32".equals(backend.precision) && !accuracyPass.agreesWithin(Precision.SINGLE_ERROR_SHARE)) {
      backend.precision = null; // TFLite's OpenGL computes in fp16, and then widens the outputs.
    }
    return accuracy;
  }

  private Records.GenerationRecord generationRecord(Session session) {
    Records.GenerationRecord record = new Records.GenerationRecord();
    record.tokenIds = new int[workload.generation.newTokens];
    record.depth = workload.generation.filler.length;
    record.promptTokens = workload.generation.prompt.length;
    record.passes = Generator.takePasses(session);
    return record;
  }

  /** Fills in latency and memory, and returns the nanoseconds of the load. */
  private long timeInferences(OpenSide candidate, Cell cell) throws Exception {
    Sampler sampler = new Sampler(planned.timing.maxSamples, candidate.walkSteps());
    MemoryWatch memory = new MemoryWatch(execution.device);
    Timeline timeline = new Timeline(conditions, memory);
    Stopwatch loading = new Stopwatch();
    try (Session session = candidate.loader.load(null)) {
      long loadNs = loading.nanos();
      memory.loaded();

      Feed warmUp = candidate.feed(session);
      StopRule.Listener warming = (inferenceNs, elapsedNs) -> watchFirst(warmUp, candidate, memory);
      Long firstWarmUpNs = StopRule.warmUp(planned.timing).run(warmUp, pulse, warming);
      long warmBytes = memory.presentBytes();
      Generator.takePasses(session);

      Feed timed = warmUp.restarted();
      StopRule.Listener recorder =
          (inferenceNs, elapsedNs) -> {
            sampler.add(inferenceNs);
            timeline.add(inferenceNs, elapsedNs);
            watchFirst(timed, candidate, memory);
          };
      Long cpuBeforeMs = execution.device.cpuTimeMs();
      Long firstTimedNs = StopRule.timed(planned.timing).run(timed, pulse, recorder);
      conditions.noteFrequencies();
      boolean restarts = session instanceof Generator && ((Generator) session).source.restarts;
      if (cpuBeforeMs != null && !restarts) { // A restart's CPU time is not the generation's.
        double usedMs = execution.device.cpuTimeMs() - cpuBeforeMs;
        conditions.surroundings.cpuMsPerInference = usedMs / timed.count();
      }

      cell.timeline = timeline.finish();
      soloGrowthBytes = (double) (memory.presentBytes() - warmBytes) / timed.count();
      cell.memory = memory.growth();
      cell.firstNs = firstWarmUpNs != null ? firstWarmUpNs : firstTimedNs;
      cell.warmupCount = warmUp.count();
      cell.calls = sampler.series();
      if (workload.generation != null) { // Its clock runs until the logits have been read.
        cell.generation = generationRecord(session);
        return loadNs;
      }
      if (!planned.scenario.backend.matches("cpu|xnnpack")) {
        cell.outputWaitNs = outputWaitNs(timed, session);
      }
      if (planned.scenario.allowFp16 && planned.scenario.backend.equals("gpu")) {
        backend.precision = Precision.of(new Outputs(session.outputs()));
      }
      return loadNs;
    }
  }

  /** The first inferences take in every step, or are one generation. */
  private void watchFirst(Feed feed, OpenSide side, MemoryWatch memory) {
    int first = workload.generation == null ? Math.max(FIRST_INFERENCES, side.walkSteps()) : 1;
    if (feed.count() == first) {
      memory.endFirstInferences();
    }
  }

  /**
   * How much longer the outputs take to read the first time than the second, which is work that the clock missed.
   * The least of a few rounds, because a pause of the collector is no wait.
   */
  private long outputWaitNs(Feed feed, Session session) throws Exception {
    long leastNs = Long.MAX_VALUE;
    for (int round = 0; round < OUTPUT_WAIT_ROUNDS && leastNs > 0; round++) {
      feed.next();
      Stopwatch watch = new Stopwatch();
      session.outputs();
      long firstNs = watch.nanos();
      session.outputs();
      long secondNs = watch.nanos() - firstNs;
      leastNs = Math.min(leastNs, firstNs - secondNs);
    }
    return Math.max(0, leastNs);
  }

  List<Operator> profile(OpenSide open) throws Exception {
    open.loader.activate();
    try (Loader.Profiler profiler = open.loader.profiler()) {
      if (profiler == null) {
        return new ArrayList<>();
      }
      Feed feed = open.feed(profiler);
      feed.next();
      Stopwatch watch = new Stopwatch();
      do {
        feed.next();
      } while (feed.count() <= PROFILED_RUNS && watch.secs() < planned.timing.maxSecs);
      List<Operator> operators = profiler.operators();
      operators.sort((first, second) -> Long.compare(second.totalNs, first.totalNs));
      return operators;
    }
  }
}
