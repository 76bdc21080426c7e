package dev.dgcloud.core;

import java.util.LinkedHashMap;
import java.util.Locale;
import java.util.Map;

/** A task metric over one output of every step. NaN stands for a figure that cannot be worked out. */
abstract class Evaluator {
  static Evaluator of(Plan.EvaluatorSettings settings) {
    switch (settings.kind) {
      case "top_k":
        return new TopK(settings);
      case "mel_cep_log_f0":
        return new MelCepLogF0(settings.outputMean, settings.outputStd);
      case "phone_error_rate":
        return new PhoneErrorRate();
      default:
        throw new IllegalArgumentException("There is no evaluator called " + settings.kind);
    }
  }

  /** Any argument may be null. */
  abstract void add(Tensor actual, Tensor expected, Integer label);

  boolean scores(Plan.Step step) {
    return true;
  }

  void endSequence() {}

  /** Its limits stand in for the scored output's tolerance. */
  abstract boolean replacesTolerance();

  abstract void report(Map<String, Double> metrics);

  /** The limit that a whole set of figures breaks, or null. */
  abstract String brokenLimit(Map<String, Double> metrics);

  /** Ends the sentence that a figure cannot be worked out. */
  String obstacle() {
    return " from the scored output";
  }

  final Map<String, Double> metrics() {
    Map<String, Double> metrics = new LinkedHashMap<>();
    report(metrics);
    return metrics;
  }

  final String problem() {
    Map<String, Double> metrics = metrics();
    for (Map.Entry<String, Double> metric : metrics.entrySet()) {
      if (!Double.isFinite(metric.getValue())) {
        return metric.getKey() + " cannot be worked out" + obstacle();
      }
    }
    return brokenLimit(metrics);
  }

  static String over(Map<String, Double> metrics, String name, double limit) {
    double value = metrics.get(name);
    return value > limit ? String.format(Locale.ROOT, "%s is %.4g, over the limit of %s", name, value, limit) : null;
  }

  static boolean comparable(Tensor actual, Tensor expected) {
    return usable(actual) && usable(expected) && actual.count() == expected.count();
  }

  static boolean usable(Tensor tensor) {
    return tensor != null && tensor.isNumeric() && tensor.count() > 0 && tensor.firstNan() < 0;
  }
}
