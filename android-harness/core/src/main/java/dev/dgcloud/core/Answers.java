package dev.dgcloud.core;

import java.util.List;

/** Takes a model through every step of a workload once, from a fresh load, one step a call. */
final class Answers implements AutoCloseable {
  private final Execution execution;
  private final Loader loader;
  private final Plan.Workload workload;
  private final Variety variety = new Variety();
  private final Carry carry;
  private Session session;
  private int sequence;
  private int position = -1;
  private Outputs outputs;

  Answers(Execution execution, Loader loader, Plan.Workload workload) {
    this.execution = execution;
    this.loader = loader;
    this.workload = workload;
    this.carry = new Carry(workload.carry);
  }

  boolean hasNext() {
    return !endsSequence() || sequence + 1 < workload.sequences.size();
  }

  /** They are good until the next call of this or of {@link #varies}. */
  Outputs next() throws Exception {
    advance();
    // Read afresh, because a PyTorch method may have changed its inputs in place.
    List<Tensor> inputs = execution.bundle.inputs(step().inputs);
    if (position > 0) {
      inputs = carry.into(inputs, outputs);
    }
    outputs = infer(inputs);
    boolean remembers = workload.stateful || !carry.isEmpty();
    if (position == 0 || !remembers) { // Later outputs change with the state too.
      variety.add(step().inputs, outputs);
    }
    return outputs;
  }

  /** The one that was run last. */
  Plan.Step step() {
    return workload.sequences.get(sequence).get(position);
  }

  boolean endsSequence() {
    return position + 1 == workload.sequences.get(sequence).size();
  }

  /** Whether the outputs depend on the inputs. Runs as many further steps, and other inputs, as that takes. */
  Boolean varies() throws Exception {
    while (!variety.hasDiffered() && hasNext()) {
      next();
    }
    try {
      for (List<Plan.StoredTensor> inputs : workload.otherInputs) {
        if (!variety.hasDiffered()) {
          variety.add(inputs, inferAfresh(inputs));
        }
      }
      if (variety.hasDiffered()) {
        variety.addRepeat(inferAfresh(workload.sequences.get(0).get(0).inputs));
      }
    } catch (Exception refusal) {
      // The user never promised that the model takes the variations, so this only ends the search.
    }
    return variety.varies();
  }

  @Override
  public void close() {
    if (session != null) {
      session.close();
      session = null;
    }
  }

  private Outputs inferAfresh(List<Plan.StoredTensor> inputs) throws Exception {
    if (workload.stateful) {
      close();
    }
    return infer(execution.bundle.inputs(inputs));
  }

  private Outputs infer(List<Tensor> inputs) throws Exception {
    execution.pulse.beatIfDue();
    OffHeap.collectIfDue();
    loader.activate();
    if (session == null) {
      session = loader.load(null);
    }
    return Outputs.of(session, inputs);
  }

  private void advance() {
    if (endsSequence()) {
      sequence++;
      position = -1;
      if (workload.stateful) {
        close();
      }
    }
    position++;
  }
}
