package dev.dgcloud.core;

import com.google.gson.JsonObject;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/** plan.json, field for field. dgcloud/schema/plan.py defines it, and writes every field. */
public final class Plan {
  static final int FORMAT = 2;

  int format;
  String runtime;
  List<Library> libraries;
  List<Workload> workloads;
  List<Workload> baselines;
  List<Case> cases;

  private Plan() {}

  Workload workload(Case planned) {
    for (Workload workload : workloads) {
      if (workload.name.equals(planned.model)) {
        return workload;
      }
    }
    throw new IllegalArgumentException("The plan has no model called " + planned.model);
  }

  Side candidate(Case planned) {
    Workload workload = workload(planned);
    return new Side(planned.library, workload, workload, planned.scenario, planned.timing.runDelaySecs);
  }

  Side baseline(Baseline planned) {
    Workload shared = planned.sharedWorkload == null ? null : baselines.get(planned.sharedWorkload);
    return new Side(planned.library, baselines.get(planned.workload), shared, planned.scenario, planned.runDelaySecs);
  }

  /** What is loaded together: one side, or a feature's stages. Empty for a baseline that the case lacks. */
  List<Side> version(Case planned, boolean isBaseline) {
    List<Side> sides = new ArrayList<>();
    if (planned.frames != null) {
      (isBaseline ? planned.frames.baseline : planned.frames.stages).forEach(stage -> sides.add(stage.side()));
    } else if (!isBaseline) {
      sides.add(candidate(planned));
    } else if (planned.baseline != null) {
      sides.add(baseline(planned.baseline));
    }
    return sides;
  }

  /** One of the things that a comparison interleaves. */
  static final class Side {
    final int library;
    final ModelFile file;
    final Workload workload;

    /** Holds the samples on which outputs are compared. Null where this side cannot take them. */
    final Workload sharedWorkload;

    final Scenario scenario;
    final double runDelaySecs;

    Side(int library, Workload workload, Workload sharedWorkload, Scenario scenario, double runDelaySecs) {
      this.library = library;
      this.file = workload.file;
      this.workload = workload;
      this.sharedWorkload = sharedWorkload;
      this.scenario = scenario;
      this.runDelaySecs = runDelaySecs;
    }
  }

  static final class Library {
    String runtime;
    boolean isOwn;
  }

  static final class Blob {
    String sha256;
    long sizeBytes;
  }

  static final class StoredTensor {
    String name;
    DType dtype;
    long[] shape;
    Blob blob;
    boolean scalar;
  }

  static final class Tolerance {
    double atol;
    double rtol;
    Double maxRmsError;
    String undecided;
  }

  static final class Expected {
    StoredTensor tensor;
    int position;
    Tolerance tolerance;
    Tolerance fp16Tolerance;
    boolean fp16Written;
  }

  static final class Step {
    List<StoredTensor> inputs;
    List<Expected> expected;
    Integer label;
  }

  static final class EvaluatorSettings {
    String kind;
    int output;
    Integer classes;
    Double threshold;
    Quantisation quantisation;
    Double expectedTop1;
    double[] outputMean;
    double[] outputStd;
  }

  static final class ModelFile {
    Blob blob;
    String fileName;
    Map<String, Blob> companions;
    String identitySha256;
    long sizeBytes;
  }

  static final class Walk {
    int[] sequences;
  }

  static final class Workload {
    String name;
    ModelFile file;
    String method;
    List<List<Step>> sequences;
    Walk walk;
    List<List<StoredTensor>> otherInputs;
    Map<String, Long> dimensions;
    boolean stateful;
    Map<String, String> carry;
    String reference;
    boolean accuracyEnforced;
    EvaluatorSettings evaluator;
    boolean mmap;
    int minSdk;
    Double expectedMs;
    Generation generation;

    int stepCount() {
      return sequences.stream().mapToInt(List::size).sum();
    }
  }

  /** Named runtime settings. */
  public static final class Scenario {
    public String name;
    public String backend;
    public Integer numThreads;
    public boolean allowFp16;
    boolean fp16Ignored;
    public boolean requireFullDelegation;
    public Integer maxDelegatedPartitions;
    public String nnapiAcceleratorName;
    public String nnapiExecutionPreference;
    public boolean disableNnapiCpu;
    public String qualcommPowerMode;
    public Map<String, String> providerOptions;

    private Scenario() {}
  }

  static final class Timing {
    long numRuns;
    double minSecs;
    double maxSecs;
    boolean wholeWalks;
    long warmupRuns;
    double warmupMinSecs;
    double runDelaySecs;
    int loadRuns;
    int compileRuns;
    int maxSamples;
    double coolDownMaxSecs;
    int minBatteryPercent;
    double chargeMaxSecs;
    double hangSecs;
  }

  static final class TailCheck {
    int percentile;
    double ratio;
    int runs;
  }

  static final class LeakCheck {
    int runs;
    double maxSecs;
    long minGrowthBytes;
  }

  static final class Pairing {
    List<String> orders;
    int minBlocks;
    int samplesPerSlot;
    int warmupRuns;
    int maxRounds;
    double roundsSecs;
    EarlyEnd earlyEnd;
    TailCheck tailCheck;
    LeakCheck leakCheck;
    Sparing sparing;
  }

  static final class Sparing {
    int blocksPerLoad;
    double loadRatio;
    long minRamBytes;
  }

  /** The harness fills in the outputs, and hands the rest back unread. */
  static final class Work {
    JsonObject inputs;
    Map<String, Records.OutputType> outputs;
    JsonObject settings;
    int timedSteps;
    String timedAs;
  }

  static final class Baseline {
    int library;
    int workload;
    Integer sharedWorkload;
    Scenario scenario;
    double runDelaySecs;
    List<String> changes;
    Map<String, Quantisation> baselineScales;
    Map<String, Quantisation> candidateScales;
  }

  static final class Quantisation {
    double scale;
    long zeroPoint;
  }

  static final class Stage {
    Workload workload;
    Scenario scenario;
    int library;

    Side side() {
      return new Side(library, workload, null, scenario, 0);
    }
  }

  static final class Pace {
    long lengthNs;
    long windowNs;
    long periodNs;
    long frames;
  }

  static final class Frames {
    List<Stage> stages;
    List<Stage> baseline;
    Pace pace;
    double restSecs;
    boolean energy;
    boolean needsRails;
    String identitySha256;
    long sizeBytes;
    JsonObject facts;
  }

  static final class Case {
    int index;
    int library;
    String model;
    Scenario scenario;
    Timing timing;
    Pairing pairing;
    boolean profile;
    int loop;
    Baseline baseline;
    Work work;
    Frames frames;
    int launches;
  }
}
