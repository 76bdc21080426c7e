package android.os;

/** What Build reads. art/phone.py passes each as a property of the VM. */
public class SystemProperties {
  public static String get(String name, String absent) {
    return System.getProperty(name, absent);
  }

  public static String get(String name) {
    return get(name, "");
  }

  public static int getInt(String name, int absent) {
    return Integer.getInteger(name, absent);
  }

  public static long getLong(String name, long absent) {
    return Long.getLong(name, absent);
  }

  public static boolean getBoolean(String name, boolean absent) {
    return Boolean.parseBoolean(get(name, String.valueOf(absent)));
  }
}
