package dev.dgcloud.core;

/** The loop of TFLite's benchmark tool: on while either minimum is unmet, until `max_secs` has passed. */
final class StopRule {
  /** Told of each inference, outside its timed region. */
  interface Listener {
    void inferred(long inferenceNs, long elapsedNs);
  }

  private final long minRuns;
  private final double minSecs;
  private final boolean wholeWalks;
  private final Plan.Timing timing;

  private StopRule(long minRuns, double minSecs, boolean wholeWalks, Plan.Timing timing) {
    this.minRuns = minRuns;
    this.minSecs = minSecs;
    this.wholeWalks = wholeWalks;
    this.timing = timing;
  }

  static StopRule warmUp(Plan.Timing timing) {
    return new StopRule(timing.warmupRuns, timing.warmupMinSecs, false, timing);
  }

  static StopRule timed(Plan.Timing timing) {
    return new StopRule(Math.max(1, timing.numRuns), timing.minSecs, timing.wholeWalks, timing);
  }

  /** Returns the first inference's nanoseconds, or null if the rule asks for none. */
  Long run(Feed feed, Pulse pulse, Listener listener) throws Exception {
    if (minRuns <= 0 && minSecs <= 0) {
      return null;
    }
    Stopwatch watch = new Stopwatch();
    double elapsedSecs;
    do {
      long inferenceNs = feed.next();
      listener.inferred(inferenceNs, watch.nanos());
      if (timing.runDelaySecs > 0) {
        pulse.sleep(Math.min(timing.runDelaySecs, timing.maxSecs - watch.secs()));
      }
      elapsedSecs = watch.secs();
    } while (wantsMore(feed, elapsedSecs) && elapsedSecs < timing.maxSecs);
    return feed.firstNs();
  }

  private boolean wantsMore(Feed feed, double elapsedSecs) {
    return feed.count() < minRuns || elapsedSecs < minSecs || (wholeWalks && feed.isMidWalk());
  }
}
