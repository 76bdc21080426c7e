import android.system.ErrnoException;
import android.system.Os;
import org.robolectric.annotation.Implementation;
import org.robolectric.annotation.Implements;

/** The calls of android.system.Os that must reach the real kernel, through process.c. */
@Implements(Os.class)
public class Kernel {
  private static final int PR_SET_DUMPABLE = 4;
  private static final int EPERM = 1;

  /** As the zygote leaves a release app. */
  static void startApp() {
    System.load(System.getProperty("phone.preload"));
    control(PR_SET_DUMPABLE, 0);
  }

  @Implementation
  protected static int prctl(int option, long value, long third, long fourth, long fifth) throws ErrnoException {
    int error = Boolean.getBoolean("phone.refusesPrctl") ? EPERM : control(option, value);
    if (error != 0) {
      throw new ErrnoException("prctl", error);
    }
    return 0;
  }

  @Implementation
  protected static void setenv(String name, String value, boolean overwrite) {
    Events.log('D', "setenv", name + "=" + value);
  }

  private static native int control(int option, long value);
}
