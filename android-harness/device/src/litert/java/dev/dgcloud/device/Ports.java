package dev.dgcloud.device;

import dev.dgcloud.core.DType;
import java.io.File;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.function.IntFunction;
import org.tensorflow.lite.Interpreter;
import org.tensorflow.lite.Tensor;

/**
 * A graph's inputs and outputs as CompiledModel knows them. It goes by the names in a signature, lists none
 * of them, and gives no shapes, so all of that is read from an Interpreter, or else from the file.
 */
final class Ports {
  /** One input or output. */
  static final class Port {
    /** The plan's name for it. */
    final String name;

    /** CompiledModel's name for it. */
    final String key;

    final DType dtype;
    final long[] shape;

    Port(String name, String key, DType dtype, long[] shape) {
      this.name = name;
      this.key = key;
      this.dtype = dtype;
      this.shape = shape;
    }
  }

  /** Empty for a model that has no signatures. */
  final String signature;

  final List<Port> inputs;
  final List<Port> outputs;

  private final boolean bindsByName;

  Ports(String signature, List<Port> inputs, List<Port> outputs, boolean bindsByName) {
    this.signature = signature;
    this.inputs = inputs;
    this.outputs = outputs;
    this.bindsByName = bindsByName;
  }

  /** An Interpreter knows the shapes that the file leaves out, but refuses a model that was compiled for an NPU. */
  static Ports of(File model, String method) throws IOException {
    try (Interpreter plain = new Interpreter(model, new Interpreter.Options().setUseXNNPACK(false))) {
      Graph graph = new Graph(plain, method);
      Graph keyed = method == null ? mainSignature(plain, graph) : graph;
      return new Ports(
          keyed.signature == null ? "" : keyed.signature,
          ports(graph.inputNames, graph::input, keyed.inputNames, keyed::input),
          ports(graph.outputNames, graph::output, keyed.outputNames, keyed::output),
          method != null);
    } catch (IllegalArgumentException | IllegalStateException refused) {
      return new TfliteFile(ModelBytes.mapStart(model)).ports(method);
    }
  }

  List<dev.dgcloud.core.Tensor> arrange(List<dev.dgcloud.core.Tensor> given) {
    List<String> names = new ArrayList<>();
    inputs.forEach(port -> names.add(port.name));
    return Graph.arrange(given, names, bindsByName);
  }

  private static Graph mainSignature(Interpreter interpreter, Graph otherwise) {
    for (String key : interpreter.getSignatureKeys()) {
      Graph candidate = new Graph(interpreter, key);
      if (candidate.isMain()) {
        return candidate;
      }
    }
    return otherwise;
  }

  private static List<Port> ports(
      List<String> names, IntFunction<Tensor> tensors, List<String> keys, IntFunction<Tensor> keyedTensors) {
    List<Port> ports = new ArrayList<>();
    for (int i = 0; i < names.size(); i++) {
      Tensor tensor = tensors.apply(i);
      String key = names.get(i);
      for (int k = 0; !names.equals(keys) && k < keys.size(); k++) {
        if (keyedTensors.apply(k) == tensor) {
          key = keys.get(k);
        }
      }
      ports.add(new Port(names.get(i), key, Graph.dtype(tensor), Graph.shape(tensor)));
    }
    return ports;
  }
}
