package androidx.test.espresso;

/** Hides the APK's own, which would wait for a main thread that this process does not have. */
public final class Espresso {
  public static void onIdle() {}
}
