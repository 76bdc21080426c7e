// Signatures only, as Java sees them in ExecuTorch's extension/android sources. Nothing here runs.
package org.pytorch.executorch;

public abstract class EValue {
  public static native EValue from(Tensor value);
  public static native EValue from(boolean value);
  public static native EValue from(long value);
  public static native EValue from(double value);
  public static native EValue from(String value);

  public abstract boolean isTensor();
  public abstract boolean isBool();
  public abstract boolean isInt();
  public abstract boolean isDouble();
  public abstract boolean isString();

  public abstract Tensor toTensor();
  public abstract boolean toBool();
  public abstract long toInt();
  public abstract double toDouble();
  public abstract String toStr();
}
