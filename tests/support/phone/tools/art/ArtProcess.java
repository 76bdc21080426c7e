import android.app.Activity;
import android.app.Instrumentation;
import android.content.Context;
import android.content.Intent;
import android.net.Uri;
import android.os.Bundle;
import android.system.ErrnoException;
import android.system.OsConstants;
import android.util.Log;
import dalvik.system.BaseDexClassLoader;
import dalvik.system.PathClassLoader;
import dalvik.system.VMRuntime;
import java.io.File;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.lang.reflect.InvocationTargetException;
import java.nio.file.Paths;
import java.util.List;
import libcore.io.ForwardingOs;
import libcore.io.Os;

/**
 * The app's process on ART, in the place of the zygote and of the test runner. It calls the APK's own test, or its
 * game loop's activity. art/phone.py says which, in `phone.*` properties.
 */
public final class ArtProcess extends Instrumentation {
  private static final String TEST_CLASS = "dev.dgcloud.bench.BenchmarkTest";
  private static final String TEST_METHOD = "executePlan";
  private static final String LOOP_CLASS = "dev.dgcloud.loop.LoopActivity";
  private static final int TARGET_SDK = 35;

  private final App app;
  private final ClassLoader code;

  private ArtProcess(String apk, String packageName) throws IOException {
    String libraries = System.getProperty("phone.libraries");
    app = new App(packageName, apk, libraries);
    code = new PathClassLoader(apk, libraries, ClassLoader.getSystemClassLoader().getParent());
    Thread.currentThread().setContextClassLoader(code);
    Thread.setDefaultUncaughtExceptionHandler((thread, error) -> Events.crash(packageName, thread, error));
    BaseDexClassLoader.setReporter((loaders, paths) -> prepareLibrary(paths));
  }

  public static void main(String[] unused) throws Exception {
    System.loadLibrary("standins");
    VMRuntime.getRuntime().setTargetSdkVersion(TARGET_SDK);
    Log.logd = (level, tag, message) -> {
      Events.log(level, tag, message);
      Killer.saw(message);
    };
    android.system.Os.prctl(OsConstants.PR_SET_DUMPABLE, 0, 0, 0, 0); // As the zygote leaves a release app.
    Os.compareAndSetDefault(Os.getDefault(), new WatchedKernel(Os.getDefault()));
    if (Services.isServiceProcess()) {
      Services.serve();
    }
    Integer loop = Integer.getInteger("phone.loop");
    if (loop == null) {
      new ArtProcess(System.getProperty("phone.test"), "dev.dgcloud.host").runTest();
    } else {
      new ArtProcess(System.getProperty("phone.app"), "dev.dgcloud.loop").runLoop(loop);
    }
    Events.finish();
  }

  /** Reports it as AndroidJUnitRunner would. */
  private void runTest() throws IOException, ReflectiveOperationException {
    app.testApk = Services.testApk();
    code.loadClass("androidx.test.platform.app.InstrumentationRegistry")
        .getMethod("registerInstance", Instrumentation.class, Bundle.class)
        .invoke(null, this, Events.arguments());
    Bundle status = new Bundle();
    status.putString("class", TEST_CLASS);
    status.putString("test", TEST_METHOD);
    status.putString("id", "AndroidJUnitRunner");
    status.putInt("current", 1);
    status.putInt("numtests", 1);
    sendStatus(1, status);
    Bundle result = new Bundle();
    try {
      Class<?> test = code.loadClass(TEST_CLASS);
      test.getMethod(TEST_METHOD).invoke(test.newInstance());
      sendStatus(0, status);
      result.putString("stream", "\n\nOK (1 test)\n\n");
    } catch (InvocationTargetException failure) {
      status.putString("stack", Log.getStackTraceString(failure.getCause()));
      sendStatus(-2, status);
      result.putString("stream", "\n\nFAILURES!!!\nTests run: 1,  Failures: 1\n\n");
    }
    Events.result(-1, result);
  }

  private void runLoop(int loop) throws ReflectiveOperationException, InterruptedException {
    Uri results = Uri.fromFile(new File(System.getProperty("phone.loopResults")).getAbsoluteFile());
    Activity activity = (Activity) code.loadClass(LOOP_CLASS).newInstance();
    activity.launch(app, new Intent().setData(results).putExtra("scenario", loop));
    activity.finished.await();
  }

  @Override
  public Context getContext() {
    return app.testApk;
  }

  @Override
  public Context getTargetContext() {
    return app;
  }

  @Override
  public Activity startActivitySync(Intent intent) {
    Activity activity = new Activity();
    activity.launch(app, intent);
    return activity;
  }

  @Override
  public void runOnMainSync(Runnable work) {
    work.run();
  }

  @Override
  public void sendStatus(int code, Bundle status) {
    Events.status(code, status);
  }

  private static void prepareLibrary(List<String> classPaths) {
    try {
      OwnLibraries.replaceNativeFiles(Paths.get(classPaths.get(0)));
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  /** The system calls that tests refuse, or ask about. */
  private static final class WatchedKernel extends ForwardingOs {
    WatchedKernel(Os real) {
      super(real);
    }

    @Override
    public int prctl(int option, long second, long third, long fourth, long fifth) throws ErrnoException {
      if (Boolean.getBoolean("phone.refusesPrctl")) {
        throw new ErrnoException("prctl", OsConstants.EPERM);
      }
      return super.prctl(option, second, third, fourth, fifth);
    }

    @Override
    public void setenv(String name, String value, boolean overwrite) throws ErrnoException {
      Events.log('D', "setenv", name + "=" + value);
      super.setenv(name, value, overwrite);
    }
  }
}
