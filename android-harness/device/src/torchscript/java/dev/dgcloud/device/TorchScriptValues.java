package dev.dgcloud.device;

import dev.dgcloud.core.DType;
import dev.dgcloud.core.Tensor;
import dev.dgcloud.core.Unsupported;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.Collection;
import java.util.TreeMap;
import java.util.function.Consumer;
import org.pytorch.IValue;

/** Tensors to and from PyTorch Mobile's values. */
final class TorchScriptValues {
  private TorchScriptValues() {}

  static IValue argument(Tensor input) throws Unsupported {
    if (input.dtype == DType.STRING) {
      return IValue.from(input.strings()[0]);
    }
    if (!input.scalar) {
      return IValue.from(tensor(input));
    }
    if (input.dtype == DType.BOOL) {
      return IValue.from(input.integer(0) != 0);
    }
    return input.dtype.isFloat() ? IValue.from(input.number(0)) : IValue.from(input.integer(0));
  }

  /** Flattens tuples and lists in their order, and dictionaries in the order of their keys. */
  static void forEachLeaf(IValue value, Consumer<IValue> action) {
    if (value.isTensorList()) {
      Arrays.stream(value.toTensorList()).map(IValue::from).forEach(action);
    } else if (value.isLongList()) {
      Arrays.stream(value.toLongList()).mapToObj(IValue::from).forEach(action);
    } else if (value.isDoubleList()) {
      Arrays.stream(value.toDoubleList()).mapToObj(IValue::from).forEach(action);
    } else if (value.isBoolList()) {
      for (boolean item : value.toBoolList()) {
        action.accept(IValue.from(item));
      }
    } else if (value.isTuple() || value.isList()) {
      forEachLeaf(Arrays.asList(value.isTuple() ? value.toTuple() : value.toList()), action);
    } else if (value.isDictStringKey()) {
      forEachLeaf(new TreeMap<>(value.toDictStringKey()).values(), action);
    } else if (value.isDictLongKey()) {
      forEachLeaf(new TreeMap<>(value.toDictLongKey()).values(), action);
    } else {
      action.accept(value);
    }
  }

  static Tensor scalar(IValue leaf) {
    if (leaf.isDouble()) {
      return Tensor.fromScalar(leaf.toDouble());
    }
    if (leaf.isLong()) {
      return Tensor.fromScalar(leaf.toLong());
    }
    if (leaf.isBool()) {
      return Tensor.fromScalar(leaf.toBool());
    }
    return leaf.isString() ? Tensor.fromScalar(leaf.toStr()) : Tensor.unreadable(null);
  }

  /** Models optimised for mobile return channels-last memory under an NCHW shape. */
  static void putChannelsFirst(ByteBuffer values, long[] shape, int valueBytes, ByteBuffer ordered) {
    int count = values.remaining() / valueBytes;
    int channels = (int) shape[1];
    int pixels = count == 0 ? 0 : count / channels / (int) shape[0];
    for (int from = 0; from < count; from++) {
      int image = from / (pixels * channels);
      int pixel = from / channels % pixels;
      int to = (image * channels + from % channels) * pixels + pixel;
      if (valueBytes == Long.BYTES) {
        ordered.putLong(to * Long.BYTES, values.getLong(from * Long.BYTES));
      } else if (valueBytes == Integer.BYTES) {
        ordered.putInt(to * Integer.BYTES, values.getInt(from * Integer.BYTES));
      } else {
        ordered.put(to, values.get(from));
      }
    }
  }

  private static void forEachLeaf(Collection<IValue> values, Consumer<IValue> action) {
    for (IValue value : values) {
      forEachLeaf(value, action);
    }
  }

  private static org.pytorch.Tensor tensor(Tensor input) throws Unsupported {
    ByteBuffer bytes = input.bytes();
    switch (input.dtype) {
      case FLOAT32:
        return org.pytorch.Tensor.fromBlob(bytes.asFloatBuffer(), input.shape);
      case FLOAT64:
        return org.pytorch.Tensor.fromBlob(bytes.asDoubleBuffer(), input.shape);
      case INT32:
        return org.pytorch.Tensor.fromBlob(bytes.asIntBuffer(), input.shape);
      case INT64:
        return org.pytorch.Tensor.fromBlob(bytes.asLongBuffer(), input.shape);
      case INT8:
        return org.pytorch.Tensor.fromBlob(bytes, input.shape);
      case UINT8:
        return org.pytorch.Tensor.fromBlobUnsigned(bytes, input.shape);
      default:
        throw Unsupported.input(input, "PyTorch Mobile");
    }
  }
}
