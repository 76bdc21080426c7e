package dev.dgcloud.device;

import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtSession;
import ai.onnxruntime.OrtSession.SessionOptions;
import ai.onnxruntime.providers.NNAPIFlags;
import dev.dgcloud.core.Folders;
import dev.dgcloud.core.LoadRequest;
import dev.dgcloud.core.Loader;
import dev.dgcloud.core.Plan.Scenario;
import dev.dgcloud.core.Records.Backend;
import dev.dgcloud.core.Session;
import dev.dgcloud.core.Unsupported;
import java.io.File;
import java.lang.reflect.Method;
import java.nio.ByteBuffer;
import java.util.EnumSet;
import java.util.HashMap;
import java.util.Map;

/** Turns a scenario into ONNX Runtime's session options and providers. */
final class OnnxLoader implements Loader {
  /** Saving a graph holds a second copy of its weights in memory. */
  private static final long LARGEST_SAVED_BYTES = 256L << 20;

  private final OrtEnvironment environment;
  private final LoadRequest request;
  private final Scenario scenario;
  private final String extensions;
  private final Method createFromBuffer =
      Reflection.find(OrtEnvironment.class, "createSession", ByteBuffer.class, SessionOptions.class);

  OnnxLoader(OrtEnvironment environment, LoadRequest request) throws Exception {
    this.environment = environment;
    this.request = request;
    this.scenario = request.scenario;
    this.extensions = Extensions.libraryPath();
    OnnxProviders.require(scenario.backend);
    if (scenario.nnapiAcceleratorName != null) {
      throw new Unsupported("ONNX Runtime cannot choose an NNAPI accelerator; remove nnapi_accelerator_name");
    }
    if (request.mmap && createFromBuffer == null) {
      throw new Unsupported("This release of ONNX Runtime cannot load a memory-mapped model");
    }
  }

  /** In the first version, NNAPI left each node with an open size to the CPU. */
  @Override
  public int harnessVersion() {
    return request.requests("nnapi") && !request.dimensions.isEmpty() ? 2 : 1;
  }

  /** A provider can be accepted and then run nothing. Only a profile names the one behind each node. */
  @Override
  public Backend observe() throws Exception {
    if (request.requests("cpu")) {
      return new Backend("cpu");
    }
    Backend backend;
    try (OnnxSession session = open(new SessionOptions(), null, true)) {
      session.bind(request.inputs);
      session.infer();
      backend = session.trace().backend(scenario.backend);
    }
    if (backend.observed.equals("qnn")) {
      Map<String, String> options = qnnOptions();
      backend.detail = options.getOrDefault("backend_type", options.get("backend_path"));
      if (backend.detail.matches("cpu|.*QnnCpu.*")) {
        backend.observed = "cpu";
      }
    }
    return backend;
  }

  @Override
  public Session load(File cache) throws Exception {
    return open(new SessionOptions(), cache, false);
  }

  @Override
  public Session loadForPair() throws Exception {
    SessionOptions options = new SessionOptions();
    // Otherwise an idle session's threads spin on the cores that the other needs.
    options.addConfigEntry("session.force_spinning_stop", "1");
    return open(options, null, false);
  }

  /** The optimised graph tells which tensors each node has, and so which of the user's nodes it stands for. */
  @Override
  public OnnxSession profiler() throws Exception {
    if (canSaveGraph()) {
      File graph = new File(request.scratch, "profiled.onnx");
      File weights = new File(request.scratch, "profiled.data");
      SessionOptions options = new SessionOptions();
      options.setOptimizedModelFilePath(graph.getPath());
      options.addConfigEntry("session.optimized_model_external_initializers_file_name", weights.getName());
      try {
        OnnxSession session = open(options, null, true);
        session.optimisedGraph = graph;
        return session;
      } catch (OrtException refused) {
        // Storage may be full, or the build too slim. A profile with fewer names is still one.
      } finally {
        weights.delete();
      }
    }
    return open(new SessionOptions(), null, true);
  }

  /** A graph with compiled partitions cannot be saved. */
  private boolean canSaveGraph() {
    long sizeBytes = request.file.length();
    if (request.hasCompanions) {
      sizeBytes = Folders.sizeBytes(request.file.getParentFile());
    }
    boolean compiles = !scenario.backend.matches("cpu|xnnpack");
    return !compiles && request.file.getName().endsWith(".onnx") && sizeBytes <= LARGEST_SAVED_BYTES;
  }

