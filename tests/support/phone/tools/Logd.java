import android.util.Log;
import org.robolectric.annotation.Implementation;
import org.robolectric.annotation.Implements;

/** The native half of android.util.Log. The Java half is Android's own. */
@Implements(Log.class)
public class Logd {
  @Implementation
  protected static int println_native(int buffer, int priority, String tag, String message) {
    Events.log("??VDIWEF".charAt(priority), tag, message);
    Killer.saw(message);
    return message.length();
  }

  @Implementation
  protected static int logger_entry_max_payload_native() {
    return 4068;
  }

  @Implementation
  protected static boolean isLoggable(String tag, int priority) {
    return priority >= Log.INFO;
  }
}
