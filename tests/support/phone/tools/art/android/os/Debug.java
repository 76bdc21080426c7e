package android.os;

public final class Debug {
  /** What glibc's allocator has handed out, where a phone asks its own. */
  public static native long getNativeHeapAllocatedSize();
}
