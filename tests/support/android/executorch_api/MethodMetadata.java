// Signatures only, as Java sees them in ExecuTorch's extension/android sources. Nothing here runs.
package org.pytorch.executorch;

public abstract class MethodMetadata {
  public abstract String[] getBackends();
}
