package dev.dgcloud.device;

import ai.onnxruntime.OnnxJavaType;
import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OnnxValue;
import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtSession;
import ai.onnxruntime.TensorInfo;
import dev.dgcloud.core.DType;
import dev.dgcloud.core.Decoder;
import dev.dgcloud.core.Generation;
import dev.dgcloud.core.Loader;
import dev.dgcloud.core.Records.Operator;
import dev.dgcloud.core.Tensor;
import dev.dgcloud.core.Unsupported;
import java.io.File;
import java.io.IOException;
import java.lang.reflect.Method;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** A model loaded by ONNX Runtime. */
final class OnnxSession implements Loader.Profiler {
  /** The public getters copy to the Java heap. */
  private static final Method MEMORY_OF = Reflection.find(OnnxTensor.class, "getBuffer");

  private final OrtEnvironment environment;
  private final OrtSession session;
  private final OrtSession.SessionOptions options;
  private final Map<String, OnnxTensor> inputs = new LinkedHashMap<>();
  private OrtSession.Result result;

  /** Held only so that it stays mapped while the session reads from it. */
  private final ByteBuffer mappedModel;

  /** Where a profiled session has saved its graph, or null. */
  File optimisedGraph;

  OnnxSession(
      OrtEnvironment environment, OrtSession session, OrtSession.SessionOptions options, ByteBuffer mappedModel) {
    this.environment = environment;
    this.session = session;
    this.options = options;
    this.mappedModel = mappedModel;
  }

  @Override
  public void bind(List<Tensor> tensors) throws OrtException, Unsupported {
    freeResult();
    freeInputs();
    for (Tensor tensor : tensors) {
      inputs.put(tensor.name, toOnnx(environment, tensor));
    }
  }

  @Override
  public Decoder decoder(Generation generation) throws OrtException, Unsupported {
    return new OnnxDecoder(environment, session, generation);
  }

  @Override
  public long infer() throws OrtException {
    freeResult();
    long startNs = System.nanoTime();
    result = session.run(inputs);
    return System.nanoTime() - startNs;
  }

  @Override
  public List<Tensor> outputs() throws Exception {
    List<Tensor> outputs = new ArrayList<>();
    for (Map.Entry<String, OnnxValue> output : result) {
      OnnxValue value = output.getValue();
      outputs.add(
          value instanceof OnnxTensor ? read(output.getKey(), (OnnxTensor) value) : Tensor.unreadable(output.getKey()));
    }
    return outputs;
  }

  @Override
  public List<Operator> operators() throws OrtException, IOException {
    return trace().operators(OptimisedGraph.nodes(optimisedGraph));
  }

  OnnxTrace trace() throws OrtException, IOException {
    return new OnnxTrace(new File(session.endProfiling()));
  }

  @Override
  public void close() {
    freeResult();
    freeInputs();
    try {
      session.close();
    } catch (OrtException error) {
      throw new IllegalStateException("The session did not close", error);
    } finally {
      options.close();
    }
  }

  private void freeResult() {
    if (result != null) {
      result.close();
      result = null;
    }
  }

  private void freeInputs() {
    inputs.values().forEach(OnnxTensor::close);
    inputs.clear();
  }

  static OnnxTensor toOnnx(OrtEnvironment environment, Tensor tensor) throws OrtException, Unsupported {
    return tensor.dtype == DType.STRING
        ? OnnxTensor.createTensor(environment, tensor.strings(), tensor.shape)
        : OnnxTensor.createTensor(environment, tensor.bytes(), tensor.shape, javaType(tensor));
  }

  /** The tensor's own memory, in any release that gives it out. */
  static ByteBuffer memory(OnnxTensor tensor) throws Exception {
    return MEMORY_OF == null ? tensor.getByteBuffer() : (ByteBuffer) Reflection.call(MEMORY_OF, tensor);
  }

  static DType dtypeOf(OnnxTensor value) {
    return dtype(value.getInfo().onnxType.name().replace("ONNX_TENSOR_ELEMENT_DATA_TYPE_", ""));
  }

  /** Matched by name, as older releases lack some of the constants. */
  private static OnnxJavaType javaType(Tensor tensor) throws Unsupported {
    for (OnnxJavaType type : OnnxJavaType.values()) {
      if (dtype(type.name()) == tensor.dtype) {
        return type;
      }
    }
    throw Unsupported.input(tensor, "ONNX Runtime");
  }

  private static DType dtype(String name) {
    return DType.named(name.equals("FLOAT") ? "FLOAT32" : name.equals("DOUBLE") ? "FLOAT64" : name);
  }

  private Tensor read(String name, OnnxTensor value) throws Exception {
    TensorInfo info = value.getInfo();
    DType dtype = dtypeOf(value);
    if (dtype == null) {
      return Tensor.unreadable(name);
    }
    Tensor empty = Tensor.allocate(name, dtype, info.getShape(), 0);
    if (empty.count() == 0) {
      return empty;
    }
    if (dtype == DType.STRING) {
      List<String> strings = new ArrayList<>();
      flatten(value.getValue(), strings);
      return Tensor.fromArray(name, dtype, info.getShape(), strings.toArray(new String[0]));
    }
    if (inputs.containsKey(name)) { // An input that is also an output: the next step may be written over it.
      return Tensor.copyOf(name, dtype, info.getShape(), memory(value));
    }
    return Tensor.view(name, dtype, info.getShape(), memory(value));
  }

  private static void flatten(Object nested, List<String> strings) {
    if (nested instanceof Object[]) {
      for (Object part : (Object[]) nested) {
        flatten(part, strings);
      }
    } else {
      strings.add((String) nested);
    }
  }
}
