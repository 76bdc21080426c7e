package dev.dgcloud.bench;

import android.app.Activity;
import android.app.Application;
import android.app.Instrumentation;
import android.content.Intent;
import android.os.Build;
import android.os.Bundle;
import android.os.ParcelFileDescriptor;
import androidx.test.espresso.Espresso;
import androidx.test.platform.app.InstrumentationRegistry;
import dev.dgcloud.core.Selection;
import dev.dgcloud.device.Harness;
import java.io.IOException;
import java.io.InputStream;
import org.junit.Test;

/**
 * Executes the whole plan as one test. It passes when every case was reported, whatever the outcomes: the
 * verdict is dgcloud's, and a farm would rerun a failed test at the user's cost.
 */
public class BenchmarkTest {
  private static final String APP_PACKAGE = "dev.dgcloud.host";

  @Test
  public void executePlan() throws IOException {
    Instrumentation instrumentation = InstrumentationRegistry.getInstrumentation();
    Bundle arguments = InstrumentationRegistry.getArguments();
    Selection selection =
        Selection.cases(Arguments.text(arguments, "cases", null)).profiling(Arguments.text(arguments, "profile", null));
    Application app = (Application) instrumentation.getTargetContext().getApplicationContext();
    Harness harness = new Harness(app, instrumentation.getContext());

    Activity activity = startApp(instrumentation);
    try (StatusOutlet outlet = new StatusOutlet(instrumentation)) {
      Espresso.onIdle(); // Drawing the first frame would compete with the first case.
      harness.execute(selection, Arguments.text(arguments, "run", Harness.NO_RUN), outlet);
    } finally {
      instrumentation.runOnMainSync(activity::finish);
    }
  }

  private static Activity startApp(Instrumentation instrumentation) throws IOException {
    if (Build.MANUFACTURER.equalsIgnoreCase("Xiaomi")) {
      allowStartFromBackground(instrumentation);
    }
    Intent launch = new Intent().setClassName(APP_PACKAGE, APP_PACKAGE + ".MainActivity");
    try {
      return instrumentation.startActivitySync(launch.addFlags(Intent.FLAG_ACTIVITY_NEW_TASK));
    } catch (RuntimeException refused) {
      // The runner's own message blames an animation.
      throw new IllegalStateException(
          "The phone did not let dgcloud's app come to the front. Unlock it, and on a Xiaomi allow "
              + "\"Display pop-up windows while running in the background\" for " + APP_PACKAGE + " ("
              + refused.getClass().getSimpleName() + ")");
    }
  }

  /** Xiaomi's systems otherwise refuse an activity that an instrumented app starts. The shell may grant it. */
  private static void allowStartFromBackground(Instrumentation instrumentation) throws IOException {
    String command = "appops set " + APP_PACKAGE + " 10021 allow";
    ParcelFileDescriptor output = instrumentation.getUiAutomation().executeShellCommand(command);
    try (InputStream stream = new ParcelFileDescriptor.AutoCloseInputStream(output)) {
      while (stream.read() >= 0) {
        // The command has ended once its output has.
      }
    }
  }
}
