package dev.dgcloud.device;

import com.google.ai.edge.litert.CompiledModel;
import com.google.ai.edge.litert.Environment;
import com.google.ai.edge.litert.LiteRtException;
import com.google.ai.edge.litert.TensorBuffer;
import com.google.ai.edge.litert.TensorBufferType;
import dev.dgcloud.core.Session;
import dev.dgcloud.core.Tensor;
import dev.dgcloud.core.Unsupported;
import dev.dgcloud.device.Ports.Port;
import java.io.File;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.EnumSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** A model loaded by LiteRT's CompiledModel. */
final class CompiledSession implements Session {
  private final Environment environment;
  private final Ports ports;
  private final Map<String, TensorBuffer> inputs = new LinkedHashMap<>();
  private final Map<String, TensorBuffer> outputs = new LinkedHashMap<>();
  private final List<Object> bound = new ArrayList<>();
  private CompiledModel model;

  CompiledSession(Environment environment, Ports ports) {
    this.environment = environment;
    this.ports = ports;
  }

  void compile(File file, CompiledModel.Options options) throws LiteRtException {
    model = CompiledModel.create(file.getPath(), options, environment);
    for (Port port : ports.inputs) {
      inputs.put(port.key, model.createInputBuffer(port.key, ports.signature));
    }
    for (Port port : ports.outputs) {
      outputs.put(port.key, model.createOutputBuffer(port.key, ports.signature));
    }
  }

  @Override
  public void bind(List<Tensor> tensors) throws Unsupported {
    List<Tensor> arranged = ports.arrange(tensors);
    bound.clear();
    for (int i = 0; i < arranged.size(); i++) {
      Port port = ports.inputs.get(i);
      if (!Arrays.equals(arranged.get(i).shape, port.shape)) {
        throw new Unsupported(
            "LiteRT's CompiledModel cannot resize the input '" + port.name + "' from Java; export the model with "
                + "that shape, or set runtime = \"tflite\" on it");
      }
      bound.add(values(arranged.get(i)));
    }
  }

  /**
   * On OpenCL, run() only queues the work, and reading an output waits for it. The copies both ways are timed too,
   * as they are inside the Interpreter's call to a delegate.
   */
  @Override
  public long infer() throws LiteRtException {
    long startNs = System.nanoTime();
    for (int i = 0; i < bound.size(); i++) {
      write(bound.get(i), inputs.get(ports.inputs.get(i).key));
    }
    model.run(inputs, outputs, ports.signature);
    for (Port port : ports.outputs) {
      read(port, outputs.get(port.key));
    }
    return System.nanoTime() - startNs;
  }

  /** Whether reading the outputs waits for the model, which it does not if Java can read none of them. */
  boolean canWait() throws LiteRtException {
    for (Port port : ports.outputs) {
      if (read(port, outputs.get(port.key)) != null) {
        return true;
      }
    }
    return false;
  }

  @Override
  public List<Tensor> outputs() throws LiteRtException {
    List<Tensor> tensors = new ArrayList<>();
    for (Port port : ports.outputs) {
      Object values = read(port, outputs.get(port.key));
      tensors.add(
          values == null ? Tensor.unreadable(port.name) : Tensor.fromArray(port.name, port.dtype, port.shape, values));
    }
    return tensors;
  }

  /** The kind of GPU memory that the model's inputs or outputs live in, or null for none. */
  String gpuApi() throws LiteRtException {
    for (TensorBufferType type : preferredBuffers()) {
      if (type.name().startsWith("OpenCl")) {
        return "OpenCL";
      }
      if (type.name().startsWith("Gl")) {
        return "OpenGL";
      }
    }
    return null;
  }

  /** The CPU's kernels want host memory, and an accelerator wants its own. */
  boolean usesDeviceMemory() throws LiteRtException {
    return preferredBuffers().stream().anyMatch(type -> type != TensorBufferType.HostMemory);
  }

  @Override
  public void close() {
    inputs.values().forEach(TensorBuffer::close);
    outputs.values().forEach(TensorBuffer::close);
    if (model != null) {
      model.close();
    }
  }

  private Set<TensorBufferType> preferredBuffers() throws LiteRtException {
    Set<TensorBufferType> types = EnumSet.noneOf(TensorBufferType.class);
    for (Port port : ports.inputs) {
      model.getInputBufferRequirements(port.key, ports.signature).getSupportedTypes().stream()
          .findFirst()
          .ifPresent(types::add);
    }
    for (Port port : ports.outputs) {
      model.getOutputBufferRequirements(port.key, ports.signature).getSupportedTypes().stream()
          .findFirst()
          .ifPresent(types::add);
    }
    return types;
  }

  private static Object values(Tensor tensor) throws Unsupported {
    switch (tensor.dtype) {
      case FLOAT32:
        float[] floats = new float[tensor.count()];
        tensor.bytes().asFloatBuffer().get(floats);
        return floats;
      case INT32:
        int[] ints = new int[tensor.count()];
        tensor.bytes().asIntBuffer().get(ints);
        return ints;
      case INT64:
        long[] longs = new long[tensor.count()];
        tensor.bytes().asLongBuffer().get(longs);
        return longs;
      case INT8:
      case UINT8:
      case BOOL:
        byte[] bytes = new byte[tensor.count()];
        tensor.bytes().get(bytes);
        return bytes;
      default:
        throw Unsupported.input(tensor, "LiteRT's CompiledModel");
    }
  }

  private static void write(Object values, TensorBuffer buffer) throws LiteRtException {
    if (values instanceof float[]) {
      buffer.writeFloat((float[]) values);
    } else if (values instanceof int[]) {
      buffer.writeInt((int[]) values);
    } else if (values instanceof long[]) {
      buffer.writeLong((long[]) values);
    } else {
      buffer.writeInt8((byte[]) values);
    }
  }

  private static Object read(Port port, TensorBuffer buffer) throws LiteRtException {
    if (port.dtype == null) {
      return null;
    }
    switch (port.dtype) {
      case FLOAT32:
        return buffer.readFloat();
      case INT32:
        return buffer.readInt();
      case INT64:
        return buffer.readLong();
      case BOOL:
        return buffer.readBoolean();
      case INT8:
      case UINT8:
        return buffer.readInt8();
      default:
        return null;
    }
  }
}
