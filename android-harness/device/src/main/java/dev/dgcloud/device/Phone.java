package dev.dgcloud.device;

import android.app.ActivityManager;
import android.content.Context;
import android.content.Intent;
import android.content.IntentFilter;
import android.content.pm.ApplicationInfo;
import android.os.BatteryManager;
import android.os.Build;
import android.os.Debug;
import android.os.PowerManager;
import android.os.Process;
import dev.dgcloud.core.Device;
import dev.dgcloud.core.KernelFiles;
import dev.dgcloud.core.Launcher;
import dev.dgcloud.core.Records.DeviceFacts;
import dev.dgcloud.core.Records.RailReading;
import java.io.File;
import java.util.Arrays;
import java.util.List;
import java.util.Map;

/** What Android tells of the device that it runs on. */
final class Phone implements Device {
  /** Asked more often, Android may answer NaN. */
  private static final long HEADROOM_INTERVAL_NS = 10_000_000_000L;

  private final Context context;
  private final PowerManager power;
  private final Foreground front;
  private final KernelFiles kernel = new KernelFiles(new File("/"));
  private final List<Float> headroomSteps;
  private final Launcher launcher;
  private PowerRails rails;
  private Float headroom;
  private long headroomDueNs = System.nanoTime();

  Phone(Context context, Foreground front, Launcher launcher) {
    this.launcher = launcher;
    this.context = context;
    this.power = context.getSystemService(PowerManager.class);
    this.front = front;
    this.headroomSteps = makersSteps(power);
  }

  @Override
  public DeviceFacts facts() {
    DeviceFacts facts = new DeviceFacts();
    facts.manufacturer = Build.MANUFACTURER;
    facts.model = Build.MODEL;
    facts.soc = soc();
    facts.osVersion = Build.VERSION.RELEASE;
    facts.osBuild = Build.FINGERPRINT;
    facts.sdk = Build.VERSION.SDK_INT;
    facts.abi = abi();
    facts.cpuCount = Runtime.getRuntime().availableProcessors();
    facts.ramBytes = ramBytes();
    facts.emulator =
        Build.HARDWARE.matches("goldfish|ranchu|cutf_cvm|gce_x86|vbox86|robolectric")
            || Build.PRODUCT.matches("(google_)?sdk.*|.*_gphone.*");
    facts.debuggable =
        (context.getApplicationInfo().flags & ApplicationInfo.FLAG_DEBUGGABLE) != 0 || Build.TYPE.equals("eng");
    return facts;
  }

  @Override
  @AfterSdkCheck
  public Integer thermalStatus() {
    return Build.VERSION.SDK_INT >= 29 ? Integer.valueOf(power.getCurrentThermalStatus()) : null;
  }

  @Override
  @AfterSdkCheck
  public Float thermalHeadroom() {
    if (Build.VERSION.SDK_INT >= 30 && System.nanoTime() - headroomDueNs >= 0) {
      headroomDueNs = System.nanoTime() + HEADROOM_INTERVAL_NS;
      float reading = power.getThermalHeadroom(0);
      headroom = Float.isNaN(reading) ? null : Float.valueOf(reading);
    }
    return headroom;
  }

  @Override
  public List<Float> headroomSteps() {
    return headroomSteps;
  }

  @AfterSdkCheck
  private static List<Float> makersSteps(PowerManager power) {
    if (Build.VERSION.SDK_INT < 35) {
      return null;
    }
    try {
      Map<Integer, Float> byStatus = power.getThermalHeadroomThresholds();
      List<Float> steps =
          Arrays.asList(
              byStatus.get(PowerManager.THERMAL_STATUS_LIGHT),
              byStatus.get(PowerManager.THERMAL_STATUS_MODERATE),
              byStatus.get(PowerManager.THERMAL_STATUS_SEVERE));
      return steps.contains(null) ? null : steps;
    } catch (RuntimeException unsupported) {
      return null;
    }
  }

  @Override
  public List<Double> clockCeilings() {
    return kernel.clockCeilings();
  }

  @Override
  public String cpuset() {
    return kernel.cpuset();
  }

  @Override
  public Long swapBytes() {
    return kernel.swapBytes();
  }

  @Override
  public Long cpuTimeMs() {
    return Process.getElapsedCpuTime();
  }

  @Override
  public Integer batteryPercent() {
    Intent battery = battery();
    int level = battery == null ? -1 : battery.getIntExtra(BatteryManager.EXTRA_LEVEL, -1);
    int scale = battery == null ? -1 : battery.getIntExtra(BatteryManager.EXTRA_SCALE, -1);
    return level < 0 || scale <= 0 ? null : Integer.valueOf(100 * level / scale);
  }

  @Override
  public Boolean charging() {
    Intent battery = battery();
    if (battery == null) {
      return null;
    }
    int status = battery.getIntExtra(BatteryManager.EXTRA_STATUS, BatteryManager.BATTERY_STATUS_UNKNOWN);
    return status == BatteryManager.BATTERY_STATUS_CHARGING || status == BatteryManager.BATTERY_STATUS_FULL;
  }

  @Override
  public Boolean foreground() {
    return front.isResumed() && power.isInteractive();
  }

  @Override
  public void returnToFront() {
    front.returnToFront();
  }

  @Override
  public RailReading railReading() {
    if (Build.VERSION.SDK_INT < 35) {
      return null;
    }
    if (rails == null) {
      rails = new PowerRails(context);
    }
    return rails.read();
  }

  @Override
  public Launcher launcher() {
    return launcher;
  }

  @Override
  public long nativeHeapBytes() {
    return Debug.getNativeHeapAllocatedSize();
  }

  /** That of this process. */
  static String abi() {
    String[] abis = Process.is64Bit() ? Build.SUPPORTED_64_BIT_ABIS : Build.SUPPORTED_32_BIT_ABIS;
    return abis.length == 0 ? null : abis[0];
  }

  /** The last battery broadcast, or null where the device has no battery. */
  private Intent battery() {
    Intent state = context.registerReceiver(null, new IntentFilter(Intent.ACTION_BATTERY_CHANGED));
    return state != null && state.getBooleanExtra(BatteryManager.EXTRA_PRESENT, true) ? state : null;
  }

  private Long ramBytes() {
    ActivityManager.MemoryInfo memory = new ActivityManager.MemoryInfo();
    context.getSystemService(ActivityManager.class).getMemoryInfo(memory);
    return memory.totalMem > 0 ? Long.valueOf(memory.totalMem) : null;
  }

  @AfterSdkCheck
  private static String soc() {
    if (Build.VERSION.SDK_INT >= 31 && !Build.UNKNOWN.equals(Build.SOC_MODEL)) {
      return Build.SOC_MANUFACTURER + " " + Build.SOC_MODEL;
    }
    return Build.HARDWARE;
  }
}
