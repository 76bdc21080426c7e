package dev.dgcloud.device;

import android.content.Context;
import android.content.ContextWrapper;
import android.content.pm.ApplicationInfo;
import dalvik.system.PathClassLoader;
import dev.dgcloud.core.Adapter;
import dev.dgcloud.core.LoadRequest;
import dev.dgcloud.core.Loader;
import java.io.File;
import java.io.IOException;
import java.lang.reflect.Constructor;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.Callable;

/**
 * One of several libraries in a process. Android gives each class loader a linker namespace of its own, so two
 * native files of one name stay apart.
 */
final class SeparateLibrary implements Adapter {
  private static final String ADAPTER_CLASS = "dev.dgcloud.device.RuntimeAdapter";

  /** Game loops share a process, and Android refuses a native file that another loader has opened. */
  private static final Map<Integer, SeparateLibrary> BY_PLACE = new HashMap<>();

  private final LibraryFiles files;
  private final Context context;
  private Adapter adapter;

  private SeparateLibrary(LibraryFiles files, Context apk) {
    this.files = files;
    this.context = withNativeFolder(apk, files.nativeFolder);
  }

  static synchronized SeparateLibrary at(int place, Context apk, File folder) {
    return BY_PLACE.computeIfAbsent(place, unused -> new SeparateLibrary(new LibraryFiles(place, folder), apk));
  }

  @Override
  public String version() {
    return adapter == null ? null : adapter.version();
  }

  /** The library starts only now, so that a crash there is that of a case, and spares the other libraries'. */
  @Override
  public Loader open(LoadRequest request) throws Exception {
    if (request.scenario.backend.matches("qnn|npu|hexagon")) {
      ProcessSetup.pointDspAt(context);
    }
    if (adapter == null) {
      files.unpack(context.getAssets());
      adapter = (Adapter) constructor().newInstance(context);
    }
    return adapter.open(request);
  }

  @Override
  public Map<String, String> mappedFiles() throws IOException {
    return files.mapped();
  }

  /** For a launch's process: opens the library's code, and returns what starts it. */
  Callable<Adapter> unpackedAlready() throws Exception {
    Constructor<?> constructor = constructor();
    return () -> {
      adapter = (Adapter) constructor.newInstance(context);
      return this;
    };
  }

  private Constructor<?> constructor() throws Exception {
    ClassLoader loader = new PathClassLoader(files.code.getPath(), files.nativeFolder.getPath(), new CoreOnly());
    Constructor<?> constructor = loader.loadClass(ADAPTER_CLASS).getDeclaredConstructor(Context.class);
    constructor.setAccessible(true);
    return constructor;
  }

  /** Accelerators look for their vendors' files in the APK's folder of libraries. */
  private static Context withNativeFolder(Context apk, File folder) {
    ApplicationInfo info = new ApplicationInfo(apk.getApplicationInfo());
    info.nativeLibraryDir = folder.getPath();
    return new ContextWrapper(apk) {
      @Override
      public ApplicationInfo getApplicationInfo() {
        return info;
      }
    };
  }

  /** A parent's classes win, so this one has only Android's and the core's, and none of this APK's runtime. */
  private static final class CoreOnly extends ClassLoader {
    CoreOnly() {
      super(ClassLoader.getSystemClassLoader().getParent());
    }

    @Override
    protected Class<?> findClass(String name) throws ClassNotFoundException {
      if (!name.startsWith("dev.dgcloud.core.")) {
        throw new ClassNotFoundException(name);
      }
      return Adapter.class.getClassLoader().loadClass(name);
    }
  }
}
