package dev.dgcloud.core;

import java.io.File;
import java.util.ArrayList;
import java.util.List;

/** One side of a case, unpacked and ready to load. */
final class OpenSide {
  final Plan.Side side;
  final Loader loader;

  /** The inputs of each step of the first sequence. */
  private final List<List<Tensor>> steps = new ArrayList<>();

  private final Execution execution;
  private final Adapter adapter;

  OpenSide(Execution execution, Plan.Side side, File scratch) throws Exception {
    this.side = side;
    this.execution = execution;
    this.adapter = execution.adapters.get(side.library);
    Generation generation = side.workload.generation;
    for (Plan.Step step : side.workload.sequences.get(0)) {
      steps.add(generation == null ? execution.bundle.inputs(step.inputs) : execution.bundle.sharedInputs(step.inputs));
    }
    File file = execution.file(side.file);
    boolean hasCompanions = !side.file.companions.isEmpty();
    Loader plain = adapter.open(new Subject(file, hasCompanions, side.workload, side.scenario, steps.get(0), scratch));
    loader = generation == null ? plain : generating(generation, plain, file.getParentFile(), scratch);
  }

  private Loader generating(Generation generation, Loader decoder, File folder, File scratch) throws Exception {
    GeneratingLoader generating = new GeneratingLoader(generation, decoder, execution.pulse);
    if (generation.encoder != null) {
      File file = new File(folder, generation.encoder.file);
      generating.encoderInputs = execution.bundle.inputs(generation.encoder.inputs);
      generating.encoder =
          adapter.open(new Subject(file, true, side.workload, side.scenario, generating.encoderInputs, scratch));
    }
    return generating;
  }

  Feed feed(Session session) {
    return feed(session, 0);
  }

  /** Starts at the step that is that far through the sequence. */
  Feed feed(Session session, double share) {
    return new Feed(session, steps, (int) (share * steps.size()), execution.pulse);
  }

  /** Call it once the model has run. Null where the APK has only its own library. */
  Records.LibraryProof proveLibrary() throws Exception {
    Records.LibraryProof proof = new Records.LibraryProof();
    proof.mappedFiles = adapter.mappedFiles();
    if (proof.mappedFiles == null) {
      return null;
    }
    proof.runtime = execution.bundle.plan.libraries.get(side.library).runtime;
    proof.version = adapter.version();
    if (proof.mappedFiles.isEmpty()) {
      throw new IllegalStateException(
          "No native file of " + proof.runtime + " " + proof.version + " is in memory, so another library ran");
    }
    return proof;
  }
}
