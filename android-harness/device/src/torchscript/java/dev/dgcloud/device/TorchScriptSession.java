package dev.dgcloud.device;

import dev.dgcloud.core.DType;
import dev.dgcloud.core.ReusedMemory;
import dev.dgcloud.core.Session;
import dev.dgcloud.core.Tensor;
import dev.dgcloud.core.Unsupported;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import org.pytorch.IValue;
import org.pytorch.MemoryFormat;
import org.pytorch.Module;

/** A model loaded by PyTorch Mobile. */
final class TorchScriptSession implements Session {
  private final Module module;
  private final String method;
  private final HybridTensors hybridTensors;
  private final ReusedMemory memory = new ReusedMemory();
  private final ReusedMemory orderedMemory = new ReusedMemory();
  private IValue[] arguments;
  private IValue result;

  TorchScriptSession(Module module, String method, HybridTensors hybridTensors) {
    this.module = module;
    this.method = method == null || method.equals("forward") ? null : method;
    this.hybridTensors = hybridTensors;
  }

  @Override
  public void bind(List<Tensor> inputs) throws Unsupported {
    freeResult();
    arguments = new IValue[inputs.size()];
    for (int i = 0; i < arguments.length; i++) {
      arguments[i] = TorchScriptValues.argument(inputs.get(i));
    }
  }

  @Override
  public long infer() {
    freeResult();
    long startNs = System.nanoTime();
    result = method == null ? module.forward(arguments) : module.runMethod(method, arguments);
    return System.nanoTime() - startNs;
  }

  @Override
  public List<Tensor> outputs() {
    List<Tensor> outputs = new ArrayList<>();
    TorchScriptValues.forEachLeaf(result, leaf -> outputs.add(read(leaf, outputs.size())));
    return outputs;
  }

  @Override
  public void close() {
    freeResult();
    module.destroy();
  }

  private Tensor read(IValue leaf, int position) {
    if (!leaf.isTensor()) {
      return TorchScriptValues.scalar(leaf);
    }
    org.pytorch.Tensor output = leaf.toTensor();
    DType dtype = DType.named(output.dtype().name());
    ByteBuffer values = memory.take(position, Tensor.sizeBytes(dtype, output.shape()));
    if (values.hasRemaining()) {
      hybridTensors.read(output, values);
    }
    if (output.memoryFormat() != MemoryFormat.CONTIGUOUS) {
      ByteBuffer ordered = orderedMemory.take(position, values.remaining());
      TorchScriptValues.putChannelsFirst(values, output.shape(), dtype.sizeBytes(), ordered);
      values = ordered;
    }
    return Tensor.view(null, dtype, output.shape(), values);
  }

  private void freeResult() {
    if (result != null) {
      TorchScriptValues.forEachLeaf(result, this::free);
      result = null;
    }
  }

  private void free(IValue leaf) {
    if (leaf.isTensor()) {
      hybridTensors.free(leaf.toTensor());
    }
  }
}
