package dev.dgcloud.core;

import java.io.File;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeSet;
import java.util.concurrent.Callable;

/** One model file under one scenario. */
public final class LoadRequest {
  /** Any external data lies beside it. */
  public final File file;

  public final boolean hasCompanions;

  /** The workload's other files, in the order of their names. */
  public final List<File> companions = new ArrayList<>();

  /** Null for the runtime's default. */
  public final String method;

  public final boolean mmap;
  public final Plan.Scenario scenario;

  /** The inputs of the first step, which give the sizes to load for. */
  public final List<Tensor> inputs;

  /** The size of each named, open dimension that is the same in every step. */
  public final Map<String, Long> dimensions;

  /** An empty folder that lasts as long as the case. */
  public final File scratch;

  /** The process is a launch's, so the runtime's start-up is timed, and no back end is observed before the load. */
  public boolean isLaunch;

  /** For a launch with the runtime's caches, the folder that its load will be given; else null. */
  public File launchCache;

  long asideNs;

  LoadRequest(
      File file, boolean hasCompanions, Plan.Workload workload, Plan.Scenario scenario, List<Tensor> inputs,
      File scratch) {
    this.file = file;
    this.hasCompanions = hasCompanions;
    for (String name : new TreeSet<>(workload.file.companions.keySet())) {
      companions.add(new File(file.getParentFile(), name));
    }
    this.method = workload.method;
    this.mmap = workload.mmap;
    this.scenario = scenario;
    this.inputs = inputs;
    this.dimensions = workload.dimensions;
    this.scratch = scratch;
  }

  /** For work that opening takes only in this harness, and that a launch's clock therefore leaves out. */
  public <T> T aside(Callable<T> work) throws Exception {
    Stopwatch watch = new Stopwatch();
    T result = work.call();
    asideNs += watch.nanos();
    return result;
  }

  public boolean requests(String backend) {
    return scenario.backend.equals(backend);
  }
}
