package dev.dgcloud.device;

import ai.onnxruntime.OrtEnvironment;
import dev.dgcloud.core.Unsupported;
import java.util.Locale;

/** The execution provider behind each back end, and the builds of ONNX Runtime that have it. */
final class OnnxProviders {
  private OnnxProviders() {}

  /** ONNX Runtime's API and its profile write this in different letter cases. */
  static String name(String backend) {
    return backend.equals("gpu") ? "WebGPU" : backend;
  }

  static void require(String backend) throws Unsupported {
    String name = name(backend);
    if (OrtEnvironment.getAvailableProviders().stream().noneMatch(p -> p.name().equalsIgnoreCase(name))) {
      throw new Unsupported("This build of ONNX Runtime does not offer " + backend + "; " + advice(backend));
    }
  }

  private static String advice(String backend) {
    if (backend.equals("qnn")) {
      return "in [runtimes.onnx], set `aar` to Microsoft's onnxruntime-android-qnn,"
          + " and add Qualcomm's qnn-runtime to `libraries`";
    }
    String flag = "--use_" + name(backend).toLowerCase(Locale.ROOT);
    return "use the default library, or set `aar` in [runtimes.onnx] to one built with " + flag;
  }
}
