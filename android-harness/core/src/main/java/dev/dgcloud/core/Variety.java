package dev.dgcloud.core;

import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;

/** Whether a model's outputs depend on its inputs. */
final class Variety {
  private final Set<List<String>> inputs = new HashSet<>();
  private Outputs first;
  private boolean differed;

  void add(List<Plan.StoredTensor> given, Outputs outputs) {
    if (differed) {
      return;
    }
    List<String> hashes = new ArrayList<>();
    for (Plan.StoredTensor tensor : given) {
      hashes.add(tensor.blob.sha256);
    }
    inputs.add(hashes);
    if (first == null) {
      first = outputs;
    }
    differed = !outputs.sameValues(first);
  }

  boolean isProven() {
    return differed;
  }

  /** Null with only one input, or with an output that cannot be read and so may be the one that changes. */
  Boolean varies() {
    if (differed) {
      return Boolean.TRUE;
    }
    return inputs.size() < 2 || !first.allReadable() ? null : Boolean.FALSE;
  }
}
