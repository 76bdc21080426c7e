package dev.dgcloud.core;

import dev.dgcloud.core.Records.Pass;
import java.util.List;

/** Generations by a {@link TextModel}, as dgcloud/host/engines/text_generator.py runs them. */
final class TextLoop extends Generator {
  private final TextModel model;
  private int[] suppressed = {};

  TextLoop(GeneratingLoader source, TextModel model) {
    super(source);
    this.model = model;
  }

  /** No token can be forced. */
  @Override
  Pass generate(int[] forced) throws Exception {
    return wholeStream().times(source.generation.newTokens);
  }

  /** Runs the plan's generation. Stop tokens are suppressed only once one has come, because that takes time. */
  TextStream wholeStream() throws Exception {
    Generation generation = source.generation;
    TextStream stream = stream(generation.text.prompt, generation.newTokens, suppressed);
    if (stream.promptTokens != generation.prompt.length) {
      throw new Failure(
          "The engine made " + stream.promptTokens + " tokens of a prompt of " + generation.prompt.length, null);
    }
    if (stream.newTokens >= generation.newTokens && stream.pieces.size() > 1) {
      return stream;
    }
    if (suppressed.length > 0 || generation.text.stopTokens.length == 0) {
      throw new Failure(
          "The engine stopped after " + stream.pieces.size() + " of " + generation.newTokens
              + " tokens; if the model's context is full, lower prompt_tokens or new_tokens",
          null);
    }
    suppressed = generation.text.stopTokens;
    return wholeStream();
  }

  TextStream stream(String prompt, int mostTokens, int... without) throws Exception {
    source.pulse.beatIfDue();
    TextStream stream = new TextStream(source.pulse);
    model.stream(prompt, mostTokens, without, stream);
    return stream;
  }

  @Override
  public List<Tensor> outputs() {
    return model.outputs();
  }

  @Override
  public void close() {
    model.close();
  }
}
