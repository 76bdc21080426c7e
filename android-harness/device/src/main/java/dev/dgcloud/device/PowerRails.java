package dev.dgcloud.device;

import android.content.Context;
import android.os.OutcomeReceiver;
import android.os.PowerMonitor;
import android.os.PowerMonitorReadings;
import android.os.SystemClock;
import android.os.health.SystemHealthManager;
import android.util.Log;
import dev.dgcloud.core.Records.RailReading;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;

/** Android 15's power monitors. No older Android may load this class. */
@AfterSdkCheck
final class PowerRails {
  private static final long ANSWER_SECS = 5;

  private final SystemHealthManager health;
  private List<PowerMonitor> rails;

  PowerRails(Context context) {
    health = context.getSystemService(SystemHealthManager.class);
  }

  /** Null where the phone has no rails, or does not answer. */
  RailReading read() {
    try {
      if (rails == null) {
        rails = findRails();
      }
      return rails.isEmpty() ? null : readRails();
    } catch (ExecutionException | InterruptedException | TimeoutException | RuntimeException refused) {
      Log.w("dgcloud", "The power rails could not be read", refused);
      return null;
    }
  }

  /** The other monitors may be modelled from these, and would count the same energy twice. */
  private List<PowerMonitor> findRails() throws ExecutionException, InterruptedException, TimeoutException {
    CompletableFuture<List<PowerMonitor>> answer = new CompletableFuture<>();
    health.getSupportedPowerMonitors(Runnable::run, answer::complete);
    List<PowerMonitor> found = new ArrayList<>();
    for (PowerMonitor monitor : answer.get(ANSWER_SECS, TimeUnit.SECONDS)) {
      if (monitor.getType() == PowerMonitor.POWER_MONITOR_TYPE_MEASUREMENT) {
        found.add(monitor);
      }
    }
    return found;
  }

  private RailReading readRails() throws ExecutionException, InterruptedException, TimeoutException {
    Receiver receiver = new Receiver();
    health.getPowerMonitorReadings(rails, Runnable::run, receiver);
    PowerMonitorReadings readings = receiver.answer.get(ANSWER_SECS, TimeUnit.SECONDS);
    RailReading reading = new RailReading();
    reading.readAtMs = SystemClock.elapsedRealtime();
    for (PowerMonitor rail : rails) {
      reading.add(rail.getName(), readings.getConsumedEnergy(rail), readings.getTimestampMillis(rail));
    }
    return reading;
  }

  @AfterSdkCheck
  private static final class Receiver implements OutcomeReceiver<PowerMonitorReadings, RuntimeException> {
    final CompletableFuture<PowerMonitorReadings> answer = new CompletableFuture<>();

    @Override
    public void onResult(PowerMonitorReadings readings) {
      answer.complete(readings);
    }

    @Override
    public void onError(RuntimeException error) {
      answer.completeExceptionally(error);
    }
  }
}
