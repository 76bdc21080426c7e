package dev.dgcloud.core;

import dev.dgcloud.core.Records.Pairs;

/** What a pair's two models give for the same samples. With no such samples, the baseline is only observed. */
final class PairedOutputs {
  private final CaseRun run;
  private final OpenSide baseline;
  private final OpenSide candidate;
  private final Pairs pairs;

  PairedOutputs(CaseRun run, OpenSide baseline, OpenSide candidate, Pairs pairs) {
    this.run = run;
    this.baseline = baseline;
    this.candidate = candidate;
    this.pairs = pairs;
  }

  /** Fills in all that the pairs say of outputs. */
  void compare() throws Exception {
    boolean generates = baseline.loader instanceof GeneratingLoader;
    if (generates && baseline.side.workload.generation.text != null) {
      Loader same = baseline.side.sharedWorkload == null ? null : candidate.loader;
      TextChecks.compare((GeneratingLoader) baseline.loader, (GeneratingLoader) same, pairs);
    } else if (baseline.side.sharedWorkload == null) {
      pairs.baselineOutputs = PairedRun.namingBaseline(generates ? this::observeLogits : this::observeAnswers).byName;
    } else if (generates) {
      GenerationChecks.compare((GeneratingLoader) baseline.loader, (GeneratingLoader) candidate.loader, pairs);
    } else {
      compareAnswers();
    }
    if (generates) {
      Quality.compareOnPassage((GeneratingLoader) baseline.loader, (GeneratingLoader) candidate.loader, pairs);
    }
  }

  private OutputTypes observeLogits() throws Exception {
    OutputTypes types = new OutputTypes();
    try (TokenLoop generator = ((GeneratingLoader) baseline.loader).tokenLoop()) {
      generator.start();
      types.add(GenerationChecks.named(generator.lastLogits()));
    }
    return types;
  }

  private OutputTypes observeAnswers() throws Exception {
    OutputTypes types = new OutputTypes();
    try (Answers answers = new Answers(run.execution, baseline.loader, baseline.side.workload)) {
      types.add(answers.next().readable());
      pairs.baselineVaries = answers.varies();
    }
    return types;
  }

  private void compareAnswers() throws Exception {
    Plan.Baseline planned = run.planned.baseline;
    OutputTypes types = new OutputTypes();
    Agreements agreements = new Agreements(run.workload.stepCount());
    Plan.EvaluatorSettings evaluator = run.workload.evaluator;
    Double threshold = evaluator == null ? null : evaluator.threshold;
    TopK scoresBefore = TopK.withThreshold(threshold);
    TopK scoresAfter = TopK.withThreshold(threshold);
    try (Answers before = new Answers(run.execution, baseline.loader, baseline.side.sharedWorkload);
        Answers after = new Answers(run.execution, candidate.loader, run.workload)) {
      while (before.hasNext()) {
        Outputs wanted = PairedRun.namingBaseline(before::next);
        Outputs given = after.next().asRealValues(planned.candidateScales);
        types.add(wanted.readable());
        wanted = wanted.asRealValues(planned.baselineScales);
        agreements.add(given.readable(), wanted.readable());
        if (evaluator != null) {
          scoresBefore.add(baselineScores(wanted, given, evaluator.output), null, after.step().label);
          scoresAfter.add(given.get(evaluator.output), null, after.step().label);
        }
        pairs.comparedSteps++;
      }
      pairs.baselineVaries = PairedRun.namingBaseline(before::varies);
    }
    pairs.baselineOutputs = types.byName;
    pairs.outputDifference = agreements.results();
    pairs.baselineTop1 = scoresBefore.metrics().get("top_1"); // NaN without labels, which is written as null.
    pairs.disputedSamples = scoresBefore.disputedWith(scoresAfter);
  }

  /** The baseline's output for the candidate's scored one. Null with another number of classes. */
  private static Tensor baselineScores(Outputs baseline, Outputs candidate, int position) {
    Tensor given = candidate.get(position);
    if (given == null || !given.isNumeric()) {
      return null;
    }
    String name = candidate.name(position);
    Tensor wanted = baseline.get(name.isEmpty() ? position : baseline.find(name, position));
    return Evaluator.usable(wanted) && Math.max(2, wanted.count()) == Math.max(2, given.count()) ? wanted : null;
  }
}
