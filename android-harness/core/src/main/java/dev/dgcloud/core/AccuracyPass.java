package dev.dgcloud.core;

import dev.dgcloud.core.Records.Accuracy;
import dev.dgcloud.core.Records.OutputError;
import java.io.IOException;
import java.util.BitSet;
import java.util.LinkedHashMap;
import java.util.Map;

/** Runs every step of every sequence once, on a fresh load, and checks every output. */
final class AccuracyPass {
  private final CaseRun run;
  private final Loader loader;
  private final Plan.Workload workload;
  private final OutputTypes outputTypes;
  private final Bundle bundle;
  private final Evaluator evaluator;
  private final Map<String, Comparison> comparisons = new LinkedHashMap<>();
  private int scoredSteps;

  /** It also fills in {@code outputTypes}. */
  AccuracyPass(CaseRun run, Loader loader, OutputTypes outputTypes) {
    this.outputTypes = outputTypes;
    this.run = run;
    this.loader = loader;
    this.workload = run.workload;
    this.bundle = run.execution.bundle;
    this.evaluator = workload.evaluator == null ? null : Evaluator.of(workload.evaluator);
  }

  Accuracy run() throws Exception {
    try (Answers answers = new Answers(run.execution, loader, workload)) {
      while (answers.hasNext()) {
        Outputs outputs = answers.next();
        outputTypes.add(outputs.readable());
        check(outputs, answers.step());
        if (evaluator != null && answers.endsSequence()) {
          evaluator.endSequence();
        }
      }
      Accuracy accuracy = verdict();
      accuracy.varies = answers.varies();
      return accuracy;
    }
  }

  /** After {@link #run}: whether there were expected values, and every output is that close to its own. */
  boolean agreesWithin(double share) {
    return comparisons.values().stream().anyMatch(comparison -> comparison.count() > 0)
        && comparisons.values().stream().allMatch(comparison -> comparison.isWithin(share));
  }

  private void check(Outputs outputs, Plan.Step step) throws IOException {
    for (int position = 0; position < outputs.size(); position++) {
      comparison(outputs.name(position)); // Lists them in the model's order.
    }
    BitSet compared = new BitSet();
    Tensor expectedScored = null;
    for (Plan.Expected expected : step.expected) {
      int position = outputs.find(expected.tensor.name, expected.position);
      Tensor actual = outputs.get(position);
      Tensor wanted = bundle.tensor(expected.tensor);
      comparison(actual == null ? wanted.name : outputs.name(position))
          .compare(actual, wanted, tolerance(expected, position));
      compared.set(position);
      if (isScored(position)) {
        expectedScored = wanted;
      }
    }
    for (int position = 0; position < outputs.size(); position++) {
      if (!compared.get(position)) {
        comparison(outputs.name(position)).checkForNan(outputs.get(position));
      }
    }
    if (evaluator != null && evaluator.scores(step)) {
      evaluator.add(outputs.get(workload.evaluator.output), expectedScored, step.label);
      scoredSteps++;
    }
  }

  private boolean isScored(int position) {
    return evaluator != null && position == workload.evaluator.output;
  }

  private Plan.Tolerance tolerance(Plan.Expected expected, int position) {
    if (isScored(position) && evaluator.replacesTolerance()) {
      return null;
    }
    Plan.Scenario scenario = run.planned.scenario;
    if (scenario.fp16Ignored && !expected.fp16Written) {
      return expected.tolerance;
    }
    return scenario.allowFp16 ? expected.fp16Tolerance : expected.tolerance;
  }

  private Comparison comparison(String name) {
    return comparisons.computeIfAbsent(name, Comparison::new);
  }

  private Accuracy verdict() {
    Accuracy accuracy = new Accuracy();
    accuracy.reference = workload.reference;
    accuracy.enforced = workload.accuracyEnforced;
    boolean measurable = comparisons.values().stream().noneMatch(Comparison::isBroken);
    for (Comparison comparison : comparisons.values()) {
      OutputError output = comparison.result();
      accuracy.outputs.add(output);
      if (measurable) {
        accuracy.maxAbsError = Timeline.larger(accuracy.maxAbsError, output.maxAbsError);
        accuracy.mse = Timeline.larger(accuracy.mse, output.mse);
      }
      if (accuracy.problem == null && !output.passed) {
        accuracy.problem = "Output '" + output.name + "': " + output.problem;
      }
    }
    if (evaluator != null) {
      accuracy.metrics.putAll(evaluator.metrics());
      if (accuracy.metrics.values().stream().allMatch(Double::isFinite)) {
        accuracy.samples = scoredSteps;
      }
      if (accuracy.problem == null) {
        accuracy.problem = evaluator.problem();
      }
    }
    accuracy.passed = accuracy.problem == null;
    accuracy.undecided = accuracy.passed ? undecided() : null;
    return accuracy;
  }

  /** Where most of the compared values prove little: the reason of the first such output. Else null. */
  private String undecided() {
    String firstReason = null;
    long values = 0;
    long undecidedValues = 0;
    for (Comparison comparison : comparisons.values()) {
      String reason = comparison.result().undecided;
      values += comparison.count();
      if (reason != null) {
        undecidedValues += comparison.count();
        firstReason = firstReason == null ? reason : firstReason;
      }
    }
    return 2 * undecidedValues > values ? firstReason : null;
  }
}
