package dev.dgcloud.device;

import dev.dgcloud.core.DType;
import dev.dgcloud.device.Ports.Port;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;

/** Reads a graph's inputs and outputs from a model's FlatBuffer. A table is known by its position in the file. */
final class TfliteFile {
  // Fields, numbered as in TFLite's schema.
  private static final int MODEL_SUBGRAPHS = 2;
  private static final int MODEL_SIGNATURES = 7;
  private static final int GRAPH_TENSORS = 0;
  private static final int GRAPH_INPUTS = 1;
  private static final int GRAPH_OUTPUTS = 2;
  private static final int TENSOR_SHAPE = 0;
  private static final int TENSOR_TYPE = 1;
  private static final int TENSOR_NAME = 3;
  private static final int SIGNATURE_INPUTS = 0;
  private static final int SIGNATURE_OUTPUTS = 1;
  private static final int SIGNATURE_KEY = 2;
  private static final int SIGNATURE_GRAPH = 4;
  private static final int ALIAS_NAME = 0;
  private static final int ALIAS_TENSOR = 1;

  private static final DType[] TYPES = {
    DType.FLOAT32, DType.FLOAT16, DType.INT32, DType.UINT8, DType.INT64, DType.STRING, DType.BOOL, DType.INT16, null,
    DType.INT8, DType.FLOAT64
  };
  private static final int NONE = 0;

  private final ByteBuffer file;

  TfliteFile(ByteBuffer file) {
    this.file = file.order(ByteOrder.LITTLE_ENDIAN);
  }

  /** Those of the signature `method`, or of the main graph if that is null. */
  Ports ports(String method) {
    int model = follow(0);
    int signature = signature(model, method);
    int graph = tables(model, MODEL_SUBGRAPHS)[signature == NONE ? 0 : number(signature, SIGNATURE_GRAPH)];
    boolean byName = method != null;
    return new Ports(
        signature == NONE ? "" : text(signature, SIGNATURE_KEY),
        ports(graph, GRAPH_INPUTS, tables(signature, SIGNATURE_INPUTS), byName),
        ports(graph, GRAPH_OUTPUTS, tables(signature, SIGNATURE_OUTPUTS), byName),
        byName);
  }

  private int signature(int model, String method) {
    for (int signature : tables(model, MODEL_SIGNATURES)) {
      if (method == null ? number(signature, SIGNATURE_GRAPH) == 0 : method.equals(text(signature, SIGNATURE_KEY))) {
        return signature;
      }
    }
    if (method != null) {
      throw new IllegalArgumentException("The model has no signature '" + method + "'");
    }
    return NONE;
  }

  private List<Port> ports(int graph, int ends, int[] aliases, boolean byName) {
    int[] tensors = tables(graph, GRAPH_TENSORS);
    List<Port> ports = new ArrayList<>();
    for (int index : numbers(graph, ends)) {
      int tensor = tensors[index];
      String name = text(tensor, TENSOR_NAME);
      String key = name;
      for (int alias : aliases) {
        if (number(alias, ALIAS_TENSOR) == index) {
          key = text(alias, ALIAS_NAME);
        }
      }
      long[] shape = Arrays.stream(numbers(tensor, TENSOR_SHAPE)).asLongStream().toArray();
      ports.add(new Port(byName ? key : name, key, dtype(tensor), shape));
    }
    if (byName) {
      ports.sort(Comparator.comparing(port -> port.name));
    }
    return ports;
  }

  private DType dtype(int tensor) {
    int at = field(tensor, TENSOR_TYPE);
    int code = at == NONE ? 0 : file.get(at);
    return code < TYPES.length ? TYPES[code] : null;
  }

  private int follow(int at) {
    return at + file.getInt(at);
  }

  /** Where a field lies, or NONE where it has its default. */
  private int field(int table, int field) {
    if (table == NONE) {
      return NONE;
    }
    int layout = table - file.getInt(table);
    int slot = 4 + 2 * field;
    int offset = slot < file.getShort(layout) ? file.getShort(layout + slot) : 0;
    return offset == 0 ? NONE : table + offset;
  }

  private int number(int table, int field) {
    int at = field(table, field);
    return at == NONE ? 0 : file.getInt(at);
  }

  /** The position of each four-byte item of a vector. */
  private int[] items(int table, int field) {
    int at = field(table, field);
    int[] positions = new int[at == NONE ? 0 : file.getInt(follow(at))];
    Arrays.setAll(positions, index -> follow(at) + 4 + 4 * index);
    return positions;
  }

  private int[] numbers(int table, int field) {
    return Arrays.stream(items(table, field)).map(file::getInt).toArray();
  }

  private int[] tables(int table, int field) {
    return Arrays.stream(items(table, field)).map(this::follow).toArray();
  }

  private String text(int table, int field) {
    int at = field(table, field);
    byte[] bytes = new byte[at == NONE ? 0 : file.getInt(follow(at))];
    for (int index = 0; index < bytes.length; index++) {
      bytes[index] = file.get(follow(at) + 4 + index);
    }
    return new String(bytes, StandardCharsets.UTF_8);
  }
}
