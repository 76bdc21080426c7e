import dalvik.system.DexFile;
import dalvik.system.PathClassLoader;
import java.util.Collections;

/** Prints what ART's verifier makes of each class of an APK, as `OUTCOME NAME`. No code of theirs runs. */
public final class Verifier {
  /** In the order of ART's FailureKind. A deferred class is checked again as it runs. */
  private static final String[] OUTCOMES = {"accepted", "deferred", "rejected"};

  private static native int failureKind(Class<?> type);

  public static void main(String[] arguments) throws Exception {
    System.loadLibrary("standins");
    String apk = arguments[0];
    ClassLoader loader = new PathClassLoader(apk, ClassLoader.getSystemClassLoader().getParent());
    for (String name : Collections.list(new DexFile(apk).entries())) {
      System.out.println(outcome(name, loader) + " " + name);
    }
  }

  private static String outcome(String name, ClassLoader loader) {
    try {
      return OUTCOMES[failureKind(loader.loadClass(name))];
    } catch (ClassNotFoundException | NoClassDefFoundError absentAncestor) {
      return "unloadable";
    } catch (LinkageError error) {
      return "rejected";
    }
  }
}
