package dev.dgcloud.device;

import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.nio.Buffer;
import java.nio.ByteBuffer;

/** Reaches the native side of PyTorch's and ExecuTorch's output tensors. */
final class HybridTensors {
  private final Field hybrid;
  private final Method reset;
  private final Method rawData;
  private final TypedBuffers buffers = new TypedBuffers();

  HybridTensors(Class<?> tensorClass) throws NoSuchFieldException {
    // Their JNI code depends on these names too.
    hybrid = tensorClass.getDeclaredField("mHybridData");
    hybrid.setAccessible(true);
    reset = Reflection.find(hybrid.getType(), "resetNative");
    rawData = Reflection.find(tensorClass, "getRawDataBuffer");
  }

  /** Copies its values to {@code target}. The public getters would copy them to the Java heap. */
  void read(Object tensor, ByteBuffer target) {
    try {
      buffers.copy((Buffer) rawData.invoke(tensor), target);
    } catch (ReflectiveOperationException error) {
      throw new IllegalStateException("An output tensor could not be read", error);
    }
  }

  /** Their API leaves this to the collector, which sees only the small Java side, so a loop would pile up gigabytes. */
  void free(Object tensor) {
    try {
      Object data = hybrid.get(tensor);
      if (data != null) {
        reset.invoke(data);
      }
    } catch (ReflectiveOperationException error) {
      throw new IllegalStateException("An output tensor could not be freed", error);
    }
  }
}
