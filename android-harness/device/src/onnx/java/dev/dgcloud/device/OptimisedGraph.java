package dev.dgcloud.device;

import java.io.File;
import java.io.IOException;
import java.nio.Buffer;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;

/** Reads the nodes of an ONNX file that ONNX Runtime has just written. They are in the order in which it runs them. */
final class OptimisedGraph {
  // Fields, numbered as in onnx.proto.
  private static final int MODEL_GRAPH = 7;
  private static final int GRAPH_NODE = 1;
  private static final int NODE_INPUT = 1;
  private static final int NODE_OUTPUT = 2;
  private static final int NODE_NAME = 3;
  private static final int NODE_TYPE = 4;

  // Protobuf's wire types.
  private static final int VARINT = 0;
  private static final int FIXED_64 = 1;
  private static final int DELIMITED = 2;

  static final class Node {
    final String name;
    final String type;
    final String firstInput;
    final String firstOutput;

    private Node(ByteBuffer message) {
      name = text(message, NODE_NAME);
      type = text(message, NODE_TYPE);
      firstInput = text(message, NODE_INPUT);
      firstOutput = text(message, NODE_OUTPUT);
    }

    /** A trace calls a node without a name by its type and a number. */
    boolean isCalled(String traced) {
      return name.isEmpty() ? traced.startsWith(type + "_") : traced.equals(name);
    }
  }

  private OptimisedGraph() {}

  /** None if there is no such file. */
  static List<Node> nodes(File file) throws IOException {
    List<Node> nodes = new ArrayList<>();
    if (file != null && file.isFile()) {
      for (ByteBuffer graph : values(ModelBytes.map(file), MODEL_GRAPH)) {
        values(graph, GRAPH_NODE).forEach(message -> nodes.add(new Node(message)));
      }
    }
    return nodes;
  }

  private static String text(ByteBuffer message, int field) {
    List<ByteBuffer> values = values(message, field);
    return values.isEmpty() ? "" : StandardCharsets.UTF_8.decode(values.get(0)).toString();
  }

  /** Every value of a field that holds strings or messages. */
  private static List<ByteBuffer> values(ByteBuffer message, int field) {
    List<ByteBuffer> values = new ArrayList<>();
    ByteBuffer reader = message.duplicate();
    while (reader.hasRemaining()) {
      long tag = varint(reader);
      int wireType = (int) (tag & 7);
      if (wireType == VARINT) {
        varint(reader);
        continue;
      }
      int fixedBytes = wireType == FIXED_64 ? Long.BYTES : Integer.BYTES;
      int sizeBytes = wireType == DELIMITED ? (int) varint(reader) : fixedBytes;
      if (tag >> 3 == field) {
        ByteBuffer value = reader.slice();
        ((Buffer) value).limit(sizeBytes); // Older Androids lack ByteBuffer's own overrides.
        values.add(value);
      }
      ((Buffer) reader).position(reader.position() + sizeBytes);
    }
    return values;
  }

  private static long varint(ByteBuffer reader) {
    long value = 0;
    for (int shift = 0; ; shift += 7) {
      byte next = reader.get();
      value |= (long) (next & 0x7F) << shift;
      if (next >= 0) {
        return value;
      }
    }
  }
}
