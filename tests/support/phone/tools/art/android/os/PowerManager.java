package android.os;

/** A cool phone with its screen on. */
public final class PowerManager {
  public boolean isInteractive() {
    return true;
  }

  public int getCurrentThermalStatus() {
    return 0;
  }
}
