import android.os.Bundle;
import android.util.Log;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.util.TreeSet;

/**
 * Everything that the phone says, for executing.py: three fields, each ended by a NUL. bionic.c appends the
 * native log to the same file, and an event is one write, so the file has the true order.
 */
final class Events {
  private static final FileOutputStream FILE = open();

  private Events() {}

  static void log(char level, String tag, String message) {
    write(String.valueOf(level), tag, message);
  }

  /** Those that `am instrument` was given. */
  static Bundle arguments() {
    Bundle arguments = new Bundle();
    for (String name : System.getProperties().stringPropertyNames()) {
      if (name.startsWith("argument.")) {
        arguments.putString(name.substring("argument.".length()), System.getProperty(name));
      }
    }
    return arguments;
  }

  static void status(int code, Bundle status) {
    print("INSTRUMENTATION_STATUS", status, "INSTRUMENTATION_STATUS_CODE", code);
    Killer.saw(status.getString("dgcloud", ""));
  }

  static void result(int code, Bundle result) {
    print("INSTRUMENTATION_RESULT", result, "INSTRUMENTATION_CODE", code);
  }

  /** Ends the process as an uncaught exception does. */
  static void crash(String packageName, Thread thread, Throwable error) {
    String heading = "FATAL EXCEPTION: " + thread.getName() + "\nProcess: " + packageName;
    Log.e("AndroidRuntime", heading + ", PID: " + System.getProperty("phone.pid"), error);
    Runtime.getRuntime().halt(10);
  }

  /** Ends the process at once, as Android does; this also keeps Robolectric from deleting the app's files. */
  static void finish() {
    write("finished", "", "");
    Runtime.getRuntime().halt(0);
  }

  /** As `am instrument -r` does. */
  @SuppressWarnings("deprecation")
  private static void print(String prefix, Bundle values, String codePrefix, int code) {
    StringBuilder text = new StringBuilder();
    for (String key : new TreeSet<>(values.keySet())) {
      text.append(prefix + ": " + key + "=" + values.get(key) + "\n");
    }
    write("am", "", text + codePrefix + ": " + code + "\n");
  }

  private static void write(String kind, String tag, String text) {
    try {
      FILE.write((kind + '\0' + tag + '\0' + text.replace('\0', '\uFFFD') + '\0').getBytes(StandardCharsets.UTF_8));
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  private static FileOutputStream open() {
    try {
      return new FileOutputStream(System.getenv("PHONE_EVENTS"), true);
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }
}
