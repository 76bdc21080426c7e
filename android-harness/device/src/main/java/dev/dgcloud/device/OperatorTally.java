package dev.dgcloud.device;

import dev.dgcloud.core.Records.Operator;
import dev.dgcloud.core.Records.Place;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** Gathers each operator's time in each inference, as dgcloud/host/engines/tally.py does. */
final class OperatorTally {
  /** With the next, this keeps a record far below the size that dgcloud reads. */
  private static final int MOST_OPERATORS = 4000;

  private static final int LONGEST_NAME = 256;

  private final Map<String, Entry> entries = new LinkedHashMap<>();
  private int inferences;

  private static final class Entry {
    final Operator operator;
    long[] timesNs = new long[0];

    Entry(Operator operator) {
      this.operator = operator;
    }

    void add(int inference, long timeNs) {
      if (inference >= timesNs.length) {
        timesNs = Arrays.copyOf(timesNs, 2 * inference + 1);
      }
      timesNs[inference] += timeNs;
      operator.totalNs += timeNs;
    }
  }

  static Operator operator(String name, String opType, String provider) {
    Operator operator = new Operator();
    operator.name = shortened(name);
    operator.opType = opType;
    operator.provider = provider;
    operator.place = new Place();
    return operator;
  }

  static String shortened(String name) {
    if (name == null || name.codePointCount(0, name.length()) <= LONGEST_NAME) {
      return name;
    }
    return name.substring(0, name.offsetByCodePoints(0, LONGEST_NAME));
  }

  /** One call in the current inference. Calls with the same key are of the operator that came with the first. */
  void add(String key, Operator operator, long timeNs) {
    Entry entry = entries.get(key);
    if (entry == null) {
      operator.place.position = entries.size();
      entry = new Entry(operator);
      entries.put(key, entry);
    }
    entry.operator.count++;
    entry.add(inferences, timeNs);
  }

  void endInference() {
    inferences++;
  }

  /** The slowest first. Those past the limit are summed by type. */
  List<Operator> operators() {
    List<Entry> sorted = new ArrayList<>(entries.values());
    sorted.sort((first, second) -> Long.compare(second.operator.totalNs, first.operator.totalNs));
    int listed = Math.min(MOST_OPERATORS, sorted.size());
    List<Entry> kept = new ArrayList<>(sorted.subList(0, listed));
    kept.addAll(summedByType(sorted.subList(listed, sorted.size())));
    List<Operator> operators = new ArrayList<>();
    for (Entry entry : kept) {
      long[] timesNs = Arrays.copyOf(entry.timesNs, Math.max(1, inferences));
      Arrays.sort(timesNs);
      entry.operator.minNs = timesNs[0];
      entry.operator.medianNs = (timesNs[(timesNs.length - 1) / 2] + timesNs[timesNs.length / 2]) / 2;
      operators.add(entry.operator);
    }
    return operators;
  }

  private static List<Entry> summedByType(List<Entry> rest) {
    Map<String, Entry> sums = new LinkedHashMap<>();
    for (Entry entry : rest) {
      String type = entry.operator.opType;
      String provider = entry.operator.provider;
      Entry sum =
          sums.computeIfAbsent(type + " " + provider, key -> new Entry(operator("other " + type, type, provider)));
      sum.operator.place = null;
      sum.operator.count += entry.operator.count;
      for (int inference = 0; inference < entry.timesNs.length; inference++) {
        sum.add(inference, entry.timesNs[inference]);
      }
    }
    return new ArrayList<>(sums.values());
  }
}
