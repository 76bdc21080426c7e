package dev.dgcloud.core;

import dev.dgcloud.core.Records.Pass;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Semaphore;

/** One reply of a {@link TextModel}. The engine's thread fills it, while the measuring thread waits. */
public final class TextStream {
  /** One for each token, but that a part of a character waits for the rest, and a stop token has none. */
  final List<String> pieces = new ArrayList<>();

  int promptTokens;
  int newTokens;

  private final List<Long> arrivalsNs = new ArrayList<>();
  private final Semaphore events = new Semaphore(0);
  private final Pulse pulse;
  private Stopwatch watch;
  private long prefillNs;
  private long endNs;
  private Throwable error;
  private volatile boolean hasEnded;

  TextStream(Pulse pulse) {
    this.pulse = pulse;
  }

  /** Call it just before the prompt is sent. */
  public void start() {
    watch = new Stopwatch();
  }

  public void add(String piece) {
    arrivalsNs.add(watch.nanos());
    pieces.add(piece);
    events.release();
  }

  /** The error is null for a reply that ended well. */
  public void end(Throwable error) {
    endNs = watch.nanos();
    this.error = error;
    hasEnded = true;
    events.release();
  }

  /** Beats only when a piece comes, so that an engine which hangs is noticed. */
  public void await() throws Failure, InterruptedException {
    while (!hasEnded) {
      events.acquire();
      pulse.beatIfDue();
    }
    if (error != null) {
      throw new Failure("The engine could not generate", error);
    }
  }

  /** Notes what the engine itself reports. */
  public void counted(int promptTokens, int newTokens, double prefillTokensPerSec) {
    this.promptTokens = promptTokens;
    this.newTokens = newTokens;
    prefillNs = prefillTokensPerSec > 0 ? Math.round(promptTokens * 1e9 / prefillTokensPerSec) : 0;
  }

  /** Where there are fewer pieces than tokens, the steps are spread evenly over them. */
  Pass times(int wantedTokens) {
    long[] marksNs = arrivalsNs.stream().mapToLong(Long::longValue).toArray();
    if (marksNs.length < wantedTokens) {
      marksNs[marksNs.length - 1] = endNs;
    }
    Pass pass = new Pass();
    pass.prefillNs = prefillNs;
    pass.firstTokenNs = marksNs[0];
    pass.steps = wantedTokens - 1;
    pass.stretchesNs = new long[Math.min(Generator.STRETCHES, pass.steps)];
    long lastNs = marksNs[0];
    for (int step = 0; step < pass.steps; step++) {
      long chosenNs = between(marksNs, (step + 1.0) * (marksNs.length - 1) / pass.steps);
      pass.stretchesNs[step * pass.stretchesNs.length / pass.steps] += chosenNs - lastNs;
      lastNs = chosenNs;
    }
    return pass;
  }

  private static long between(long[] marksNs, double place) {
    int before = Math.min((int) place, marksNs.length - 2);
    return marksNs[before] + Math.round((place - before) * (marksNs[before + 1] - marksNs[before]));
  }
}
