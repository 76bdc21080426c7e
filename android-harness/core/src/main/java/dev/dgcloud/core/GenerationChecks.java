package dev.dgcloud.core;

import dev.dgcloud.core.Records.Accuracy;
import dev.dgcloud.core.Records.Pairs;
import java.util.Arrays;
import java.util.Collections;
import java.util.Map;

/** What a model generates: alone, against the host's choices, and against a baseline's logits. */
final class GenerationChecks {
  static final String LOGITS = "logits";

  private static final double LEAST_AGREEMENT = 0.5;

  private GenerationChecks() {}

  static Map<String, Tensor> named(Tensor logits) {
    return Collections.singletonMap(LOGITS, logits);
  }

  /** Also fills in the tokens that the model chooses by itself, and the type of its logits. */
  static Accuracy check(GeneratingLoader loader, Plan.Workload workload, int[] tokenIds, OutputTypes types)
      throws Exception {
    Accuracy accuracy = new Accuracy();
    accuracy.reference = workload.reference;
    accuracy.enforced = workload.accuracyEnforced;
    accuracy.varies = false;
    try (TokenLoop generator = loader.tokenLoop()) {
      generator.start();
      long firstDigest = ValueDigest.of(generator.lastLogits());
      for (int step = 0; step < tokenIds.length; step++) {
        if (step > 0) {
          generator.advance(tokenIds[step - 1]);
        }
        Tensor logits = generator.lastLogits();
        types.add(named(logits));
        if (accuracy.problem == null && logits.firstNan() >= 0) {
          accuracy.problem = "the logits of token " + (step + 1) + " hold NaN";
        }
        accuracy.varies = accuracy.varies || ValueDigest.of(logits) != firstDigest;
        tokenIds[step] = generator.choose();
      }
      if (accuracy.problem == null && loader.generation.hostChoices.length > 0) {
        holdToHost(generator, loader.generation.hostChoices, tokenIds, accuracy);
      }
    }
    accuracy.passed = accuracy.problem == null;
    return accuracy;
  }

  /** From here on both are fed the baseline's tokens, so that they do equal work. */
  static void compare(GeneratingLoader baseline, GeneratingLoader candidate, Pairs pairs) throws Exception {
    int[] tokens = new int[baseline.generation.newTokens];
    Agreements agreements = new Agreements(tokens.length);
    OutputTypes types = new OutputTypes();
    pairs.baselineVaries = false;
    TokenChoice choice = new TokenChoice();
    long firstDigest = 0;
    try (LogitSteps before = LogitSteps.of(baseline, null);
        LogitSteps after = LogitSteps.of(candidate, tokens)) {
      for (int step = 0; step < tokens.length; step++) {
        Tensor wanted = before.next();
        Tensor given = after.next();
        agreements.add(named(given), named(wanted));
        types.add(named(wanted));
        firstDigest = step == 0 ? ValueDigest.of(wanted) : firstDigest;
        pairs.baselineVaries = pairs.baselineVaries || ValueDigest.of(wanted) != firstDigest;
        tokens[step] = choice.of(wanted);
        if (Likelihood.canCompare(wanted, given)) {
          double share = new Likelihood(given).divergenceNats(new Likelihood(wanted)) / tokens.length;
          pairs.klDivergence = step == 0 ? share : pairs.klDivergence + share;
        }
      }
    }
    baseline.forced = tokens;
    candidate.forced = tokens;
    pairs.comparedSteps = tokens.length;
    pairs.outputDifference = agreements.results();
    pairs.baselineOutputs = types.byName;
  }

  private static void holdToHost(TokenLoop generator, int[][] hostChoices, int[] ownTokens, Accuracy accuracy)
      throws Exception {
    int[] forced = Arrays.stream(hostChoices).mapToInt(choices -> choices[0]).toArray();
    int[] chosen = Arrays.equals(ownTokens, forced) ? ownTokens : choicesWhenFed(generator, forced);
    int equal = 0;
    int likely = 0;
    for (int step = 0; step < chosen.length; step++) {
      int token = chosen[step];
      equal += token == forced[step] ? 1 : 0;
      likely += Arrays.stream(hostChoices[step]).anyMatch(choice -> choice == token) ? 1 : 0;
    }
    accuracy.metrics.put("top1_agreement", (double) equal / chosen.length);
    if (likely < LEAST_AGREEMENT * chosen.length) {
      accuracy.problem =
          "only " + likely + " of its " + chosen.length + " tokens are among the host's " + hostChoices[0].length
              + " likeliest";
    }
  }

  private static int[] choicesWhenFed(TokenLoop generator, int[] forced) throws Exception {
    int[] chosen = new int[forced.length];
    generator.start();
    for (int step = 0; step < forced.length; step++) {
      if (step > 0) {
        generator.advance(forced[step - 1]);
      }
      chosen[step] = generator.choose();
    }
    return chosen;
  }
}
