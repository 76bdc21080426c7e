package dev.dgcloud.device;

import dev.dgcloud.core.DType;
import dev.dgcloud.core.ReusedMemory;
import dev.dgcloud.core.Session;
import dev.dgcloud.core.Tensor;
import dev.dgcloud.core.Unsupported;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import org.pytorch.executorch.EValue;
import org.pytorch.executorch.Module;

/** A method loaded by ExecuTorch. */
final class ExecuTorchSession implements Session {
  private static final EValue[] NO_RESULTS = {};

  private final Module module;
  private final String method;
  private final HybridTensors hybridTensors;
  private final ReusedMemory memory = new ReusedMemory();
  private EValue[] arguments;
  private EValue[] results = NO_RESULTS;

  ExecuTorchSession(Module module, String method, HybridTensors hybridTensors) {
    this.module = module;
    this.method = method;
    this.hybridTensors = hybridTensors;
  }

  @Override
  public void bind(List<Tensor> inputs) throws Unsupported {
    arguments = new EValue[inputs.size()];
    for (int i = 0; i < arguments.length; i++) {
      Tensor input = inputs.get(i);
      arguments[i] = input.scalar ? scalar(input) : EValue.from(tensor(input));
    }
  }

  @Override
  public long infer() {
    freeResults();
    long startNs = System.nanoTime();
    results = module.execute(method, arguments);
    long ns = System.nanoTime() - startNs;
    // Some releases report a failure only so, and its time is not an inference's.
    if (results.length == 0) {
      throw new IllegalStateException("The method '" + method + "' returned nothing; see the device log");
    }
    return ns;
  }

  @Override
  public List<Tensor> outputs() {
    List<Tensor> outputs = new ArrayList<>();
    for (EValue result : results) {
      outputs.add(result.isTensor() ? read(result.toTensor(), outputs.size()) : readScalar(result));
    }
    return outputs;
  }

  @Override
  public void close() {
    freeResults();
    module.destroy();
  }

  private void freeResults() {
    for (EValue result : results) {
      if (result.isTensor()) {
        hybridTensors.free(result.toTensor());
      }
    }
    results = NO_RESULTS;
  }

  private static EValue scalar(Tensor input) throws Unsupported {
    switch (input.dtype) {
      case STRING:
        throw Unsupported.input(input, "ExecuTorch");
      case BOOL:
        return EValue.from(input.integer(0) != 0);
      default:
        return input.dtype.isFloat() ? EValue.from(input.number(0)) : EValue.from(input.integer(0));
    }
  }

  private static org.pytorch.executorch.Tensor tensor(Tensor input) throws Unsupported {
    ByteBuffer bytes = input.bytes();
    switch (input.dtype) {
      case FLOAT16:
        return org.pytorch.executorch.Tensor.fromBlob(bytes.asShortBuffer(), input.shape);
      case FLOAT32:
        return org.pytorch.executorch.Tensor.fromBlob(bytes.asFloatBuffer(), input.shape);
      case FLOAT64:
        return org.pytorch.executorch.Tensor.fromBlob(bytes.asDoubleBuffer(), input.shape);
      case INT32:
        return org.pytorch.executorch.Tensor.fromBlob(bytes.asIntBuffer(), input.shape);
      case INT64:
        return org.pytorch.executorch.Tensor.fromBlob(bytes.asLongBuffer(), input.shape);
      case INT8:
        return org.pytorch.executorch.Tensor.fromBlob(bytes, input.shape);
      case UINT8:
        return org.pytorch.executorch.Tensor.fromBlobUnsigned(bytes, input.shape);
      default:
        throw Unsupported.input(input, "ExecuTorch");
    }
  }

  private Tensor read(org.pytorch.executorch.Tensor output, int position) {
    DType dtype = dtype(output);
    if (dtype == null) {
      return Tensor.unreadable(null);
    }
    ByteBuffer values = memory.take(position, Tensor.sizeBytes(dtype, output.shape()));
    if (values.hasRemaining()) {
      hybridTensors.read(output, values);
    }
    return Tensor.view(null, dtype, output.shape(), values);
  }

  /** Null for a type that Java cannot read. */
  private static DType dtype(org.pytorch.executorch.Tensor output) {
    switch (output.dtype()) {
      case HALF:
        return DType.FLOAT16;
      case FLOAT:
        return DType.FLOAT32;
      case DOUBLE:
        return DType.FLOAT64;
      case INT32:
      case INT64:
      case INT8:
      case UINT8:
        return DType.named(output.dtype().name());
      default:
        return null;
    }
  }

  private static Tensor readScalar(EValue result) {
    if (result.isDouble()) {
      return Tensor.fromScalar(result.toDouble());
    }
    if (result.isInt()) {
      return Tensor.fromScalar(result.toInt());
    }
    if (result.isBool()) {
      return Tensor.fromScalar(result.toBool());
    }
    return result.isString() ? Tensor.fromScalar(result.toStr()) : Tensor.unreadable(null);
  }
}
