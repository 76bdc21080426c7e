package dev.dgcloud.core;

import java.io.File;
import java.util.ArrayList;
import java.util.List;

/** One side of a case, unpacked and ready to load. */
final class OpenSide {
  final Plan.Side side;
  final Loader loader;

  /** The inputs of each step of the first sequence. */
  private final List<List<Tensor>> steps = new ArrayList<>();

  private final Pulse pulse;

  OpenSide(Execution execution, Plan.Side side, File scratch) throws Exception {
    this.side = side;
    this.pulse = execution.pulse;
    for (Plan.Step step : side.workload.sequences.get(0)) {
      steps.add(execution.bundle.inputs(step.inputs));
    }
    File file = execution.bundle.unpack(side.file, execution.models);
    boolean hasCompanions = !side.file.companions.isEmpty();
    loader =
        execution.adapter.open(new Subject(file, hasCompanions, side.workload, side.scenario, steps.get(0), scratch));
  }

  Feed feed(Session session) {
    return new Feed(session, steps, pulse);
  }
}
