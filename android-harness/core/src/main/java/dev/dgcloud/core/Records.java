package dev.dgcloud.core;

import com.google.gson.JsonObject;
import com.google.gson.annotations.SerializedName;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** What an execution reports, field for field as dgcloud/schema/records.py defines it. */
public final class Records {
  private Records() {}

  /** The phone. What it does not tell stays null. */
  public static final class DeviceFacts {
    public String manufacturer;
    public String model;
    public String soc;
    public String osVersion;
    public String osBuild;
    public Integer sdk;
    public String abi;
    public Integer cpuCount;
    public Long ramBytes;
    public Boolean emulator;
    public Boolean debuggable;
  }

  /** What a scenario asked for, and what the runtime shows to have run. */
  public static final class Backend {
    public static final String UNVERIFIED = "unverified";

    public String requested;
    public String observed;
    public Integer delegatedNodes;
    public Integer totalNodes;
    public String detail;
    String precision;

    public Backend(String observed) {
      this.observed = observed;
    }
  }

  /** One operator's share of a profile. */
  public static final class Operator {
    public String name;
    public String opType;
    public String provider;
    public int count;
    public long totalNs;
    public Long medianNs;
    public Long minNs;
    public Place place;
  }

  public static final class Place {
    public int position;
    public Integer subgraph;
    public Integer node;
    public String input;
    public String output;
  }

  static final class LibraryProof {
    String runtime;
    String version;
    Map<String, String> mappedFiles;
  }

  static final class CaseName {
    int index;
    String model;
    String scenario;
  }

  static final class Series {
    long count;
    long sumNs;
    double sumSquaresNs2;
    long minNs = Long.MAX_VALUE;
    long maxNs;
    long stride = 1;
    long[] samplesNs;
  }

  static class PhoneState {
    Integer thermalStatus;
    Long rssBytes;
    List<Double> clockCeilings;
    String cpuset;
    Long swapBytes;
    Boolean foreground;
  }

  static final class Window extends PhoneState {
    double endMs;
    long count;
    double meanNs;
  }

  static final class FrameWindow extends PhoneState {
    double endMs;
    long missed;
    final List<Long> counts = new ArrayList<>();
    final List<Long> sumsNs = new ArrayList<>();
    long[] membersNs;
  }

  static final class SustainedRun {
    long loadNs;
    long firstNs;
    final List<Backend> backends = new ArrayList<>();
    Memory memory;
    boolean startedWarm;
    int windowCount;
    List<RailReading> railReadings;
  }

  /** Every power rail's counter, from one request. */
  public static final class RailReading {
    public long readAtMs;
    final List<String> names = new ArrayList<>();
    final List<Long> energiesUj = new ArrayList<>();
    final List<Long> timestampsMs = new ArrayList<>();
    Boolean foreground;

    public void add(String name, long energyUj, long timestampMs) {
      names.add(name);
      energiesUj.add(energyUj);
      timestampsMs.add(timestampMs);
    }
  }

  static final class LaunchTimes {
    final List<Long> firstNs = new ArrayList<>();
    final List<Long> laterNs = new ArrayList<>();
    long cacheSizeBytes;
    String cacheError;
  }

  static final class Launches {
    final LaunchTimes candidate = new LaunchTimes();
    LaunchTimes baseline;
  }

  static final class FeatureRecord {
    final JsonObject facts;
    final SustainedRun candidate = new SustainedRun();
    final SustainedRun baseline = new SustainedRun();

    FeatureRecord(JsonObject facts) {
      this.facts = facts;
    }
  }

  static final class Memory {
    Long loadedBytes;
    Long peakBytes;
    Boolean peakReset;
    String method;
    Double leakBytes;
  }

  static final class Surroundings {
    Integer thermalStatusStart;
    Integer thermalStatusMax;
    Integer batteryPercent;
    Boolean charging;
    Boolean foreground;
    Double waitedSecs;
    List<Double> clockCeilingsBefore;
    List<Double> clockCeilingsMin;
    String cpuset;
    Long swapBytesMax;
    Double cpuMsPerInference;
    List<Integer> cpuFrequenciesMhz;
  }

  static final class OutputType {
    DType dtype;
    long[] shape;
    String infinite;
  }

  static final class OutputSums {
    Double baselineSquares;
    Double candidateSquares;
    Double products;
    Double errorSquares;
    long rows;
    long matchingRows;
    Double centredBaselineSquares;
    Double centredCandidateSquares;
    Double centredProducts;
    FractionSums fractions;
  }

