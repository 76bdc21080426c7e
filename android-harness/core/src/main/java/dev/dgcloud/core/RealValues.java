package dev.dgcloud.core;

import java.nio.ByteBuffer;

/** A quantised output as what it stands for. Each value is worked out when it is read. */
final class RealValues extends Tensor {
  private final Tensor raw;
  private final Plan.Quantisation quantisation;

  RealValues(Tensor raw, Plan.Quantisation quantisation) {
    super(raw.name, DType.FLOAT64, raw.shape, false, raw.bytes());
    this.raw = raw;
    this.quantisation = quantisation;
  }

  @Override
  public double number(int index) {
    return (raw.number(index) - quantisation.zeroPoint) * quantisation.scale;
  }

  @Override
  public ByteBuffer bytes() {
    throw new UnsupportedOperationException("Real values are not stored");
  }
}
