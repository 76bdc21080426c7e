package dev.dgcloud.device;

import android.content.Context;
import com.sun.jna.Library;
import com.sun.jna.NativeLibrary;
import com.sun.jna.Pointer;
import com.sun.jna.Structure;
import dalvik.system.BaseDexClassLoader;
import java.io.File;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;

/** TFLite's C API, in the very library that this class loader's Interpreter runs on. */
final class CApi {
  /** kTfLiteError. After a delegate's other errors, the interpreter is as it was before. */
  static final int FATAL_ERROR = 1;

  private static final String[] LIBRARY_NAMES = {"LiteRt", "tensorflowlite_jni", "tensorflowlite_jni_stable"};

  // With these, dlopen finds a library only if it is loaded already, and keeps its symbols from other libraries.
  private static final int RTLD_LAZY = 1;
  private static final int RTLD_NOLOAD = 4;

  private final NativeLibrary library;

  /** TfLiteXNNPackDelegateOptions. It begins alike in every release, and each adds to its end. */
  @Structure.FieldOrder({"numThreads", "rest"})
  public static final class XnnpackOptions extends Structure implements Structure.ByValue {
    public int numThreads;
    public int[] rest = new int[127];
  }

  CApi(Context apk) {
    // Outside Android's own VM, JNA would not look among the APK's libraries for its own.
    System.setProperty("jna.nosys", "false");
    Map<String, Integer> options = Collections.singletonMap(Library.OPTION_OPEN_FLAGS, RTLD_LAZY | RTLD_NOLOAD);
    library = open(libraryFiles(apk), options);
  }

  private static NativeLibrary open(List<String> files, Map<String, Integer> options) {
    UnsatisfiedLinkError absent = new UnsatisfiedLinkError("None of these is loaded: " + files);
    for (String file : files) {
      try {
        return NativeLibrary.getInstance(file, options);
      } catch (UnsatisfiedLinkError error) {
        absent.addSuppressed(error);
      }
    }
    throw absent;
  }

  /** Paths where they can be told, since another class loader may have a library of the same name. */
  private static List<String> libraryFiles(Context apk) {
    ClassLoader loader = CApi.class.getClassLoader();
    List<String> paths = new ArrayList<>();
    List<String> names = new ArrayList<>();
    for (String name : LIBRARY_NAMES) {
      File inFolder = new File(apk.getApplicationInfo().nativeLibraryDir, System.mapLibraryName(name));
      String found = loader instanceof BaseDexClassLoader ? ((BaseDexClassLoader) loader).findLibrary(name) : null;
      if (found != null) {
        paths.add(found);
      } else if (inFolder.isFile()) {
        paths.add(inFolder.getAbsolutePath());
      }
      names.add(name);
    }
    return paths.isEmpty() ? names : paths;
  }

  void call(String function, Object... arguments) {
    library.getFunction(function).invokeVoid(arguments);
  }

  /** Calls a function that returns a TfLiteStatus. */
  int status(String function, Object... arguments) {
    return library.getFunction(function).invokeInt(arguments);
  }

  void check(String function, Object... arguments) {
    if (status(function, arguments) != 0) {
      throw new IllegalStateException(function + " failed");
    }
  }

  /** Calls a function that returns null when it fails. */
  Pointer pointer(String function, Object... arguments) {
    Pointer result = library.getFunction(function).invokePointer(arguments);
    if (result == null) {
      throw new IllegalStateException(function + " failed");
    }
    return result;
  }

  /** As the Interpreter makes its own. */
  Pointer createXnnpack(int threads) {
    XnnpackOptions options =
        (XnnpackOptions)
            library.getFunction("TfLiteXNNPackDelegateOptionsDefault").invoke(XnnpackOptions.class, new Object[0]);
    options.numThreads = threads > 1 ? threads : 0;
    options.write();
    return pointer("TfLiteXNNPackDelegateCreate", options.getPointer());
  }
}
