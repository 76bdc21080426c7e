package android.app;

public class ActivityManager {
  private static final long RAM_BYTES = 7_940_000_000L;

  public static class MemoryInfo {
    public long totalMem;
  }

  public void getMemoryInfo(MemoryInfo info) {
    info.totalMem = RAM_BYTES;
  }
}
