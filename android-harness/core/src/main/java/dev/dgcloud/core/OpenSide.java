package dev.dgcloud.core;

import java.io.File;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/** One side of a case, unpacked and ready to load. */
final class OpenSide {
  /** Their models may change an input in place. */
  private static final List<String> WRITING_RUNTIMES = Arrays.asList("pytorch", "pytorch-lite", "executorch");

  final Plan.Side side;
  final Loader loader;
  final OpenLibrary library;

  private final List<Feed.Step> walk = new ArrayList<>();
  private final Execution execution;
  private final Adapter adapter;

  OpenSide(Execution execution, Plan.Side side, WalkInputs inputs, File scratch) throws Exception {
    this.side = side;
    this.execution = execution;
    this.library = execution.libraries.get(side.library);
    this.adapter = library.adapter;
    Generation generation = side.workload.generation;
    boolean shared = generation != null || !WRITING_RUNTIMES.contains(runtime());
    for (int place : side.workload.walk.sequences) {
      List<Plan.Step> sequence = side.workload.sequences.get(place);
      for (int position = 0; position < sequence.size(); position++) {
        walk.add(new Feed.Step(inputs.read(sequence.get(position).inputs, shared), position == 0));
      }
    }
    File file = execution.file(side.file);
    boolean hasCompanions = !side.file.companions.isEmpty();
    List<Tensor> first = firstInputs();
    Loader plain = adapter.open(new LoadRequest(file, hasCompanions, side.workload, side.scenario, first, scratch));
    loader = generation == null ? plain : generating(generation, plain, file.getParentFile(), scratch);
  }

  private String runtime() {
    Plan plan = execution.bundle.plan;
    return plan.libraries.isEmpty() ? plan.runtime : plan.libraries.get(side.library).runtime;
  }

  private Loader generating(Generation generation, Loader decoder, File folder, File scratch) throws Exception {
    GeneratingLoader generating = new GeneratingLoader(generation, decoder, execution.pulse);
    if (generation.encoder != null) {
      File file = new File(folder, generation.encoder.file);
      generating.encoderInputs = execution.bundle.inputs(generation.encoder.inputs);
      generating.encoder =
          adapter.open(new LoadRequest(file, true, side.workload, side.scenario, generating.encoderInputs, scratch));
    }
    return generating;
  }

  Feed feed(Session session) {
    return new Feed(session, library, walk, new Carry(side.workload.carry), execution.pulse);
  }

  List<Tensor> firstInputs() {
    return walk.get(0).inputs;
  }

  int walkSteps() {
    return walk.size();
  }

  /** Call it once the model has run. Null where the APK has only its own library. */
  Records.LibraryProof proveLibrary() throws Exception {
    Records.LibraryProof proof = new Records.LibraryProof();
    proof.mappedFiles = adapter.mappedFiles();
    if (proof.mappedFiles == null) {
      return null;
    }
    proof.runtime = runtime();
    proof.version = adapter.version();
    if (proof.mappedFiles.isEmpty()) {
      throw new IllegalStateException(
          "No native file of " + proof.runtime + " " + proof.version + " is in memory, so another library ran");
    }
    return proof;
  }
}
