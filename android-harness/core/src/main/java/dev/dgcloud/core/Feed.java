package dev.dgcloud.core;

import java.util.List;

/** Runs a session on the steps of a walk, round and round. State is carried outside the clock. */
final class Feed {
  /** One step of a walk. */
  static final class Step {
    final List<Tensor> inputs;
    final boolean startsSequence;

    Step(List<Tensor> inputs, boolean startsSequence) {
      this.inputs = inputs;
      this.startsSequence = startsSequence;
    }
  }

  private final Session session;
  private final OpenLibrary library;
  private final List<Step> walk;
  private final Carry carry;
  private final Pulse pulse;
  private int place;
  private long count;
  private long firstNs;

  Feed(Session session, OpenLibrary library, List<Step> walk, Carry carry, Pulse pulse) {
    this.session = session;
    this.library = library;
    this.walk = walk;
    this.carry = carry;
    this.pulse = pulse;
  }

  /** One inference, and its nanoseconds. */
  long next() throws Exception {
    pulse.beatIfDue();
    OffHeap.collectIfDue();
    Step step = walk.get(place);
    if (!step.startsSequence && !carry.isEmpty()) {
      session.bind(carry.into(step.inputs, new Outputs(session.outputs())));
    } else if (count == 0 || walk.size() > 1) {
      session.bind(step.inputs);
    }
    place = (place + 1) % walk.size();
    long inferenceNs = session.infer();
    library.inferences++;
    if (count++ == 0) {
      firstNs = inferenceNs;
    }
    return inferenceNs;
  }

  /** One that counts from nothing, and starts at the walk's first step. It takes over this one's memory. */
  Feed restarted() {
    return new Feed(session, library, walk, carry, pulse);
  }

  /** The next step is the walk's first. */
  void rewind() {
    place = 0;
  }

  boolean isMidWalk() {
    return place > 0;
  }

  long firstNs() {
    return firstNs;
  }

  long count() {
    return count;
  }
}