  static final class FractionSums {
    double share;
    long allValues;
    double baselineSquares;
    Double candidateSquares;
    Double products;
    Double errorSquares;
    Double maxAbsError;
  }

  static final class OutputError {
    String name;
    boolean passed;
    Double maxAbsError;
    Double mse;
    String problem;
    String undecided;
    OutputSums sums;
  }

  static final class Accuracy {
    boolean passed;
    Double maxAbsError;
    Double mse;
    String reference;
    boolean enforced;
    final List<OutputError> outputs = new ArrayList<>();
    final Map<String, Double> metrics = new LinkedHashMap<>();
    Integer samples;
    String problem;
    String undecided;
    Boolean varies;
  }

  static final class Compilation {
    List<Long> withoutCacheNs = new ArrayList<>();
    List<Long> saveToCacheNs = new ArrayList<>();
    List<Long> fromCacheNs = new ArrayList<>();
    Long cacheSizeBytes;
  }

  static final class Pass {
    Long encodeNs;
    long prefillNs;
    long firstTokenNs;
    int steps;
    long[] stretchesNs;
  }

  static final class GenerationRecord {
    int[] tokenIds;
    String text;
    int depth;
    int promptTokens;
    List<Pass> passes;
  }

  static final class Slots {
    double[][] baseline;
    double[][] candidate;
  }

  static final class Block {
    String order;
    final List<long[]> baselineNs = new ArrayList<>();
    final List<long[]> candidateNs = new ArrayList<>();
    final List<Pass> baselinePasses = new ArrayList<>();
    final List<Pass> candidatePasses = new ArrayList<>();
    final Map<String, Slots> metrics = new LinkedHashMap<>();
  }

  static final class LongRun {
    final List<Long> baselineNs = new ArrayList<>();
    final List<Long> candidateNs = new ArrayList<>();
  }

  static final class Pairs {
    final List<Block> blocks = new ArrayList<>();
    String baselineSha256;
    long baselineSizeBytes;
    Backend baselineBackend;
    final List<Long> baselineLoadNs = new ArrayList<>();
    final List<Long> candidateLoadNs = new ArrayList<>();
    Memory baselineMemory;
    Memory candidateMemory;
    List<OutputError> outputDifference = new ArrayList<>();
    int comparedSteps;
    Boolean baselineVaries;
    Double klDivergence;
    final Map<String, Slots> metrics = new LinkedHashMap<>();
    Double baselineTop1;
    Integer disputedSamples;
    Map<String, OutputType> baselineOutputs;
    LongRun longRun;
    List<String> changes;
    LibraryProof baselineLibrary;
    List<Operator> baselineProfile = new ArrayList<>();
    List<Operator> candidateProfile = new ArrayList<>();
  }

  static final class Start {
    final String type = "start";
    String harness;
    String harnessVersion;
    String runtime;
    String runtimeVersion;
    DeviceFacts device;
    final List<CaseName> cases = new ArrayList<>();
  }

  static final class Begin {
    final String type = "begin";

    @SerializedName("case")
    int caseIndex;

    Cell cell;
  }

  static final class WindowRecord {
    final String type = "window";

    @SerializedName("case")
    int caseIndex;

    boolean isBaseline;
    FrameWindow window;
  }

  static final class Cell {
    final String type = "cell";

    @SerializedName("case")
    int caseIndex;

    String model;
    String scenario;
    String modelSha256;
    long modelSizeBytes;
    Double expectedMs;
    String status;
    String error;
    Backend backend;
    List<Long> loadNs = new ArrayList<>();
    Long firstNs;
    Long warmupCount;
    Series calls;
    Series uncheckedCalls;
    List<Window> timeline = new ArrayList<>();
    Memory memory;
    Surroundings surroundings;
    Accuracy accuracy;
    Compilation compilation;
    Launches launches;
    List<Operator> profile = new ArrayList<>();
    Pairs pairs;
    GenerationRecord generation;
    FeatureRecord feature;
    LibraryProof library;
    Plan.Work work;
    Integer harnessVersion;
    String timingMethod;
    Long outputWaitNs;
    boolean requireFullDelegation;
    final Map<String, Double> metrics = new LinkedHashMap<>();
  }

  static final class End {
    final String type = "end";
  }
}
