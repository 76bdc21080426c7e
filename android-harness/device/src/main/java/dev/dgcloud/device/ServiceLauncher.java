package dev.dgcloud.device;

import android.content.ComponentName;
import android.content.Context;
import android.content.Intent;
import android.content.ServiceConnection;
import android.os.IBinder;
import android.system.ErrnoException;
import android.system.Os;
import android.system.OsConstants;
import dev.dgcloud.core.Launcher;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.util.List;

/** Has Android start the app's LaunchService, which has a process of its own. */
final class ServiceLauncher implements Launcher {
  // These are LaunchService's, whose class is in the app's APK.
  private static final String SERVICE_CLASS = "dev.dgcloud.stage.LaunchService";
  private static final String PID_FILE = "pid";

  private static final long LOOK_MS = 10;
  private static final int LOOKS_TO_END = 1000;

  private final Context app;
  private final Context apk;

  ServiceLauncher(Context app, Context apk) {
    this.app = app;
    this.apk = apk;
  }

  @Override
  public Started start(File folder) {
    Intent intent = new Intent().setClassName(app.getPackageName(), SERVICE_CLASS);
    intent.putExtra("package", apk.getPackageName()).putExtra("folder", folder.getPath());
    Binding binding = new Binding(new File(folder, PID_FILE));
    // An important binding gives the process the cores of the app in front, which a user's launch has.
    if (!app.bindService(intent, binding, Context.BIND_AUTO_CREATE | Context.BIND_IMPORTANT)) {
      app.unbindService(binding);
      throw new IllegalStateException("Android did not start a process for the launch");
    }
    return binding;
  }

  private static boolean signal(int pid, int signal) {
    try {
      Os.kill(pid, signal);
      return true;
    } catch (ErrnoException gone) {
      return false;
    }
  }

  private final class Binding implements Started, ServiceConnection {
    private final File pidFile;
    private Integer pid;

    Binding(File pidFile) {
      this.pidFile = pidFile;
    }

    @Override
    public boolean hasDied() throws IOException {
      if (pid == null && pidFile.exists()) {
        List<String> lines = Files.readAllLines(pidFile.toPath());
        pid = lines.isEmpty() ? null : Integer.valueOf(lines.get(0));
      }
      return pid != null && !signal(pid, 0);
    }

    /** Android would restart a service that died while it was bound. */
    @Override
    public void end() throws IOException, InterruptedException {
      app.unbindService(this);
      for (int looks = 0; !hasDied() && pid != null; looks++) {
        if (looks == LOOKS_TO_END) {
          throw new IllegalStateException("The process of a launch did not end");
        }
        signal(pid, OsConstants.SIGKILL);
        Thread.sleep(LOOK_MS);
      }
    }

    @Override
    public void onServiceConnected(ComponentName name, IBinder service) {}

    @Override
    public void onServiceDisconnected(ComponentName name) {}
  }
}
