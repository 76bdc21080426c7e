package dev.dgcloud.device;

import android.content.Context;
import dev.dgcloud.core.LoadRequest;
import dev.dgcloud.core.Loader;
import dev.dgcloud.core.Records.Backend;
import dev.dgcloud.core.Session;
import dev.dgcloud.core.Unsupported;
import java.io.File;

/** LiteRT-LM. */
final class RuntimeAdapter extends PackedAdapter {
  /** By default it writes its packed weights beside the model, and every later load would read them. */
  private static final String NO_CACHE = ":nocache";

  RuntimeAdapter(Context apk) {
    super(apk);
  }

  @Override
  public Loader open(LoadRequest request) throws Exception {
    Api.type("LiteRtLmJni"); // Loads the library, outside any timed load.
    // This only has it count the tokens, and time the prefill.
    Reflection.call(
        Api.method("ExperimentalFlags", "setEnableBenchmark", boolean.class),
        Api.constant("ExperimentalFlags", "INSTANCE"),
        true);
    Object config = engineConfig(request);
    return new Loader() {
      @Override
      public Backend observe() throws Exception {
        File log = new File(request.scratch, "stderr.txt");
        try {
          Delegates.logging(log, () -> load(null)).close();
        } catch (RuntimeException error) {
          if (request.requests("cpu") && !String.valueOf(error.getMessage()).contains("backend constraint")) {
            throw error;
          }
          throw new Unsupported("LiteRT-LM cannot run this model on the " + request.scenario.backend + " here", error);
        }
        return request.requests("cpu") ? new Backend("cpu") : Delegates.backendIn(log);
      }

      @Override
      public Session load(File cache) throws Exception {
        return new Conversations(config);
      }
    };
  }

  private Object engineConfig(LoadRequest request) throws Exception {
    Object config = Api.make("EngineConfig", request.file.getPath(), backend(request));
    Api.set(config, "cacheDir", request.launchCache == null ? NO_CACHE : request.launchCache.getPath());
    if (request.requests("gpu")) {
      String type = request.scenario.allowFp16 ? "FLOAT16" : "FLOAT32";
      Api.set(config, "activationDataType", Api.constant("ActivationDataType", type));
    }
    return config;
  }

  private Object backend(LoadRequest request) throws Exception {
    switch (request.scenario.backend) {
      case "cpu":
        return Api.make("Backend$CPU", request.scenario.numThreads, null);
      case "gpu":
        return Api.make("Backend$GPU");
      case "npu":
        return Api.make("Backend$NPU", apk.getApplicationInfo().nativeLibraryDir);
      default:
        throw Unsupported.backend(request, "litert-lm");
    }
  }
}
