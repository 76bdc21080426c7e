package dev.dgcloud.device;

import android.content.Context;
import com.google.ai.edge.litert.BuiltinNpuAcceleratorProvider;
import com.google.ai.edge.litert.Environment;
import com.google.ai.edge.litert.LiteRtException;
import dev.dgcloud.core.LoadRequest;
import dev.dgcloud.core.Loader;
import dev.dgcloud.core.Unsupported;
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
      case "xnnpack":
        return new InterpreterLoader(apk, request, InterpreterLoader.NO_DELEGATE);
      case "gpu":
      case "npu":
        return new CompiledLoader(apk, environment(request.scenario.backend), request);
      default:
        throw new Unsupported(
            "litert has no " + request.scenario.backend
                + " back end; for nnapi or hexagon, set runtime = \"tflite\" on the model");
    }
  }

  private Environment environment(String backend) throws Unsupported {
    try {
      if (!environments.containsKey(backend)) {
        environments.put(backend, backend.equals("gpu") ? Environment.create() : npuEnvironment());
      }
    } catch (LiteRtException error) {
      throw new Unsupported("The " + backend + " accelerator cannot run this model here", error);
    }
    return environments.get(backend);
  }

  /** With LiteRT's own cache on, every load but the first would skip the compiler. */
  private Environment npuEnvironment() throws LiteRtException {
    return Environment.create(apk, new BuiltinNpuAcceleratorProvider(apk), Collections.emptyMap(), false);
  }
}