  private OnnxSession open(SessionOptions options, File cache, boolean profiling) throws Exception {
    try {
      configure(options);
      if (profiling) {
        options.enableProfiling(new File(request.scratch, "profile").getPath());
      }
      File model = cache == null ? request.file : throughCache(options, cache);
      // ONNX Runtime maps external data by itself, and finds it only when given a path.
      ByteBuffer mapped = request.mmap && !request.hasCompanions && cache == null ? ModelBytes.map(model) : null;
      OrtSession session;
      if (mapped == null) {
        session = environment.createSession(model.getPath(), options);
      } else {
        options.addConfigEntry("session.use_ort_model_bytes_directly", "1");
        options.addConfigEntry("session.use_ort_model_bytes_for_initializers", "1");
        session = (OrtSession) Reflection.call(createFromBuffer, environment, mapped, options);
      }
      return new OnnxSession(environment, session, options, mapped);
    } catch (Exception | Error error) {
      options.close();
      throw error;
    }
  }

  /** The file to load: what an earlier load saved, or else the model, with the options that save it. */
  private File throughCache(SessionOptions options, File cache) throws OrtException {
    File saved = new File(cache, request.requests("qnn") ? "context.onnx" : request.file.getName());
    if (saved.exists()) {
      options.setOptimizationLevel(SessionOptions.OptLevel.NO_OPT);
      return saved;
    }
    if (request.requests("qnn")) {
      options.addConfigEntry("ep.context_enable", "1");
      options.addConfigEntry("ep.context_file_path", saved.getPath());
    } else if (request.requests("cpu") && saved.getName().endsWith(".onnx")) {
      options.setOptimizedModelFilePath(saved.getPath());
      options.addConfigEntry("session.optimized_model_external_initializers_file_name", "optimised.data");
    }
    return request.file;
  }

  private void configure(SessionOptions options) throws Exception {
    if (extensions != null) {
      options.registerCustomOpLibrary(extensions);
    }
    if (scenario.numThreads != null) {
      options.setIntraOpNumThreads(scenario.numThreads);
    }
    try {
      switch (scenario.backend) {
        case "cpu":
          break;
        case "xnnpack":
          addXnnpack(options);
          break;
        case "gpu":
          addProvider(options, "addWebGPU", scenario.providerOptions);
          break;
        case "nnapi":
          addNnapi(options);
          break;
        case "qnn":
          addProvider(options, "addQnn", qnnOptions());
          break;
        default:
          throw Unsupported.backend(request, "ONNX Runtime");
      }
    } catch (OrtException refusal) {
      throw new Unsupported("ONNX Runtime refused the " + scenario.backend + " provider", refusal);
    }
  }

  private void addXnnpack(SessionOptions options) throws Exception {
    Map<String, String> settings = new HashMap<>();
    if (scenario.numThreads != null) {
      settings.put("intra_op_num_threads", scenario.numThreads.toString());
    }
    settings.putAll(scenario.providerOptions);
    // XNNPACK has a thread pool of its own, which ONNX Runtime's would compete with.
    options.setIntraOpNumThreads(1);
    options.addConfigEntry("session.intra_op.allow_spinning", "0");
    addProvider(options, "addXnnpack", settings);
  }

  private void addProvider(SessionOptions options, String adder, Map<String, String> settings) throws Exception {
    Method method = Reflection.find(SessionOptions.class, adder, Map.class);
    if (method == null) {
      throw Unsupported.backend(request, "This release of ONNX Runtime");
    }
    Reflection.call(method, options, settings);
  }

  private void addNnapi(SessionOptions options) throws OrtException {
    // NNAPI takes no node whose shape is open.
    for (Map.Entry<String, Long> dimension : request.dimensions.entrySet()) {
      options.setSymbolicDimensionValue(dimension.getKey(), dimension.getValue());
    }
    options.addNnapi(nnapiFlags());
  }

  private EnumSet<NNAPIFlags> nnapiFlags() {
    EnumSet<NNAPIFlags> flags = EnumSet.noneOf(NNAPIFlags.class);
    if (scenario.allowFp16) {
      flags.add(NNAPIFlags.USE_FP16);
    }
    if (scenario.disableNnapiCpu) {
      flags.add(NNAPIFlags.CPU_DISABLED);
    }
    return flags;
  }

  private Map<String, String> qnnOptions() {
    Map<String, String> settings = new HashMap<>(scenario.providerOptions);
    if (scenario.qualcommPowerMode != null) {
      settings.put("htp_performance_mode", scenario.qualcommPowerMode);
    }
    if (!settings.containsKey("backend_path")) {
      settings.putIfAbsent("backend_type", "htp");
    }
    return settings;
  }
}
