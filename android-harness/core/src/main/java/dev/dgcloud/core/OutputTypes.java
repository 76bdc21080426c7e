package dev.dgcloud.core;

import dev.dgcloud.core.Records.OutputType;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Set;

/** Each output's type and shape at the first step, and whether any step made it infinite. */
final class OutputTypes {
  final Map<String, OutputType> byName = new LinkedHashMap<>();

  private final Set<String> withOtherValues = new HashSet<>();

  void add(Map<String, Tensor> outputs) {
    boolean isFirst = byName.isEmpty();
    for (Map.Entry<String, Tensor> entry : outputs.entrySet()) {
      Tensor output = entry.getValue();
      if (isFirst) {
        OutputType type = new OutputType();
        type.dtype = output.dtype;
        type.shape = output.shape;
        byName.put(entry.getKey(), type);
      }
      if (byName.containsKey(entry.getKey()) && output.dtype.isFloat()) {
        noteInfinities(entry.getKey(), output);
      }
    }
  }

  private void noteInfinities(String name, Tensor output) {
    int values = output.count();
    int infinities = 0;
    Numbers numbers = new Numbers(output);
    for (int i = 0; i < values; i++) {
      if (Double.isInfinite(numbers.at(i))) {
        infinities++;
      }
    }
    if (infinities < values) {
      withOtherValues.add(name);
    }
    OutputType type = byName.get(name);
    if (infinities > 0 || type.infinite != null) {
      type.infinite = withOtherValues.contains(name) ? "some" : "all";
    }
  }
}
