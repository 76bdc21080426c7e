// Signatures only, as Java sees them in ExecuTorch's extension/android sources. Nothing here runs.
package org.pytorch.executorch;

import java.nio.ByteBuffer;
import java.nio.DoubleBuffer;
import java.nio.FloatBuffer;
import java.nio.IntBuffer;
import java.nio.LongBuffer;
import java.nio.ShortBuffer;

public abstract class Tensor {
  public static native Tensor fromBlob(ByteBuffer data, long[] shape);
  public static native Tensor fromBlob(ShortBuffer data, long[] shape);
  public static native Tensor fromBlob(IntBuffer data, long[] shape);
  public static native Tensor fromBlob(LongBuffer data, long[] shape);
  public static native Tensor fromBlob(FloatBuffer data, long[] shape);
  public static native Tensor fromBlob(DoubleBuffer data, long[] shape);
  public static native Tensor fromBlobUnsigned(ByteBuffer data, long[] shape);

  public abstract long[] shape();
  public abstract DType dtype();
}
