package dev.dgcloud.core;

import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.function.IntToDoubleFunction;

/** The values of a decoder's inputs at one call. dgcloud/schema/ports.py makes the same. */
final class PortValues {
  private static final long NEW = -1;
  private static final long ALL = -2;
  private static final double MASKED = -1e30;

  private PortValues() {}

  /** {@code depth} tokens came before. The map holds the ports that have a source, by their names. */
  static List<Tensor> of(
      Generation.Graph graph, int[] tokens, int depth, Map<String, Tensor> fromEncoder, ReusedMemory memory) {
    int[] given = graph.padded ? Arrays.copyOf(tokens, graph.width) : tokens;
    List<Tensor> values = new ArrayList<>();
    for (Generation.Port port : graph.ports) {
      values.add(port.source == null ? filled(port, given, depth, memory) : fromEncoder.get(port.name));
    }
    return values;
  }

  private static Tensor filled(Generation.Port port, int[] tokens, int depth, ReusedMemory memory) {
    long[] shape = port.shape.clone();
    for (int axis = 0; axis < shape.length; axis++) {
      if (shape[axis] == NEW) {
        shape[axis] = tokens.length;
      } else if (shape[axis] == ALL) {
        shape[axis] = depth + tokens.length;
      }
    }
    Tensor tensor = memory.tensor(port.name, port.dtype, shape);
    IntToDoubleFunction value = valueAt(port, tokens, depth);
    ByteBuffer bytes = tensor.bytes();
    for (int index = 0, count = tensor.count(); index < count; index++) {
      put(bytes, port.dtype, value.applyAsDouble(index));
    }
    return tensor;
  }

  private static IntToDoubleFunction valueAt(Generation.Port port, int[] tokens, int depth) {
    switch (port.role) {
      case "tokens":
        return index -> tokens[index];
      case "positions":
        return index -> depth + index;
      case "causal_mask":
        int context = (int) port.shape[port.shape.length - 1];
        double seen = port.dtype == DType.BOOL ? 1 : 0;
        double unseen = port.dtype == DType.BOOL ? 0 : MASKED;
        return index -> index % context <= depth + index / context ? seen : unseen;
      case "has_past":
        return index -> depth > 0 ? 1 : 0;
      default:
        return index -> index < depth + tokens.length ? 1 : 0;
    }
  }

  private static void put(ByteBuffer bytes, DType dtype, double value) {
    switch (dtype) {
      case INT64:
        bytes.putLong((long) value);
        break;
      case INT32:
        bytes.putInt((int) value);
        break;
      case FLOAT32:
        bytes.putFloat((float) value);
        break;
      default:
        bytes.put((byte) value);
    }
  }
}
