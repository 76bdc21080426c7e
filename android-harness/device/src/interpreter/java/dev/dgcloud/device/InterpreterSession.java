package dev.dgcloud.device;

import dev.dgcloud.core.DType;
import dev.dgcloud.core.Decoder;
import dev.dgcloud.core.Generation;
import dev.dgcloud.core.Session;
import dev.dgcloud.core.Tensor;
import dev.dgcloud.core.Unsupported;
import java.lang.reflect.Method;
import java.nio.Buffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.tensorflow.lite.Interpreter;

/** A model loaded by the Interpreter, which LiteRT and TFLite share. */
final class InterpreterSession implements Session {
  final Interpreter interpreter;
  final Graph graph;
  private final Runnable closeDelegate;
  private final Object[] arguments;
  private final Map<String, Object> namedArguments = new HashMap<>();

  InterpreterSession(Interpreter interpreter, String signature, Runnable closeDelegate) {
    this.interpreter = interpreter;
    this.graph = new Graph(interpreter, signature);
    this.closeDelegate = closeDelegate;
    this.arguments = new Object[graph.inputNames.size()];
  }

  /** Sizes and allocates the main graph's tensors, which belongs to the load. */
  void allocate(List<Tensor> inputs) {
    List<Tensor> arranged = graph.arrange(inputs);
    for (int i = 0; i < arranged.size(); i++) {
      if (!fits(arranged.get(i), i) && graph.isMain()) {
        interpreter.resizeInput(graph.mainPosition(i), InterpreterValues.shape(arranged.get(i)));
      }
    }
    interpreter.allocateTensors();
  }

  @Override
  public void bind(List<Tensor> inputs) throws Unsupported {
    allocate(inputs);
    List<Tensor> arranged = graph.arrange(inputs);
    for (int i = 0; i < arguments.length; i++) {
      Tensor input = arranged.get(i);
      boolean raw = input.dtype != DType.STRING && fits(input, i);
      arguments[i] = raw ? input.bytes() : InterpreterValues.nestedArrays(input);
      namedArguments.put(graph.inputNames.get(i), arguments[i]);
    }
  }

  /** The Interpreter copies the inputs at every call, and times what follows with System.nanoTime(). */
  @Override
  public long infer() {
    for (Object argument : arguments) {
      if (argument instanceof Buffer) {
        ((Buffer) argument).rewind();
      }
    }
    if (graph.signature == null) {
      interpreter.runForMultipleInputsOutputs(arguments, Collections.emptyMap());
    } else {
      interpreter.runSignature(namedArguments, Collections.emptyMap(), graph.signature);
    }
    return interpreter.getLastNativeInferenceDurationNanoseconds();
  }

  @Override
  public List<Tensor> outputs() throws Exception {
    List<Tensor> outputs = new ArrayList<>();
    for (int i = 0; i < graph.outputNames.size(); i++) {
      outputs.add(InterpreterValues.read(graph.outputNames.get(i), graph.output(i)));
    }
    return outputs;
  }

  @Override
  public Decoder decoder(Generation generation) {
    return new InterpreterDecoder(interpreter, generation);
  }

  /** The main graph's nodes, where each delegated partition is one; null in a release that does not tell. */
  Integer nodes() throws Exception {
    Method length = Reflection.find(Interpreter.class, "getExecutionPlanLength");
    return length == null ? null : (Integer) Reflection.call(length, interpreter);
  }

  @Override
  public void close() {
    interpreter.close();
    closeDelegate.run();
  }

  private boolean fits(Tensor input, int position) {
    return Arrays.equals(input.shape, Graph.shape(graph.input(position)));
  }
}
