package dev.dgcloud.device;

import com.sun.jna.Memory;
import com.sun.jna.Native;
import com.sun.jna.Pointer;
import dev.dgcloud.core.Decoder;
import dev.dgcloud.core.Generation;
import dev.dgcloud.core.LoadRequest;
import dev.dgcloud.core.Records.Backend;
import dev.dgcloud.core.Session;
import dev.dgcloud.core.Tensor;
import dev.dgcloud.device.LlamaLibrary.Opaque;
import java.io.File;
import java.util.ArrayList;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** A GGUF model's weights. */
final class LlamaModel implements Session {
  // The words of llama_model_params: two pointers, and then these.
  private static final int GPU_LAYERS = 4;
  private static final int SPLIT_MODE = 5;

  private static final int ALL_LAYERS = 999;
  private static final int SPLIT_BY_LAYER = 1;
  private static final Pattern WEIGHT_BUFFER = Pattern.compile("(\\S+) model buffer size = +(?!0\\.00 )\\d");
  private static final Pattern MAIN_MEMORY = Pattern.compile("CPU.*|AMX|.*_Host");
  private static final Pattern OFFLOADED = Pattern.compile("offloaded (\\d+)/(\\d+) layers");

  private final LlamaLibrary llama;
  private final LoadRequest request;
  private final Pointer device;
  private final boolean paired;
  private final Memory devices = new Memory(2L * Native.POINTER_SIZE);
  private final Pointer model;
  private final String log;

  LlamaModel(LlamaLibrary llama, LoadRequest request, Pointer device, boolean paired) {
    this.llama = llama;
    this.request = request;
    this.device = device;
    this.paired = paired;
    List<String> paths = new ArrayList<>();
    paths.add(request.file.getPath());
    for (File part : request.companions) {
      paths.add(part.getPath());
    }
    Opaque parameters = parameters();
    llama.clearLog();
    model = llama.pointer("llama_model_load_from_splits", paths.toArray(new String[0]), (long) paths.size(), parameters);
    if (model == null) {
      throw new IllegalStateException("llama.cpp cannot load the model: " + llama.firstError());
    }
    log = llama.logged();
  }

  private Opaque parameters() {
    Opaque parameters = llama.struct("llama_model_default_params");
    int[] words = parameters.words;
    boolean hasUsualLayers = words[GPU_LAYERS] == -1 || words[GPU_LAYERS] == 0 || words[GPU_LAYERS] == ALL_LAYERS;
    if ((words[0] | words[1] | words[2] | words[3]) != 0 || !hasUsualLayers || words[SPLIT_MODE] != SPLIT_BY_LAYER) {
      throw LlamaLibrary.moved("the first of a model's parameters have moved");
    }
    // With no list of devices, a build that has a GPU would give it the prefill even of a model on the CPU.
    devices.clear();
    if (!request.requests("cpu")) {
      devices.setPointer(0, device);
    }
    long address = Pointer.nativeValue(devices);
    words[0] = (int) address;
    words[1] = (int) (address >>> Integer.SIZE);
    words[GPU_LAYERS] = request.requests("cpu") ? 0 : ALL_LAYERS;
    return parameters;
  }

  /** The log of the load says which buffers hold the weights. */
  Backend backend() {
    boolean namesBuffers = false;
    boolean isInMainMemory = true;
    for (Matcher buffer = WEIGHT_BUFFER.matcher(log); buffer.find(); ) {
      namesBuffers = true;
      isInMainMemory &= MAIN_MEMORY.matcher(buffer.group(1)).matches();
    }
    if (request.requests("cpu") || (namesBuffers && isInMainMemory)) {
      Backend backend = new Backend("cpu");
      backend.detail = llama.cpuVariant;
      return backend;
    }
    Matcher offloaded = OFFLOADED.matcher(log);
    if (!namesBuffers || !offloaded.find()) {
      return new Backend(Backend.UNVERIFIED);
    }
    Backend backend = new Backend(request.scenario.backend);
    backend.detail = llama.nameOf(device);
    backend.delegatedNodes = Integer.valueOf(offloaded.group(1));
    backend.totalNodes = Integer.valueOf(offloaded.group(2));
    return backend;
  }

  @Override
  public Decoder decoder(Generation generation) {
    LlamaContext context = new LlamaContext(llama, model, generation);
    try {
      context.configure(request.scenario.numThreads, paired);
      return context;
    } catch (RuntimeException error) {
      context.close();
      throw error;
    }
  }

  @Override
  public void bind(List<Tensor> inputs) {
    throw onlyGenerates();
  }

  @Override
  public long infer() {
    throw onlyGenerates();
  }

  @Override
  public List<Tensor> outputs() {
    throw onlyGenerates();
  }

  private static UnsupportedOperationException onlyGenerates() {
    return new UnsupportedOperationException("A GGUF model only generates");
  }

  @Override
  public void close() {
    llama.call("llama_model_free", model);
    devices.close();
  }
}
