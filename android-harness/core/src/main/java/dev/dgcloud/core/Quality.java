package dev.dgcloud.core;

import dev.dgcloud.core.Records.Cell;
import dev.dgcloud.core.Records.Pairs;

/** How well a language model predicts its passage, and how far its predictions lie from a baseline's. Untimed. */
final class Quality {
  private static final String PERPLEXITY = "perplexity";

  private Quality() {}

  /** Adds the perplexity to a cell whose accuracy has been checked. */
  static void scorePassage(GeneratingLoader loader, Cell cell) throws Exception {
    Generation passage = loader.generation.passage;
    if (passage == null) {
      return;
    }
    double nats = 0;
    try (LogitSteps steps = LogitSteps.of(loader.withGeneration(passage), passage.scored)) {
      for (int token : passage.scored) {
        Tensor logits = steps.next();
        if (!Likelihood.holdsScores(logits) || token >= logits.count()) {
          return;
        }
        if (cell.accuracy.problem == null && logits.firstNan() >= 0) {
          cell.accuracy.passed = false;
          cell.accuracy.problem = "its logits hold NaN on natural text";
        }
        nats += new Likelihood(logits).surpriseNats(token);
      }
    }
    cell.metrics.put(PERPLEXITY, Math.exp(nats / passage.scored.length));
  }

  /** Adds both sides' perplexity and their divergence, over as much of the passage as both can take. */
  static void compareOnPassage(GeneratingLoader baseline, GeneratingLoader candidate, Pairs pairs) throws Exception {
    Generation theirs = baseline.generation.passage;
    Generation ours = candidate.generation.passage;
    int count = theirs == null || ours == null ? 0 : ours.scoredWith(theirs);
    if (count == 0) {
      return;
    }
    double baselineNats = 0;
    double candidateNats = 0;
    double divergenceNats = 0;
    try (LogitSteps before = LogitSteps.of(baseline.withGeneration(theirs), theirs.scored);
        LogitSteps after = LogitSteps.of(candidate.withGeneration(ours), ours.scored)) {
      for (int step = 0; step < count; step++) {
        int token = ours.scored[step];
        Tensor baselineLogits = before.next();
        Tensor candidateLogits = after.next();
        if (!Likelihood.canCompare(baselineLogits, candidateLogits) || token >= candidateLogits.count()) {
          return;
        }
        Likelihood wanted = new Likelihood(baselineLogits);
        Likelihood given = new Likelihood(candidateLogits);
        baselineNats += wanted.surpriseNats(token);
        candidateNats += given.surpriseNats(token);
        divergenceNats += given.divergenceNats(wanted);
      }
    }
    pairs.klDivergence = divergenceNats / count;
    Records.Slots both = new Records.Slots();
    both.baseline = new double[][] {{Math.exp(baselineNats / count)}};
    both.candidate = new double[][] {{Math.exp(candidateNats / count)}};
    pairs.metrics.put(PERPLEXITY, both);
  }
}
