package dev.dgcloud.loop;

import android.net.Uri;
import android.os.Bundle;
import android.os.Process;
import dev.dgcloud.core.Selection;
import dev.dgcloud.device.DeviceOutlet;
import dev.dgcloud.device.Harness;
import dev.dgcloud.stage.StageActivity;
import java.io.IOException;
import java.io.UncheckedIOException;

/** Runs one game loop: Test Lab passes its number and a file for the results, and waits for finish(). */
public final class LoopActivity extends StageActivity {
  private Thread measuring;

  @Override
  protected void onCreate(Bundle state) {
    super.onCreate(state);
    Harness harness = new Harness(getApplication(), this);
    measuring = new Thread(() -> runLoop(harness), "dgcloud");
  }

  @Override
  protected void onResume() {
    super.onResume();
    if (measuring.getState() == Thread.State.NEW) {
      measuring.start();
    }
  }

  private void runLoop(Harness harness) {
    Process.setThreadPriority(Process.THREAD_PRIORITY_URGENT_DISPLAY); // As instrumentation's thread has.
    Uri results = getIntent().getData();
    try (DeviceOutlet outlet =
        new DeviceOutlet(() -> results == null ? null : getContentResolver().openOutputStream(results))) {
      harness.execute(Selection.gameLoop(getIntent().getIntExtra("scenario", 1)), Harness.NO_RUN, outlet);
    } catch (IOException error) {
      throw new UncheckedIOException(error); // A crash is the only failure that a game loop can report.
    }
    runOnUiThread(this::finish);
  }
}
