package dev.dgcloud.device;

import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtSession;
import android.content.Context;
import dev.dgcloud.core.Adapter;
import dev.dgcloud.core.LoadRequest;
import dev.dgcloud.core.Loader;
import java.lang.reflect.Method;
import java.util.Base64;

/** ONNX Runtime. */
final class RuntimeAdapter implements Adapter {
  /** The model y = Relu(x), for one float. */
  private static final String PRIMER =
      "CAc6MwoMCgF4EgF5IgRSZWx1EgFnWg8KAXgSCgoICAESBAoCCAFiDwoBeRIKCggIARIECgIIAUICEA0=";

  private OrtEnvironment environment;
  private boolean isPrimed;
  private String version = BuildConfig.RUNTIME_VERSION;

  /** Kept for every case, because only the first use of a class that cannot load its library says why. */
  private Throwable startFailure;

  RuntimeAdapter(Context apk) {
    try {
      environment = OrtEnvironment.getEnvironment();
      Method getVersion = Reflection.find(OrtEnvironment.class, "getVersion");
      if (getVersion != null) {
        version = (String) Reflection.call(getVersion, environment);
      }
    } catch (Exception | LinkageError error) {
      startFailure = error;
    }
  }

  @Override
  public String version() {
    return version;
  }

  @Override
  public Loader open(LoadRequest request) throws Exception {
    if (startFailure != null) {
      throw new IllegalStateException("ONNX Runtime did not start", startFailure);
    }
    if (!isPrimed && !request.isLaunch) {
      isPrimed = true;
      prime();
    }
    return new OnnxLoader(environment, request);
  }

  /** The first session registers every operator, which would count as the first model's time and memory. */
  private void prime() {
    try (OrtSession.SessionOptions options = new OrtSession.SessionOptions()) {
      environment.createSession(Base64.getDecoder().decode(PRIMER), options).close();
    } catch (OrtException refused) {
      // A minimal build reads only .ort files, and has little to register.
    }
  }
}
