package dev.dgcloud.core;

import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/** Passes a model's state from one step's outputs to the next step's inputs. */
final class Carry {
  private final Map<String, String> inputByOutput;
  private final ReusedMemory memory = new ReusedMemory();

  Carry(Map<String, String> inputByOutput) {
    this.inputByOutput = inputByOutput;
  }

  boolean isEmpty() {
    return inputByOutput.isEmpty();
  }

  /** The next step's inputs, with the carried ones replaced by copies of outputs. Those are good until the next call. */
  List<Tensor> into(List<Tensor> inputs, Outputs outputs) {
    List<Tensor> carried = new ArrayList<>(inputs);
    for (Map.Entry<String, String> link : inputByOutput.entrySet()) {
      Tensor output = outputs.get(outputs.find(link.getKey(), -1));
      if (output == null || output.dtype == null) {
        throw new IllegalArgumentException("carry names the output '" + link.getKey() + "', which the model lacks");
      }
      carried.replaceAll(input -> input.name.equals(link.getValue()) ? copy(output, input) : input);
    }
    return carried;
  }

  private Tensor copy(Tensor output, Tensor input) {
    ByteBuffer source = output.bytes();
    ByteBuffer target = memory.take(input.name, source.remaining());
    target.duplicate().put(source);
    return new Tensor(input.name, output.dtype, output.shape, input.scalar, target);
  }
}
