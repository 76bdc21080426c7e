package dev.dgcloud.device;

import android.content.Context;
import com.facebook.soloader.nativeloader.NativeLoader;
import com.facebook.soloader.nativeloader.SystemDelegate;
import dev.dgcloud.core.LoadRequest;
import dev.dgcloud.core.Loader;
import dev.dgcloud.core.Records.Backend;
import dev.dgcloud.core.Session;
import dev.dgcloud.core.Unsupported;
import java.io.File;
import org.pytorch.Module;
import org.pytorch.Tensor;

/** PyTorch Mobile. The full and the lite build differ in their library's name and in how they load. */
abstract class TorchScriptAdapter extends PackedAdapter {
  private static final String FULL_LIBRARY = "pytorch_jni";

  private final String library;
  private int currentThreads;

  TorchScriptAdapter(Context apk, String library) {
    super(apk);
    this.library = library;
  }

  abstract Module loadModule(String path);

  abstract void setThreads(int count) throws Exception;

  @Override
  public Loader open(LoadRequest request) throws Exception {
    if (!request.requests("cpu")) {
      throw Unsupported.backend(request, "PyTorch Mobile");
    }
    loadLibrary();
    Integer chosen = request.scenario.numThreads;
    int threads = chosen == null ? defaultThreads(Runtime.getRuntime().availableProcessors()) : chosen;
    useThreads(threads);
    HybridTensors tensors = new HybridTensors(Tensor.class);
    return new Loader() {
      @Override
      public Backend observe() {
        return new Backend("cpu");
      }

      @Override
      public int harnessVersion() {
        return chosen == null ? 2 : 1;
      }

      @Override
      public void activate() throws Exception {
        useThreads(threads);
      }

      @Override
      public Session load(File cache) {
        return new TorchScriptSession(loadModule(request.file.getPath()), request.method, tensors);
      }
    };
  }

  /** PyTorch's own guess at a phone's number of big cores, which its Java API cannot tell or restore. */
  private static int defaultThreads(int cores) {
    if (cores == 6) {
      return 2;
    }
    if (cores == 5 || cores == 10) {
      return 4;
    }
    return cores > 4 ? cores / 2 : cores;
  }

  /** The setting is the whole process's, so even a scenario without one must undo the last. */
  private void useThreads(int count) throws Exception {
    if (count != currentThreads) {
      setThreads(count);
      currentThreads = count;
    }
  }

  /** Some releases' PyTorchAndroid class asks for the other build's library, which they do not ship. */
  private void loadLibrary() {
    if (!NativeLoader.isInitialized()) {
      NativeLoader.init(
          new SystemDelegate() {
            @Override
            public boolean loadLibrary(String name, int flags) {
              return super.loadLibrary(name.startsWith(FULL_LIBRARY) ? library : name, flags);
            }
          });
    }
    NativeLoader.loadLibrary(library);
  }
}
