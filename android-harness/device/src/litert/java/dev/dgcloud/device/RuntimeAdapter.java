package dev.dgcloud.device;

import android.content.Context;
import android.content.ContextWrapper;
import com.google.ai.edge.litert.BuiltinNpuAcceleratorProvider;
import com.google.ai.edge.litert.Environment;
import com.google.ai.edge.litert.LiteRtException;
import dev.dgcloud.core.LoadRequest;
import dev.dgcloud.core.Loader;
import dev.dgcloud.core.Unsupported;
import java.io.File;
import java.util.Collections;
import java.util.HashMap;
import java.util.Map;

/** LiteRT. Its Interpreter has no delegates, and its accelerators are reached through CompiledModel. */
final class RuntimeAdapter extends PackedAdapter {
  /** One for each accelerator, as an app would keep. Making it is the runtime's start-up, and part of no load. */
  private final Map<String, Environment> environments = new HashMap<>();

  RuntimeAdapter(Context apk) {
    super(apk);
  }

  @Override
  public Loader open(LoadRequest request) throws Exception {
    switch (request.scenario.backend) {
      case "cpu":
        return new InterpreterLoader(apk, request, InterpreterLoader.NO_DELEGATE);
      case "xnnpack":
        if (request.launchCache == null) {
          return new InterpreterLoader(apk, request, InterpreterLoader.NO_DELEGATE);
        }
        // Only CompiledModel's options name a file for XNNPACK's weight cache.
        return new CompiledLoader(apk, environment(request), request);
      case "gpu":
      case "npu":
        return new CompiledLoader(apk, environment(request), request);
      default:
        throw new Unsupported(
            "litert has no " + request.scenario.backend
                + " back end; for nnapi or hexagon, set runtime = \"tflite\" on the model");
    }
  }

  private Environment environment(LoadRequest request) throws Unsupported {
    String backend = request.scenario.backend;
    try {
      if (!environments.containsKey(backend)) {
        environments.put(backend, request.requests("npu") ? npuEnvironment(request.launchCache) : Environment.create());
      }
    } catch (LiteRtException error) {
      throw new Unsupported("The " + backend + " accelerator cannot run this model here", error);
    }
    return environments.get(backend);
  }

  /** LiteRT's own cache is on only for a later launch, as every load but the first would skip the compiler. */
  private Environment npuEnvironment(File cache) throws LiteRtException {
    Context caching =
        new ContextWrapper(apk) {
          @Override
          public File getCacheDir() {
            return cache;
          }
        };
    return Environment.create(caching, new BuiltinNpuAcceleratorProvider(apk), Collections.emptyMap(), cache != null);
  }
}
