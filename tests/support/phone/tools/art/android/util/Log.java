package android.util;

import java.io.PrintWriter;
import java.io.StringWriter;

public final class Log {
  /** Takes each entry. */
  public interface Logd {
    void write(char level, String tag, String message);
  }

  public static Logd logd;

  public static int d(String tag, String message) {
    return write('D', tag, message);
  }

  public static int i(String tag, String message) {
    return write('I', tag, message);
  }

  public static int w(String tag, String message) {
    return write('W', tag, message);
  }

  public static int w(String tag, String message, Throwable error) {
    return write('W', tag, message + "\n" + getStackTraceString(error));
  }

  public static int e(String tag, String message) {
    return write('E', tag, message);
  }

  public static int e(String tag, String message, Throwable error) {
    return write('E', tag, message + "\n" + getStackTraceString(error));
  }

  public static String getStackTraceString(Throwable error) {
    StringWriter trace = new StringWriter();
    error.printStackTrace(new PrintWriter(trace, true));
    return trace.toString();
  }

  private static int write(char level, String tag, String message) {
    logd.write(level, tag, message);
    return message.length();
  }
}
