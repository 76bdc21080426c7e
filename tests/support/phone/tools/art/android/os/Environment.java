package android.os;

import java.io.File;

public class Environment {
  /** The execution's own /data. */
  public static File getDataDirectory() {
    return new File(System.getenv("ANDROID_DATA"));
  }
}
