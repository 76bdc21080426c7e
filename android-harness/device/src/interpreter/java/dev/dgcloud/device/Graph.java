package dev.dgcloud.device;

import dev.dgcloud.core.DType;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.tensorflow.lite.Interpreter;
import org.tensorflow.lite.Tensor;

/** The inputs and outputs of a TFLite model's main graph, in its order, or of one signature, by name. */
final class Graph {
  /** Null for the main graph. */
  final String signature;

  final List<String> inputNames = new ArrayList<>();
  final List<String> outputNames = new ArrayList<>();
  private final Interpreter interpreter;

  Graph(Interpreter interpreter, String signature) {
    this.interpreter = interpreter;
    this.signature = signature;
    if (signature == null) {
      for (int i = 0; i < interpreter.getInputTensorCount(); i++) {
        inputNames.add(input(i).name());
      }
      for (int i = 0; i < interpreter.getOutputTensorCount(); i++) {
        outputNames.add(output(i).name());
      }
      return;
    }
    List<String> keys = Arrays.asList(interpreter.getSignatureKeys());
    if (!keys.contains(signature)) {
      throw new IllegalArgumentException("The model has no signature '" + signature + "'; it has " + keys);
    }
    Arrays.stream(interpreter.getSignatureInputs(signature)).sorted().forEach(inputNames::add);
    Arrays.stream(interpreter.getSignatureOutputs(signature)).sorted().forEach(outputNames::add);
  }

  Tensor input(int position) {
    return signature == null
        ? interpreter.getInputTensor(position)
        : interpreter.getInputTensorFromSignature(inputNames.get(position), signature);
  }

  Tensor output(int position) {
    return signature == null
        ? interpreter.getOutputTensor(position)
        : interpreter.getOutputTensorFromSignature(outputNames.get(position), signature);
  }

  List<dev.dgcloud.core.Tensor> arrange(List<dev.dgcloud.core.Tensor> given) {
    return arrange(given, inputNames, signature != null);
  }

  /** The plan's inputs, in a graph's order. */
  static List<dev.dgcloud.core.Tensor> arrange(
      List<dev.dgcloud.core.Tensor> given, List<String> inputNames, boolean byName) {
    List<dev.dgcloud.core.Tensor> arranged = new ArrayList<>(given);
    if (byName) {
      arranged.sort((first, second) -> first.name.compareTo(second.name));
    }
    List<String> names = new ArrayList<>();
    arranged.forEach(tensor -> names.add(tensor.name));
    if (byName ? !names.equals(inputNames) : names.size() != inputNames.size()) {
      throw new IllegalArgumentException("The model takes the inputs " + inputNames + ", not " + names);
    }
    return arranged;
  }

  /** An input's place in the main graph, or -1. A signature of the main graph shares its tensor objects. */
  int mainPosition(int position) {
    Tensor input = input(position);
    for (int i = 0; i < interpreter.getInputTensorCount(); i++) {
      if (interpreter.getInputTensor(i) == input) {
        return i;
      }
    }
    return -1;
  }

  boolean isMain() {
    return signature == null || (!inputNames.isEmpty() && mainPosition(0) >= 0);
  }

  static DType dtype(Tensor tensor) {
    return DType.named(tensor.dataType().name());
  }

  static long[] shape(Tensor tensor) {
    return Arrays.stream(tensor.shape()).asLongStream().toArray();
  }
}
