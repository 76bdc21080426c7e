package dev.dgcloud.device;

import dev.dgcloud.core.Decoder;
import dev.dgcloud.core.Generation;
import dev.dgcloud.core.Tensor;
import java.lang.reflect.Method;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.tensorflow.lite.Interpreter;

/** A decoder in the Interpreter, which copies the cache once a call: from one signature's outputs to the next's inputs. */
final class InterpreterDecoder implements Decoder {
  private static final int ZEROS_BYTES = 8192;

  private final Interpreter interpreter;
  private final Generation generation;
  private String lastSignature;

  InterpreterDecoder(Interpreter interpreter, Generation generation) {
    this.interpreter = interpreter;
    this.generation = generation;
  }

  @Override
  public void call(Generation.Graph graph, List<Tensor> inputs) {
    Map<String, Object> arguments = new HashMap<>();
    Tensor zeros = null;
    for (Generation.CacheSlot slot : generation.cache) {
      if (lastSignature != null) {
        arguments.put(slot.input, memory(output(slot.output)));
        continue;
      }
      // The slots are mostly of one size, and the Interpreter copies each, so one buffer of zeros serves.
      if (zeros == null || zeros.dtype != slot.dtype || zeros.count() != count(slot.shape)) {
        zeros = slot.zeros();
      }
      arguments.put(slot.input, zeros.bytes());
    }
    for (Tensor input : inputs) {
      arguments.put(input.name, input.bytes());
    }
    interpreter.runSignature(arguments, Collections.emptyMap(), graph.method);
    lastSignature = graph.method;
  }

  @Override
  public Tensor logits() {
    org.tensorflow.lite.Tensor logits = output(generation.logits);
    return Tensor.view(generation.logits, Graph.dtype(logits), Graph.shape(logits), memory(logits));
  }

  /** Zeroes the outputs from which the next call copies. The public API gives them only to be read. */
  @Override
  public boolean clear() throws Exception {
    byte[] zeros = new byte[ZEROS_BYTES];
    for (Generation.CacheSlot slot : generation.cache) {
      org.tensorflow.lite.Tensor tensor = output(slot.output);
      Method writable = Reflection.find(tensor.getClass(), "buffer");
      if (writable == null) {
        return false;
      }
      ByteBuffer bytes = (ByteBuffer) Reflection.call(writable, tensor);
      while (bytes.hasRemaining()) {
        bytes.put(zeros, 0, Math.min(zeros.length, bytes.remaining()));
      }
    }
    return true;
  }

  private org.tensorflow.lite.Tensor output(String name) {
    return interpreter.getOutputTensorFromSignature(name, lastSignature);
  }

  private static ByteBuffer memory(org.tensorflow.lite.Tensor tensor) {
    return tensor.asReadOnlyBuffer().order(ByteOrder.nativeOrder());
  }

  private static long count(long[] shape) {
    return Arrays.stream(shape).reduce(1, Math::multiplyExact);
  }
}
