package dev.dgcloud.device;

import android.content.Context;
import dev.dgcloud.core.LoadRequest;
import dev.dgcloud.core.Loader;
import dev.dgcloud.core.Records.Backend;
import dev.dgcloud.core.Session;
import java.io.File;
import java.util.Arrays;
import java.util.Locale;
import org.pytorch.executorch.Module;
import org.pytorch.executorch.Tensor;

/** ExecuTorch. */
final class RuntimeAdapter extends PackedAdapter {
  RuntimeAdapter(Context apk) {
    super(apk);
  }

  @Override
  public Loader open(LoadRequest request) throws Exception {
    Class.forName(Module.class.getName()); // Loads the library, outside any timed load.
    HybridTensors tensors = new HybridTensors(Tensor.class);
    String method = request.method == null ? "forward" : request.method;
    return new Loader() {
      /** Delegates are chosen at export, and a method that loads uses every one of its own. */
      @Override
      public Backend observe() {
        Module module = loadModule(request);
        try {
          return backend(module.getMethodMetadata(method).getBackends());
        } finally {
          module.destroy();
        }
      }

      @Override
      public Session load(File cache) {
        Module module = loadModule(request);
        try {
          module.loadMethod(method);
        } catch (RuntimeException error) {
          module.destroy();
          throw error;
        }
        return new ExecuTorchSession(module, method, tensors);
      }
    };
  }

  private static Module loadModule(LoadRequest request) {
    int mode = request.mmap ? Module.LOAD_MODE_MMAP : Module.LOAD_MODE_FILE;
    Integer threads = request.scenario.numThreads;
    return Module.load(request.file.getPath(), mode, threads == null ? 0 : threads);
  }

  private static Backend backend(String[] delegates) {
    if (delegates.length == 0) {
      return new Backend("cpu");
    }
    String delegate = Arrays.asList(delegates).contains("XnnpackBackend") ? "XnnpackBackend" : delegates[0];
    Backend backend = new Backend(delegate.replaceFirst("Backend$", "").toLowerCase(Locale.ROOT));
    backend.detail = String.join(", ", delegates);
    return backend;
  }
}
