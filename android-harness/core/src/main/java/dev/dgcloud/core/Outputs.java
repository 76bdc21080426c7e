package dev.dgcloud.core;

import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** The outputs of one inference, found by name or by position. They are good until their session is next used. */
final class Outputs {
  private final List<Tensor> tensors;

  Outputs(List<Tensor> tensors) {
    this.tensors = tensors;
  }

  static Outputs of(Session session, List<Tensor> inputs) throws Exception {
    session.bind(inputs);
    session.infer();
    return new Outputs(session.outputs());
  }

  int size() {
    return tensors.size();
  }

  /** Null where there is no such output. */
  Tensor get(int position) {
    return position >= 0 && position < size() ? tensors.get(position) : null;
  }

  String name(int position) {
    String name = tensors.get(position).name;
    return name == null ? "output_" + position : name;
  }

  /** With each quantised output as what it stands for. */
  Outputs asRealValues(Map<String, Plan.Quantisation> scales) {
    List<Tensor> real = new ArrayList<>(tensors);
    for (int position = 0; position < size(); position++) {
      Tensor raw = get(position);
      Plan.Quantisation quantisation = scales.get(name(position));
      if (quantisation != null && raw.isNumeric()) {
        real.set(position, new RealValues(raw, quantisation));
      }
    }
    return new Outputs(real);
  }

  /** Those that can be read, by name. A TFLite graph's need have no names, so a repeated one is replaced. */
  Map<String, Tensor> readable() {
    Map<String, Tensor> byName = new LinkedHashMap<>();
    for (int position = 0; position < size(); position++) {
      if (get(position).dtype != null) {
        byName.put(byName.containsKey(name(position)) ? "output_" + position : name(position), get(position));
      }
    }
    return byName;
  }

  boolean allReadable() {
    return size() > 0 && tensors.stream().allMatch(tensor -> tensor.dtype != null);
  }

  long digest() {
    return ValueDigest.of(tensors);
  }

  /** The position of the output with this name, or else the one given. */
  int find(String name, int otherwise) {
    for (int position = 0; position < size(); position++) {
      if (name(position).equals(name)) {
        return position;
      }
    }
    return otherwise;
  }
}
