package dev.dgcloud.core;

import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Queue;

/**
 * Compares each of the baseline's outputs with the one of the candidate's that stands for it. As in
 * dgcloud/schema/naming.py, that is the one of the same name, and then the rest in order.
 */
final class Agreements {
  private final int steps;
  private final Map<String, Agreement> byName = new LinkedHashMap<>();

  Agreements(int steps) {
    this.steps = steps;
  }

  void add(Map<String, Tensor> candidate, Map<String, Tensor> baseline) {
    Queue<String> renamed = new ArrayDeque<>(candidate.keySet());
    renamed.removeAll(baseline.keySet());
    for (String name : baseline.keySet()) {
      if (!byName.containsKey(name)) {
        byName.put(name, new Agreement(name, CentredSums.valuesToFollow(baseline.size(), steps)));
      }
      String matched = candidate.containsKey(name) ? name : renamed.poll();
      byName.get(name).add(matched == null ? null : candidate.get(matched), baseline.get(name));
    }
  }

  List<Records.OutputError> results() {
    List<Records.OutputError> results = new ArrayList<>();
    for (Agreement agreement : byName.values()) {
      results.add(agreement.result());
    }
    return results;
  }
}
