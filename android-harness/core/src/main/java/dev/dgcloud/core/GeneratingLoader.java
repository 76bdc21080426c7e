package dev.dgcloud.core;

import java.io.File;
import java.util.List;

/** Loads a decoder, and its encoder, as a {@link Generator}. Its back end and profile are those of one decode step. */
final class GeneratingLoader implements Loader {
  final Generation generation;
  final Loader decoder;
  final Pulse pulse;

  /** Null for a decoder alone. */
  Loader encoder;

  List<Tensor> encoderInputs;

  /** The tokens that timed generations are fed in place of their own, or null. */
  int[] forced;

  /** Where its logits wait if the other side of its pair does not fit in memory beside it; else null. */
  File spool;

  /** Known once a token has been chosen. */
  boolean hasSixteenBitLogits;

  /** The decoder has been seen to keep state, so it is started afresh for each generation. */
  boolean restarts;

  GeneratingLoader(Generation generation, Loader decoder, Pulse pulse) {
    this.generation = generation;
    this.decoder = decoder;
    this.pulse = pulse;
  }

  /** The same model, for other tokens and lengths. It has no encoder. */
  GeneratingLoader withGeneration(Generation other) {
    GeneratingLoader loader = new GeneratingLoader(other, decoder, pulse);
    loader.spool = spool;
    return loader;
  }

  @Override
  public Records.Backend observe() throws Exception {
    return decoder.observe();
  }

  @Override
  public Generator load(File cache) throws Exception {
    return generation.text == null ? open(false) : textLoop();
  }

  @Override
  public Generator loadForPair() throws Exception {
    return generation.text == null ? open(true) : textLoop();
  }

  /** Loads a model that gives logits. */
  TokenLoop tokenLoop() throws Exception {
    return open(false);
  }

  /** Loads a model whose generation has a text. */
  TextLoop textLoop() throws Exception {
    return new TextLoop(this, (TextModel) decoder.load(null));
  }

  /** In the first version, no decoder restarted. */
  @Override
  public int harnessVersion() {
    return restarts ? 2 : 1;
  }

  /** Earlier harnesses widened 16-bit logits, which added milliseconds to each token. */
  @Override
  public String timingMethod() {
    return hasSixteenBitLogits ? "16-bit logits as they are" : null;
  }

  @Override
  public void activate() throws Exception {
    decoder.activate();
  }

  @Override
  public Profiler profiler() throws Exception {
    return decoder.profiler();
  }

  private TokenLoop open(boolean paired) throws Exception {
    TokenLoop generator = new TokenLoop(this, generation);
    try {
      generator.open(paired);
      return generator;
    } catch (Exception | Error error) {
      generator.close();
      throw error;
    }
  }
}
