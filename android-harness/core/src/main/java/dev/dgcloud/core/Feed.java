package dev.dgcloud.core;

import java.util.List;

/** Runs a session on the steps of a sequence, round and round. */
final class Feed {
  private final Session session;
  private final List<List<Tensor>> steps;
  private final Pulse pulse;
  private final int firstStep;
  private long count;
  private long firstNs;

  Feed(Session session, List<List<Tensor>> steps, int firstStep, Pulse pulse) {
    this.firstStep = firstStep;
    this.session = session;
    this.steps = steps;
    this.pulse = pulse;
  }

  /** One inference, and its nanoseconds. */
  long next() throws Exception {
    pulse.beatIfDue();
    if (count == 0 || steps.size() > 1) {
      session.bind(steps.get((int) ((firstStep + count) % steps.size())));
    }
    long inferenceNs = session.infer();
    if (count++ == 0) {
      firstNs = inferenceNs;
    }
    return inferenceNs;
  }

  long firstNs() {
    return firstNs;
  }

  long count() {
    return count;
  }
}
