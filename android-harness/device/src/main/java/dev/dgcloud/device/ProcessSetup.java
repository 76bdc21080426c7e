package dev.dgcloud.device;

import android.content.Context;
import android.system.ErrnoException;
import android.system.Os;
import android.util.Log;

/** What the process needs before any runtime is loaded. */
final class ProcessSetup {
  private static final int PR_SET_DUMPABLE = 4;

  private ProcessSetup() {}

  static void apply(Context apk) {
    try {
      Os.setenv("ORT_DISABLE_TELEMETRY", "1", true);
      pointDspAt(apk);
      // A release app is not dumpable, and may then not reset its own peak of memory.
      Os.prctl(PR_SET_DUMPABLE, 1, 0, 0, 0);
    } catch (ErrnoException refused) {
      Log.w("dgcloud", "The process could not be prepared; each cell says whether its peak was reset", refused);
    }
  }

  /** Qualcomm's DSP loads its half of a back end from one folder, for the whole process. */
  static void pointDspAt(Context apk) throws ErrnoException {
    Os.setenv("ADSP_LIBRARY_PATH", apk.getApplicationInfo().nativeLibraryDir, true);
  }
}
