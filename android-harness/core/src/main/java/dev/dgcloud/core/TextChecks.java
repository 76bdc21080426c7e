package dev.dgcloud.core;

import dev.dgcloud.core.Records.Accuracy;
import dev.dgcloud.core.Records.Pairs;
import java.util.Collections;
import java.util.List;

/** What a model without logits writes. dgcloud/host/measure/text_checks.py gives the reasons. */
final class TextChecks {
  private static final String TEXT = "text";
  private static final double LEAST_AGREEMENT = 0.5;

  private TextChecks() {}

  /** Also fills in the text that the model writes, and the type of its output. */
  static Accuracy check(
      GeneratingLoader loader, Plan.Workload workload, Records.GenerationRecord record, OutputTypes types)
      throws Exception {
    Accuracy accuracy = new Accuracy();
    accuracy.reference = workload.reference;
    accuracy.enforced = workload.accuracyEnforced;
    addText(types);
    int equal = 0;
    int compared = 0;
    try (TextLoop generator = loader.textLoop()) {
      List<String> pieces = generator.wholeStream().pieces;
      record.tokenIds = new int[0];
      record.text = String.join("", pieces);
      accuracy.varies = varies(pieces);
      for (Generation.Continuation wanted : loader.generation.text.hostContinuations) {
        int shared = sharedLength(generator.stream(wanted.prompt, wanted.pieces.size()).pieces, wanted.pieces);
        equal += shared;
        compared += Math.min(shared + 1, wanted.pieces.size());
      }
    }
    if (compared > 0) {
      accuracy.metrics.put("top1_agreement", (double) equal / compared);
      if (equal <= LEAST_AGREEMENT * compared) {
        accuracy.problem = "only " + equal + " of " + compared + " tokens continue a text as the host's do";
      }
    }
    accuracy.passed = accuracy.problem == null;
    return accuracy;
  }

  /** Only equal texts count as compared. The candidate is null where it is asked something else. */
  static void compare(GeneratingLoader baseline, GeneratingLoader candidate, Pairs pairs) throws Exception {
    List<String> wanted = PairedRun.namingBaseline(() -> piecesOf(baseline));
    OutputTypes types = new OutputTypes();
    addText(types);
    pairs.baselineOutputs = types.byName;
    pairs.baselineVaries = varies(wanted);
    if (candidate != null && piecesOf(candidate).equals(wanted)) {
      Records.OutputError same = new Records.OutputError();
      same.name = TEXT;
      same.passed = true;
      pairs.comparedSteps = wanted.size();
      pairs.outputDifference = Collections.singletonList(same);
    }
  }

  private static List<String> piecesOf(GeneratingLoader loader) throws Exception {
    try (TextLoop generator = loader.textLoop()) {
      return generator.wholeStream().pieces;
    }
  }

  private static void addText(OutputTypes types) {
    Records.OutputType type = new Records.OutputType();
    type.dtype = DType.STRING;
    type.shape = new long[0];
    types.byName.put(TEXT, type);
  }

  /** One token, repeated, does not show that the logits are constant. */
  private static Boolean varies(List<String> pieces) {
    return pieces.stream().map(String::trim).distinct().count() > 1 ? Boolean.TRUE : null;
  }

  private static int sharedLength(List<String> given, List<String> wanted) {
    int length = 0;
    while (length < Math.min(given.size(), wanted.size()) && given.get(length).equals(wanted.get(length))) {
      length++;
    }
    return length;
  }
}
