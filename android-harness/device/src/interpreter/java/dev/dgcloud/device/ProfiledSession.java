package dev.dgcloud.device;

import com.sun.jna.NativeLong;
import com.sun.jna.Pointer;
import dev.dgcloud.core.DType;
import dev.dgcloud.core.LoadRequest;
import dev.dgcloud.core.Loader;
import dev.dgcloud.core.Records.Operator;
import dev.dgcloud.core.Tensor;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.util.ArrayDeque;
import java.util.Arrays;
import java.util.Deque;
import java.util.List;

/** A model loaded through the C API, because the Interpreter has no profiler. It gives times, and no outputs. */
final class ProfiledSession implements Loader.Profiler {
  private final CApi api;
  private final LoadRequest request;
  private final Telemetry telemetry;
  private final OperatorTally tally = new OperatorTally();
  private final Deque<Runnable> closers = new ArrayDeque<>();

  /** The interpreter or a signature's runner, and how the names of its functions begin. */
  private Pointer graph;

  private String graphType;
  private List<Tensor> inputs;
  private boolean warmed;

  ProfiledSession(CApi api, LoadRequest request) {
    this.api = api;
    this.request = request;
    this.telemetry = new Telemetry(request.scenario.backend.matches("cpu|xnnpack") ? null : request.scenario.backend);
  }

  /** The last to be given is the first to run. */
  void onClose(Runnable closer) {
    closers.push(closer);
  }

  void load(List<Long> delegates) {
    Integer threads = request.scenario.numThreads;
    Pointer model = owned("TfLiteModelDelete", api.pointer("TfLiteModelCreateFromFile", text(request.file.getPath())));
    Pointer options = owned("TfLiteInterpreterOptionsDelete", api.pointer("TfLiteInterpreterOptionsCreate"));
    api.call("TfLiteInterpreterOptionsSetTelemetryProfiler", options, telemetry.struct);
    if (threads != null) {
      api.call("TfLiteInterpreterOptionsSetNumThreads", options, threads);
    }
    for (long delegate : delegates) {
      api.call("TfLiteInterpreterOptionsAddDelegate", options, new Pointer(delegate));
    }
    Pointer xnnpack = null;
    if (!request.requests("cpu")) {
      xnnpack = owned("TfLiteXNNPackDelegateDelete", api.createXnnpack(threads == null ? 1 : threads));
    }
    Pointer interpreter = owned("TfLiteInterpreterDelete", api.pointer("TfLiteInterpreterCreate", model, options));
    if (xnnpack != null) {
      applyXnnpack(interpreter, xnnpack);
    }
    graph = interpreter;
    graphType = "TfLiteInterpreter";
    if (request.method != null) {
      Pointer runner = api.pointer("TfLiteInterpreterGetSignatureRunner", interpreter, text(request.method));
      graph = owned("TfLiteSignatureRunnerDelete", runner);
      graphType = "TfLiteSignatureRunner";
    }
  }

  /** The Interpreter, too, carries on without XNNPACK where that refuses a model, as one with dynamic tensors. */
  private void applyXnnpack(Pointer interpreter, Pointer xnnpack) {
    int status = api.status("TfLiteInterpreterModifyGraphWithDelegate", interpreter, xnnpack);
    if (status == CApi.FATAL_ERROR) {
      throw new IllegalStateException("XNNPACK left the model unusable");
    }
  }

  @Override
  public void bind(List<Tensor> given) {
    boolean resized = inputs == null;
    for (int i = 0; i < given.size(); i++) {
      if (inputs == null || !Arrays.equals(given.get(i).shape, inputs.get(i).shape)) {
        int[] shape = InterpreterValues.shape(given.get(i));
        // JNA cannot pass an empty array.
        int[] padded = Arrays.copyOf(shape, shape.length + 1);
        api.check(graphType + "ResizeInputTensor", graph, key(given, i), padded, shape.length);
        resized = true;
      }
    }
    if (resized) {
      api.check(graphType + "AllocateTensors", graph);
    }
    inputs = given;
  }

  @Override
  public long infer() {
    for (int i = 0; i < inputs.size(); i++) {
      write(inputs.get(i), api.pointer(graphType + "GetInputTensor", graph, key(inputs, i)));
    }
    telemetry.forget();
    long startNs = System.nanoTime();
    api.check(graphType + "Invoke", graph);
    long elapsedNs = System.nanoTime() - startNs;
    if (warmed) {
      telemetry.addTo(tally);
    }
    warmed = true;
    return elapsedNs;
  }

  @Override
  public List<Tensor> outputs() {
    throw new UnsupportedOperationException("A profile reads no outputs");
  }

  @Override
  public List<Operator> operators() {
    return tally.operators();
  }

  /** Runs once, so that what the C API refuses shows now. The profile still leaves out the inference after it. */
  void tryOut() {
    bind(request.inputs);
    infer();
    warmed = false;
  }

  @Override
  public void close() {
    while (!closers.isEmpty()) {
      closers.pop().run();
    }
  }

  private Pointer owned(String deleter, Pointer pointer) {
    onClose(() -> api.call(deleter, pointer));
    return pointer;
  }

  /** The main graph takes its inputs by position, and a signature by name. */
  private Object key(List<Tensor> tensors, int position) {
    return request.method == null ? (Object) position : text(tensors.get(position).name);
  }

  private void write(Tensor input, Pointer tensor) {
    ByteBuffer source = input.dtype == DType.STRING ? packed(input.strings()) : input.bytes();
    NativeLong size = new NativeLong(source.remaining()); // As wide as size_t, on Android.
    if (input.dtype == DType.STRING) {
      api.call("TfLiteTensorRealloc", size, tensor);
    }
    if (source.hasRemaining()) {
      api.check("TfLiteTensorCopyFromBuffer", tensor, source, size);
    }
  }

  /** TFLite's layout: the count, the offset of each string and of the end, and then the text. */
  private static ByteBuffer packed(String[] strings) {
    int offset = Integer.BYTES * (strings.length + 2);
    byte[] text = String.join("", strings).getBytes(StandardCharsets.UTF_8);
    ByteBuffer packed = ByteBuffer.allocate(offset + text.length).order(ByteOrder.nativeOrder());
    packed.putInt(strings.length).putInt(offset);
    for (String string : strings) {
      offset += string.getBytes(StandardCharsets.UTF_8).length;
      packed.putInt(offset);
    }
    return ByteBuffer.wrap(packed.put(text).array());
  }

  /** In UTF-8, whatever encoding JNA takes the platform to have. */
  private static byte[] text(String string) {
    return (string + '\0').getBytes(StandardCharsets.UTF_8);
  }
}
