// Signatures only, as Java sees them in ExecuTorch's extension/android sources. Nothing here runs.
package org.pytorch.executorch;

public abstract class Module {
  public static final int LOAD_MODE_FILE = 0;
  public static final int LOAD_MODE_MMAP = 1;

  public static native Module load(String modelPath, int loadMode, int numThreads);

  public abstract void loadMethod(String methodName);

  public abstract EValue[] execute(String methodName, EValue... inputs);

  public abstract MethodMetadata getMethodMetadata(String name);

  public abstract void destroy();
}
