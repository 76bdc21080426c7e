package dev.dgcloud.core;

import dev.dgcloud.core.Records.FrameWindow;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;

/**
 * Adds the phone's state to each window of a feature, and writes it. That takes milliseconds, so it has a thread of
 * its own, and delays no frame.
 */
final class CurveWriter {
  private final CaseRun run;
  private final MemoryWatch memory;
  private final boolean isBaseline;
  private final ExecutorService thread = Executors.newSingleThreadExecutor();
  private final List<Future<?>> written = new ArrayList<>();

  CurveWriter(CaseRun run, MemoryWatch memory, boolean isBaseline) {
    this.run = run;
    this.memory = memory;
    this.isBaseline = isBaseline;
  }

  void add(FrameWindow window) {
    written.add(thread.submit(() -> write(window)));
  }

  /** Waits until every window is written, and returns their number. */
  int finish() throws InterruptedException, ExecutionException {
    thread.shutdown();
    for (Future<?> window : written) {
      window.get();
    }
    return written.size();
  }

  private Void write(FrameWindow window) throws Exception {
    run.conditions.sample(window);
    window.rssBytes = memory.sample();
    Records.WindowRecord record = new Records.WindowRecord();
    record.caseIndex = run.planned.index;
    record.isBaseline = isBaseline;
    record.window = window;
    run.records.write(record);
    return null;
  }
}
