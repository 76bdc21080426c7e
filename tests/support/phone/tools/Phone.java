import android.app.Activity;
import android.app.ActivityManager;
import android.app.Application;
import android.app.ApplicationPackageManager;
import android.content.ComponentName;
import android.content.Intent;
import android.content.pm.InstrumentationInfo;
import android.content.pm.ResolveInfo;
import android.net.Uri;
import android.os.Build;
import android.os.Handler;
import android.os.Looper;
import java.io.File;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;
import java.util.concurrent.locks.LockSupport;
import org.junit.Test;
import org.junit.runner.RunWith;
import org.robolectric.Robolectric;
import org.robolectric.RobolectricTestRunner;
import org.robolectric.RuntimeEnvironment;
import org.robolectric.android.controller.ActivityController;
import org.robolectric.annotation.Config;
import org.robolectric.annotation.ConscryptMode;
import org.robolectric.annotation.GraphicsMode;
import org.robolectric.annotation.Implementation;
import org.robolectric.annotation.Implements;
import org.robolectric.annotation.LooperMode;
import org.robolectric.annotation.SQLiteMode;
import org.robolectric.shadow.api.Shadow;
import org.robolectric.shadows.ShadowActivityManager;
import org.robolectric.shadows.ShadowApplicationPackageManager;
import org.robolectric.util.ReflectionHelpers;

/** The app's process, on Android's framework code. robolectric.py says what to run, in `phone.*` properties. */
@RunWith(RobolectricTestRunner.class)
@Config(sdk = 35, shadows = {Phone.Packages.class, Logd.class, Kernel.class, DexLoader.class})
@LooperMode(LooperMode.Mode.INSTRUMENTATION_TEST)
@GraphicsMode(GraphicsMode.Mode.LEGACY)
@SQLiteMode(SQLiteMode.Mode.LEGACY)
@ConscryptMode(ConscryptMode.Mode.OFF)
public class Phone {
  private static final long POLL_NS = 20_000_000;
  private static final long RAM_BYTES = 7_940_000_000L;

  @Implements(ApplicationPackageManager.class)
  public static class Packages extends ShadowApplicationPackageManager {
    static InstrumentationInfo instrumentation;

    @Implementation
    @Override
    protected InstrumentationInfo getInstrumentationInfo(ComponentName name, int flags) {
      return instrumentation;
    }
  }

  @Test
  public void run() throws Exception {
    Application app = RuntimeEnvironment.getApplication();
    ReflectionHelpers.setStaticField(Build.class, "MODEL", System.getProperty("phone.model"));
    String[] abis = {System.getProperty("phone.abi")};
    ReflectionHelpers.setStaticField(Build.class, "SUPPORTED_ABIS", abis);
    ReflectionHelpers.setStaticField(Build.class, "SUPPORTED_64_BIT_ABIS", abis);
    ReflectionHelpers.setStaticField(Build.class, "SUPPORTED_32_BIT_ABIS", new String[0]);
    ActivityManager.MemoryInfo memory = new ActivityManager.MemoryInfo();
    memory.totalMem = RAM_BYTES;
    Shadow.<ShadowActivityManager>extract(app.getSystemService(ActivityManager.class)).setMemoryInfo(memory);
    Thread.setDefaultUncaughtExceptionHandler((thread, error) -> Events.crash(app.getPackageName(), thread, error));
    if (System.getProperty("phone.preload") != null) {
      Kernel.startApp();
    }
    if (System.getProperty("phone.test") != null) {
      Runner.launch(app, System.getProperty("phone.test"));
      Thread.sleep(Long.MAX_VALUE);
    } else if (Integer.getInteger("phone.loop") != null) {
      gameLoop(app, Integer.getInteger("phone.loop"));
    }
  }

  /** As Test Lab runs one: an intent with the loop's number and a file for results, until the activity finishes. */
  private static void gameLoop(Application app, int loop) {
    File results = new File(System.getProperty("phone.loopResults"));
    Intent intent =
        new Intent("com.google.intent.action.TEST_LOOP")
            .setPackage(app.getPackageName())
            .setDataAndType(Uri.fromFile(results), "application/javascript")
            .putExtra("scenario", loop);
    Activity activity = launch(intent);
    while (!activity.isDestroyed()) {
      LockSupport.parkNanos(POLL_NS);
    }
    Events.finish();
  }

  /** Starts the activity that the app's manifest gives for the intent. */
  static Activity launch(Intent intent) {
    ResolveInfo found = RuntimeEnvironment.getApplication().getPackageManager().resolveActivity(intent, 0);
    if (found == null) {
      throw new IllegalStateException("Unable to resolve activity for: " + intent);
    }
    Class<? extends Activity> type =
        ReflectionHelpers.loadClass(Phone.class.getClassLoader(), found.activityInfo.name).asSubclass(Activity.class);
    ActivityController<? extends Activity> controller =
        onMainThread(() -> Robolectric.buildActivity(type, intent).setup());
    new Thread(() -> destroyOnceFinished(controller)).start();
    return controller.get();
  }

  /** The system server's part. The runner would otherwise wait two seconds for it. */
  private static void destroyOnceFinished(ActivityController<? extends Activity> controller) {
    while (!controller.get().isFinishing()) {
      LockSupport.parkNanos(POLL_NS);
    }
    onMainThread(() -> controller.pause().stop().destroy());
  }

  private static <T> T onMainThread(Callable<T> work) {
    FutureTask<T> task = new FutureTask<>(work);
    new Handler(Looper.getMainLooper()).post(task);
    try {
      return task.get();
    } catch (ExecutionException | InterruptedException error) {
      throw new IllegalStateException("The activity failed", error);
    }
  }
}
