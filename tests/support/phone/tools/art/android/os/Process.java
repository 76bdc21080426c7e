package android.os;

import android.system.Os;

public class Process {
  public static native long getElapsedCpuTime();

  public static boolean is64Bit() {
    return true;
  }

  public static int myPid() {
    return Os.getpid();
  }

  /** Ignored, because a test must not outrank the rest of this computer. */
  public static void setThreadPriority(int priority) {}
}
