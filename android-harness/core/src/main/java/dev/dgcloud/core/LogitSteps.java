package dev.dgcloud.core;

/** The logits of one untimed generation, on a fresh load. */
interface LogitSteps extends AutoCloseable {
  /** Returns a view of the next step's, which is good until the next call. */
  Tensor next() throws Exception;

  @Override
  void close();

  /** With null for {@code forced}, the model is fed its own choices. The tokens may be filled in as it goes. */
  static LogitSteps of(GeneratingLoader loader, int[] forced) throws Exception {
    loader.activate();
    LogitSteps live = new Live(loader.tokenLoop(), forced);
    return loader.spool == null ? live : SpooledLogits.of(live, loader.generation.newTokens, loader.spool);
  }

  /** Runs the model a step at a time. */
  final class Live implements LogitSteps {
    private final TokenLoop loop;
    private final int[] forced;
    private int steps;

    Live(TokenLoop loop, int[] forced) {
      this.loop = loop;
      this.forced = forced;
    }

    @Override
    public Tensor next() throws Exception {
      if (steps == 0) {
        loop.start();
      } else {
        loop.advance(forced == null ? loop.choose() : forced[steps - 1]);
      }
      steps++;
      return loop.lastLogits();
    }

    @Override
    public void close() {
      loop.close();
    }
  }
}
