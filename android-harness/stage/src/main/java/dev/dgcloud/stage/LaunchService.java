package dev.dgcloud.stage;

import android.app.Service;
import android.content.Context;
import android.content.Intent;
import android.content.pm.ApplicationInfo;
import android.content.pm.PackageManager;
import android.os.IBinder;
import android.os.Process;
import android.util.Log;
import dalvik.system.PathClassLoader;
import java.io.File;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;

/** The fresh process of one launch. No instrumentation runs in it, so its crash ends no test. */
public final class LaunchService extends Service {
  private static final String HARNESS_CLASS = "dev.dgcloud.device.Harness";
  private static final String PID_FILE = "pid";

  @Override
  public IBinder onBind(Intent intent) {
    File folder = new File(intent.getStringExtra("folder"));
    new Thread(() -> launch(intent.getStringExtra("package"), folder), "dgcloud").start();
    return null;
  }

  /** Android would keep the process for the next launch, with the runtime started. */
  @Override
  public void onDestroy() {
    Process.killProcess(Process.myPid());
  }

  private void launch(String packageName, File folder) {
    Process.setThreadPriority(Process.THREAD_PRIORITY_URGENT_DISPLAY); // As the harness's own thread has.
    try {
      byte[] pid = Integer.toString(Process.myPid()).getBytes(StandardCharsets.UTF_8);
      Files.write(new File(folder, PID_FILE).toPath(), pid);
      Context apk = createPackageContext(packageName, 0);
      codeOf(apk)
          .loadClass(HARNESS_CLASS)
          .getMethod("launch", Context.class, Context.class, File.class)
          .invoke(null, this, apk, folder);
    } catch (IOException | PackageManager.NameNotFoundException | ReflectiveOperationException error) {
      Log.w("dgcloud", "The launch could not begin", error);
      Process.killProcess(Process.myPid());
    }
  }

  /** Android adds the test APK's code only to the instrumented process. */
  private ClassLoader codeOf(Context apk) {
    if (apk.getPackageName().equals(getPackageName())) {
      return getClassLoader();
    }
    ApplicationInfo info = apk.getApplicationInfo();
    return new PathClassLoader(info.sourceDir, info.nativeLibraryDir, getClassLoader());
  }
}
