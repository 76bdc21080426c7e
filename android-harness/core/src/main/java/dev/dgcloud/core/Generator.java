package dev.dgcloud.core;

import dev.dgcloud.core.Records.Pass;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;

/**
 * A loaded language model, whoever owns its token loop. One "inference" is a whole generation, and its time is the
 * mean for a decoded token. Each generation starts from the same state.
 */
abstract class Generator implements Session {
  static final int STRETCHES = 16;
  private static final int MAX_PASSES = 200;

  final GeneratingLoader source;
  private List<Pass> passes = new ArrayList<>();

  Generator(GeneratingLoader source) {
    this.source = source;
  }

  /** The generations since the last call of this. */
  static List<Pass> takePasses(Session session) {
    if (!(session instanceof Generator)) {
      return Collections.emptyList();
    }
    Generator generator = (Generator) session;
    List<Pass> taken = generator.passes;
    generator.passes = new ArrayList<>();
    return taken;
  }

  /** Times one generation. Each token is chosen, but forced ones, unless null, are fed in their place. */
  abstract Pass generate(int[] forced) throws Exception;

  /** The plan's step is only a sample call. */
  @Override
  public final void bind(List<Tensor> inputs) {}

  @Override
  public final long infer() throws Exception {
    Pass pass = generate(source.forced);
    if (passes.size() < MAX_PASSES) {
      passes.add(pass);
    }
    return Arrays.stream(pass.stretchesNs).sum() / pass.steps;
  }
}
