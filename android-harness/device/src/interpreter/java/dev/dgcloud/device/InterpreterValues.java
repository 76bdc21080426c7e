package dev.dgcloud.device;

import dev.dgcloud.core.DType;
import dev.dgcloud.core.Tensor;
import dev.dgcloud.core.Unsupported;
import java.lang.reflect.Array;
import java.lang.reflect.Method;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.function.IntFunction;
import org.tensorflow.lite.DataType;

/** Tensors to and from the values of TFLite's Interpreter. */
final class InterpreterValues {
  private InterpreterValues() {}

  static void requireType(Tensor input) throws Unsupported {
    if (Arrays.stream(DataType.values()).noneMatch(type -> DType.named(type.name()) == input.dtype)) {
      throw Unsupported.input(input, "TFLite's Interpreter");
    }
  }

  static int[] shape(Tensor tensor) {
    return Arrays.stream(tensor.shape).mapToInt(Math::toIntExact).toArray();
  }

  /** The only form in which the Interpreter takes strings, or a new shape for a signature's own graph. */
  static Object nestedArrays(Tensor tensor) throws Unsupported {
    switch (tensor.dtype) {
      case STRING:
        String[] strings = tensor.strings();
        if (strings.length == 0 || strings[0].isEmpty()) {
          throw new Unsupported(
              "The input '" + tensor.name + "' begins with an empty string, which TFLite does not take from Java");
        }
        // As bytes, because the Interpreter appends a NUL to each String.
        return nest(tensor, byte[].class, i -> strings[i].getBytes(StandardCharsets.UTF_8));
      case FLOAT32:
        return nest(tensor, float.class, i -> (float) tensor.number(i));
      case INT64:
        return nest(tensor, long.class, tensor::integer);
      case INT32:
        return nest(tensor, int.class, i -> (int) tensor.integer(i));
      case INT16:
        return nest(tensor, short.class, i -> (short) tensor.integer(i));
      case BOOL:
        return nest(tensor, boolean.class, i -> tensor.integer(i) != 0);
      default:
        return nest(tensor, byte.class, i -> (byte) tensor.integer(i));
    }
  }

  static Tensor read(String name, org.tensorflow.lite.Tensor output) throws Exception {
    // The Java object keeps a copy of its shape, which an inference with a dynamic output leaves stale.
    Method refresh = Reflection.find(output.getClass(), "refreshShape");
    if (refresh != null) {
      Reflection.call(refresh, output);
    }
    DType dtype = Graph.dtype(output);
    long[] shape = Graph.shape(output);
    if (output.numBytes() == 0) {
      return Tensor.allocate(name, dtype, shape, 0);
    }
    ByteBuffer data = output.asReadOnlyBuffer();
    return dtype == DType.STRING
        ? Tensor.fromArray(name, dtype, shape, strings(data))
        : Tensor.view(name, dtype, shape, data);
  }

  /** TFLite's layout: the count, the offset of each string and of the end, and then the text. */
  private static String[] strings(ByteBuffer data) {
    byte[] bytes = new byte[data.remaining()];
    data.duplicate().get(bytes);
    String[] strings = new String[data.getInt(0)];
    for (int i = 0; i < strings.length; i++) {
      int start = data.getInt(Integer.BYTES * (i + 1));
      int end = data.getInt(Integer.BYTES * (i + 2));
      strings[i] = new String(bytes, start, end - start, StandardCharsets.UTF_8);
    }
    return strings;
  }

  private static Object nest(Tensor tensor, Class<?> element, IntFunction<Object> values) {
    if (tensor.shape.length == 0) {
      return values.apply(0);
    }
    Object nested = Array.newInstance(element, shape(tensor));
    fill(nested, tensor.shape.length, values, 0);
    return nested;
  }

  /** Returns the index of the next value. */
  private static int fill(Object array, int rank, IntFunction<Object> values, int start) {
    int next = start;
    for (int i = 0; i < Array.getLength(array); i++) {
      if (rank == 1) {
        Array.set(array, i, values.apply(next++));
      } else {
        next = fill(Array.get(array, i), rank - 1, values, next);
      }
    }
    return next;
  }
}
