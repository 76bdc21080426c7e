package dev.dgcloud.core;

import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;

/** The share of labelled steps whose label is among the k highest scores, for k from 1 to 5. */
final class TopK extends Evaluator {
  private static final double ALLOWED_DROP = 0.01;
  private static final double ROUNDING = 1e-12;
  private static final double PROBABILITY_SLACK = 0.01;
  private static final double CLEARLY_A_LOGIT = -0.5;
  private static final int LARGEST_K = 5;

  private final Plan.EvaluatorSettings settings;
  private final List<Integer> labels = new ArrayList<>();
  private final List<Integer> ranks = new ArrayList<>();
  /** By sample, where the output is one score. Only all of them show whether they are logits. */
  private final Map<Integer, Double> singleScores = new HashMap<>();

  private String obstacle;

  TopK(Plan.EvaluatorSettings settings) {
    this.settings = settings;
  }

  /** For scores that are real values already, and are held to no limit. */
  static TopK withThreshold(Double threshold) {
    Plan.EvaluatorSettings settings = new Plan.EvaluatorSettings();
    settings.threshold = threshold;
    return new TopK(settings);
  }

  @Override
  void add(Tensor scores, Tensor expected, Integer label) {
    if (label == null) {
      return;
    }
    int classes = usable(scores) ? Math.max(2, scores.count()) : 0;
    if (label < 0 || label >= classes) {
      obstacle = super.obstacle();
    } else if (settings.classes != null && settings.classes != classes) {
      obstacle = ": the output has " + classes + " classes, but " + settings.classes + " are named";
    } else if (scores.count() == 1) {
      singleScores.put(ranks.size(), asReal(scores.number(0)));
      labels.add(label);
      ranks.add(0);
    } else {
      labels.add(label);
      ranks.add(rank(scores, label));
    }
  }

  @Override
  boolean scores(Plan.Step step) {
    return step.label != null;
  }

  /** How many samples only one of the two classed rightly. Null unless both scored them all. */
  Integer disputedWith(TopK other) {
    List<Integer> ours = settledRanks();
    List<Integer> theirs = other.settledRanks();
    if (ours.isEmpty() || theirs.isEmpty()) {
      return null;
    }
    int disputed = 0;
    for (int sample = 0; sample < ours.size(); sample++) {
      if ((ours.get(sample) == 0) != (theirs.get(sample) == 0)) {
        disputed++;
      }
    }
    return disputed;
  }

  @Override
  boolean replacesTolerance() {
    return false;
  }

  @Override
  void report(Map<String, Double> metrics) {
    List<Integer> settled = settledRanks();
    int hits = 0;
    for (int k = 1; k <= LARGEST_K; k++) {
      hits += Collections.frequency(settled, k - 1);
      metrics.put("top_" + k, (double) hits / settled.size());
    }
  }

  @Override
  String obstacle() {
    if (obstacle == null && !singleScores.isEmpty()) {
      return ": the scores are neither probabilities nor clearly logits, so set the evaluator's `threshold`";
    }
    return obstacle == null ? super.obstacle() : obstacle;
  }

  @Override
  String brokenLimit(Map<String, Double> metrics) {
    double top1 = metrics.get("top_1");
    Double expectedTop1 = settings.expectedTop1;
    if (expectedTop1 == null || expectedTop1 - top1 <= ALLOWED_DROP + ROUNDING) {
      return null;
    }
    return String.format(
        Locale.ROOT, "top_1 is %.4f, more than %s below the expected %s", top1, ALLOWED_DROP, expectedTop1);
  }

  /** Each label's place among its sample's scores, from 0. Empty where they cannot be told. */
  private List<Integer> settledRanks() {
    double threshold = singleScores.isEmpty() ? 0 : singleThreshold();
    if (obstacle != null || Double.isNaN(threshold)) {
      return Collections.emptyList();
    }
    List<Integer> settled = new ArrayList<>(ranks);
    for (Map.Entry<Integer, Double> score : singleScores.entrySet()) {
      int answer = score.getValue() > threshold ? 1 : 0;
      settled.set(score.getKey(), answer == labels.get(score.getKey()) ? 0 : 1);
    }
    return settled;
  }

  private double singleThreshold() {
    if (settings.threshold != null) {
      return settings.threshold;
    }
    double lowest = Collections.min(singleScores.values());
    if (lowest >= -PROBABILITY_SLACK && Collections.max(singleScores.values()) <= 1 + PROBABILITY_SLACK) {
      return 0.5;
    }
    return lowest <= CLEARLY_A_LOGIT ? 0 : Double.NaN;
  }

  private double asReal(double score) {
    Plan.Quantisation quantisation = settings.quantisation;
    return quantisation == null ? score : (score - quantisation.zeroPoint) * quantisation.scale;
  }

  private static int rank(Tensor scores, int label) {
    double own = scores.number(label);
    int classes = scores.count();
    int rank = 0;
    for (int other = 0; other < classes; other++) {
      double score = scores.number(other);
      if (score > own || (score == own && other < label)) {
        rank++;
      }
    }
    return rank;
  }
}
