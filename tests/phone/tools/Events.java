import java.io.FileOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;

/**
 * Everything that the phone says, for robolectric.py: three fields, each ended by a NUL. bionic.c appends the
 * native log to the same file, and an event is one write, so the file has the true order.
 */
final class Events {
  private static final FileOutputStream FILE = open();

  private Events() {}

  static void log(char level, String tag, String message) {
    write(String.valueOf(level), tag, message);
  }

  /** What `am instrument -r` prints. */
  static void instrumentation(String text) {
    write("am", "", text);
  }

  /** Ends the process at once, as Android does; this also keeps Robolectric from deleting the app's files. */
  static void finish() {
    write("finished", "", "");
    Runtime.getRuntime().halt(0);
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
