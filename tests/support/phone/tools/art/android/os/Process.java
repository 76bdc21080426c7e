package android.os;

import android.system.ErrnoException;
import android.system.Os;
import android.system.OsConstants;

public class Process {
  public static native long getElapsedCpuTime();

  public static boolean is64Bit() {
    return true;
  }

  public static int myPid() {
    return Os.getpid();
  }

  public static void killProcess(int pid) {
    try {
      Os.kill(pid, OsConstants.SIGKILL);
    } catch (ErrnoException gone) {
      // Android ignores this too.
    }
  }

  /** Ignored, because a test must not outrank the rest of this computer. */
  public static void setThreadPriority(int priority) {}
}
