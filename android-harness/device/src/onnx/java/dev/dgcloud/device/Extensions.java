package dev.dgcloud.device;

/** onnxruntime-extensions, where the configuration's `libraries` pack it. */
final class Extensions {
  private Extensions() {}

  /** The library of operators to register, or null. The first call loads it, so it belongs outside any timed load. */
  static String libraryPath() throws Exception {
    Class<?> entryPoint;
    try {
      entryPoint = Class.forName("ai.onnxruntime.extensions.OrtxPackage");
    } catch (ClassNotFoundException notPacked) {
      return null;
    }
    return (String) Reflection.call(entryPoint.getMethod("getLibraryPath"), null);
  }
}
