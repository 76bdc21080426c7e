package dev.dgcloud.device;

import android.content.Context;
import android.system.ErrnoException;
import android.system.Os;
import android.util.Log;
import com.sun.jna.Callback;
import com.sun.jna.Function;
import com.sun.jna.Library;
import com.sun.jna.NativeLibrary;
import com.sun.jna.Pointer;
import com.sun.jna.Structure;
import java.io.File;
import java.util.Collections;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * This class loader's build of llama.cpp, through JNA. dgcloud/host/engines/llama_library.py makes the same calls.
 *
 * <p>Its structs of parameters change from build to build, but their first fields never have. So they travel as values
 * that are larger than any of them, which every 64-bit calling convention allows.
 */
final class LlamaLibrary {
  private static final String TAG = "llama.cpp";
  /** JNA's default would also make its symbols global, and so offer them to another build. */
  private static final int RTLD_LAZY = 1;

  private static final int WARNING_LEVEL = 3;
  private static final int ERROR_LEVEL = 4;
  private static final int CPU_DEVICE = 0;
  private static final int LAST_GPU_DEVICE = 2;
  private static final Pattern CPU_VARIANT = Pattern.compile("loaded CPU backend from .*ggml-cpu-(.+)\\.so");

  /** The build has one log, and game loops share a process. */
  private static LlamaLibrary only;

  /** The one that it chose, where the build has several; or null. */
  final String cpuVariant;

  private final NativeLibrary engine;
  private final StringBuffer log = new StringBuffer();
  private final LogCallback logCallback = (level, text, unused) -> note(level, text);
  private volatile String firstError;

  /** Any struct of llama.cpp's that is passed or returned by value. */
  @Structure.FieldOrder({"words"})
  public static final class Opaque extends Structure implements Structure.ByValue {
    public int[] words = new int[256];
  }

  /** ggml_log_callback. */
  public interface LogCallback extends Callback {
    void invoke(int level, String text, Pointer data);
  }

  private LlamaLibrary(Context apk) throws ErrnoException {
    // Outside Android's own VM, JNA would not look among the APK's libraries for its own.
    System.setProperty("jna.nosys", "false");
    Os.setenv("GGML_NO_BACKTRACE", "1", true); // Or an abort would fork, to start a debugger.
    String folder = apk.getApplicationInfo().nativeLibraryDir;
    Map<String, Integer> options = Collections.singletonMap(Library.OPTION_OPEN_FLAGS, RTLD_LAZY);
    engine = NativeLibrary.getInstance(new File(folder, "libllama.so").getAbsolutePath(), options);
    call("llama_log_set", logCallback, null);
    explainAborts();
    call("ggml_backend_load_all_from_path", folder);
    call("llama_backend_init");
    Matcher variant = CPU_VARIANT.matcher(logged());
    cpuVariant = variant.find() ? variant.group(1) : null;
  }

  static synchronized LlamaLibrary of(Context apk) throws ErrnoException {
    if (only == null) {
      only = new LlamaLibrary(apk);
    }
    return only;
  }

  /** An app's standard error goes nowhere, so the cause of an abort is given to the tombstone. */
  private void explainAborts() {
    try {
      call("ggml_set_abort_callback", engine.getFunction("android_set_abort_message"));
    } catch (UnsatisfiedLinkError absent) {
      Log.i(TAG, "The cause of an abort will not be known: " + absent.getMessage());
    }
  }

  private void note(int level, String text) {
    log.append(text);
    if (level == ERROR_LEVEL && firstError == null) {
      firstError = text.trim();
    }
    if (level == ERROR_LEVEL || level == WARNING_LEVEL) {
      Log.w(TAG, text);
    }
  }

  void clearLog() {
    log.setLength(0);
    firstError = null;
  }

  String logged() {
    return log.toString();
  }

  /** The later ones only say that the caller failed too. */
  String firstError() {
    return firstError == null ? "it gave no reason" : firstError;
  }

  /** Also finds those of the libraries that the engine needs. */
  Function function(String name) {
    return engine.getFunction(name);
  }

  void call(String name, Object... arguments) {
    function(name).invokeVoid(arguments);
  }

  int integer(String name, Object... arguments) {
    return function(name).invokeInt(arguments);
  }

  Pointer pointer(String name, Object... arguments) {
    return function(name).invokePointer(arguments);
  }

  Opaque struct(String name, Object... arguments) {
    return (Opaque) function(name).invoke(Opaque.class, arguments);
  }

  /** The first device of one of dgcloud's back ends, or null. */
  Pointer device(String backend) {
    long count = function("ggml_backend_dev_count").invokeLong(new Object[0]);
    for (long index = 0; index < count; index++) {
      Pointer device = pointer("ggml_backend_dev_get", index);
      if (backend.equals(backendOf(device))) {
        return device;
      }
    }
    return null;
  }

  String nameOf(Pointer device) {
    return pointer("ggml_backend_dev_name", device).getString(0);
  }

  /** Null for one such as BLAS, which only helps the CPU. */
  private String backendOf(Pointer device) {
    int kind = integer("ggml_backend_dev_type", device);
    String name = nameOf(device);
    if (kind == CPU_DEVICE) {
      return "cpu";
    }
    if (name.startsWith("HTP")) {
      return "npu";
    }
    return kind <= LAST_GPU_DEVICE && !name.equals("BLAS") ? "gpu" : null;
  }

  /** Finds a function of the CPU's back end, which may be a library that llama.cpp opened itself. */
  Function cpuFunction(String name) {
    Pointer registry = pointer("ggml_backend_dev_backend_reg", device("cpu"));
    Pointer address = pointer("ggml_backend_reg_get_proc_address", registry, name);
    if (address == null) {
      throw moved("it has no " + name);
    }
    return Function.getFunction(address);
  }

  static IllegalStateException moved(String how) {
    return new IllegalStateException(
        "This build of llama.cpp has an interface that dgcloud does not know: " + how + ". Name another build");
  }
}
