import java.io.BufferedReader;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.util.Base64;
import java.util.zip.InflaterInputStream;
import org.json.JSONException;
import org.json.JSONObject;

/** Sends this process SIGKILL, as the low-memory killer would, once a chosen case has said that it begins. */
final class Killer {
  private static final Integer CASE = Integer.getInteger("phone.killInCase");

  /** The log and, except in a game loop, the instrumentation status. */
  private static int copiesDue = Integer.getInteger("phone.loop") == null ? 2 : 1;

  private Killer() {}

  static synchronized void saw(String line) {
    try {
      if (CASE != null && line.matches("DGCLOUD1 .* 1/1 .*;") && beginsTheCase(line) && --copiesDue == 0) {
        new ProcessBuilder("sh", "-c", "kill -KILL $PPID").start().waitFor();
        Thread.sleep(Long.MAX_VALUE);
      }
    } catch (IOException | InterruptedException | JSONException error) {
      throw new IllegalStateException(line, error);
    }
  }

  private static boolean beginsTheCase(String line) throws IOException, JSONException {
    byte[] packed = Base64.getDecoder().decode(line.substring(line.lastIndexOf(' ') + 1, line.length() - 1));
    InputStream json = new InflaterInputStream(new ByteArrayInputStream(packed));
    JSONObject record = new JSONObject(new BufferedReader(new InputStreamReader(json, "UTF-8")).readLine());
    return record.getString("type").equals("begin") && record.getInt("case") == CASE;
  }
}
