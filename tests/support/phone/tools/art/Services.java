import android.app.Service;
import android.content.Intent;
import android.content.ServiceConnection;
import dalvik.system.PathClassLoader;
import java.io.File;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Gives each bound service a new VM, which has only the app's code. The end of its input unbinds it. */
final class Services {
  private static final String CLASS_PROPERTY = "service.class";
  private static final String DOOMED_PROPERTY = "service.isDoomed";
  private static final String EXTRA_PREFIX = "service.extra.";

  private final Map<ServiceConnection, Process> processes = new HashMap<>();
  private int started;

  void start(Intent intent, ServiceConnection connection) {
    try {
      String own = new String(Files.readAllBytes(Paths.get("/proc/self/cmdline")), StandardCharsets.UTF_8);
      List<String> command = new ArrayList<>(Arrays.asList(own.split("\0")));
      command.add(1, "-D" + CLASS_PROPERTY + "=" + intent.getComponent().getClassName());
      for (String name : intent.getExtras().keySet()) {
        command.add(1, "-D" + EXTRA_PREFIX + name + "=" + intent.getStringExtra(name));
      }
      command.add(1, "-D" + DOOMED_PROPERTY + "=" + (started++ < Integer.getInteger("phone.killedLaunches", 0)));
      ProcessBuilder builder = new ProcessBuilder(command).redirectErrorStream(true);
      builder.environment().put("PHONE_EVENTS", "/dev/stderr"); // The log is that of one process.
      builder.redirectOutput(ProcessBuilder.Redirect.appendTo(new File("console")));
      processes.put(connection, builder.start());
      Events.log('I', "ActivityManager", "Start proc for service " + intent.getComponent().getClassName());
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  void stop(ServiceConnection connection) {
    try {
      processes.remove(connection).getOutputStream().close();
    } catch (IOException dead) {
      // It needs no unbinding.
    }
  }

  static boolean isServiceProcess() {
    return System.getProperty(CLASS_PROPERTY) != null;
  }

  static void dieIfDoomed() {
    if (Boolean.getBoolean(DOOMED_PROPERTY)) {
      android.os.Process.killProcess(android.os.Process.myPid());
    }
  }

  static App testApk() throws IOException {
    return new App("dev.dgcloud.bench", System.getProperty("phone.test"), System.getProperty("phone.libraries"));
  }

  /** Never returns, as Android keeps the process of a service that has been destroyed. */
  static void serve() throws Exception {
    boolean isLoop = System.getProperty("phone.test") == null;
    String apk = System.getProperty("phone.app");
    String libraries = isLoop ? System.getProperty("phone.libraries") : null;
    App app = new App(isLoop ? "dev.dgcloud.loop" : "dev.dgcloud.host", apk, libraries);
    app.code = new PathClassLoader(apk, libraries, ClassLoader.getSystemClassLoader().getParent());
    app.testApk = isLoop ? null : testApk();
    Intent intent = new Intent();
    for (String name : System.getProperties().stringPropertyNames()) {
      if (name.startsWith(EXTRA_PREFIX)) {
        intent.putExtra(name.substring(EXTRA_PREFIX.length()), System.getProperty(name));
      }
    }
    Service service = (Service) app.code.loadClass(System.getProperty(CLASS_PROPERTY)).newInstance();
    service.attach(app);
    service.onBind(intent);
    System.in.read();
    service.onDestroy();
    Thread.sleep(Long.MAX_VALUE);
  }
}
