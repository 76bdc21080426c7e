package dev.dgcloud.core;

import java.math.BigInteger;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;

/** An input or an output, in the plan's encoding. */
public class Tensor {
  private static final long[] NO_DIMENSIONS = {};

  /** Null for an output that the runtime does not name. */
  public final String name;

  /** Null for an output that is no tensor, or that the runtime's Java API cannot read. */
  public final DType dtype;

  public final long[] shape;

  /** To be passed as a plain number, bool or string. */
  public final boolean scalar;

  private final ByteBuffer data;

  Tensor(String name, DType dtype, long[] shape, boolean scalar, ByteBuffer data) {
    this.name = name;
    this.dtype = dtype;
    this.shape = shape;
    this.scalar = scalar;
    this.data = data.order(ByteOrder.LITTLE_ENDIAN);
  }

  /** All zeros, to be filled through {@link #bytes}. */
  public static Tensor allocate(String name, DType dtype, long[] shape, long sizeBytes) {
    return new Tensor(name, dtype, shape, false, OffHeap.allocate(sizeBytes));
  }

  /** For a type of a fixed size. */
  public static Tensor zeros(String name, DType dtype, long[] shape) {
    return allocate(name, dtype, shape, sizeBytes(dtype, shape));
  }

  /** For a type of a fixed size. */
  public static long sizeBytes(DType dtype, long[] shape) {
    long sizeBytes = dtype.sizeBytes();
    for (long dimension : shape) {
      sizeBytes = Math.multiplyExact(sizeBytes, dimension);
    }
    return sizeBytes;
  }

  /** Over a runtime's own memory, and so good only as long as that is. */
  public static Tensor view(String name, DType dtype, long[] shape, ByteBuffer memory) {
    return new Tensor(name, dtype, shape, false, memory);
  }

  public static Tensor copyOf(String name, DType dtype, long[] shape, ByteBuffer source) {
    Tensor copy = allocate(name, dtype, shape, source.remaining());
    copy.bytes().put(source);
    return copy;
  }

  /** From an array of bytes, booleans, shorts, ints, longs, floats, doubles or strings. */
  public static Tensor fromArray(String name, DType dtype, long[] shape, Object values) {
    return new Tensor(name, dtype, shape, false, ArrayBytes.encode(values));
  }

  public static Tensor fromScalar(boolean value) {
    return fromArray(null, DType.BOOL, NO_DIMENSIONS, new boolean[] {value});
  }

  public static Tensor fromScalar(long value) {
    return fromArray(null, DType.INT64, NO_DIMENSIONS, new long[] {value});
  }

  public static Tensor fromScalar(double value) {
    return fromArray(null, DType.FLOAT64, NO_DIMENSIONS, new double[] {value});
  }

  public static Tensor fromScalar(String value) {
    return fromArray(null, DType.STRING, NO_DIMENSIONS, new String[] {value});
  }

  /** Holds the position of an output that has no values to compare. */
  public static Tensor unreadable(String name) {
    return allocate(name, null, NO_DIMENSIONS, 0);
  }

  /** A direct, little-endian view, at its start. */
  public ByteBuffer bytes() {
    return data.duplicate().order(ByteOrder.LITTLE_ENDIAN);
  }

  public int count() {
    long count = 1;
    for (long dimension : shape) {
      count *= dimension;
    }
    return Math.toIntExact(count);
  }

  public String[] strings() {
    ByteBuffer source = bytes();
    String[] strings = new String[count()];
    for (int i = 0; i < strings.length; i++) {
      byte[] text = new byte[source.getInt()];
      source.get(text);
      strings[i] = new String(text, StandardCharsets.UTF_8);
    }
    return strings;
  }

  public double number(int index) {
    switch (dtype) {
      case FLOAT32:
        return data.getFloat(4 * index);
      case FLOAT64:
        return data.getDouble(8 * index);
      case FLOAT16:
        return half(data.getShort(2 * index));
      case BFLOAT16:
        return Float.intBitsToFloat(data.getShort(2 * index) << 16);
      case UINT64:
        return exactInteger(index).doubleValue();
      default:
        return integer(index);
    }
  }

  /** A uint64 comes as its bits. */
  public long integer(int index) {
    switch (dtype) {
      case BOOL:
        return data.get(index) == 0 ? 0 : 1;
      case INT8:
        return data.get(index);
      case UINT8:
        return Byte.toUnsignedLong(data.get(index));
      case INT16:
        return data.getShort(2 * index);
      case UINT16:
        return Short.toUnsignedLong(data.getShort(2 * index));
      case INT32:
        return data.getInt(4 * index);
      case UINT32:
        return Integer.toUnsignedLong(data.getInt(4 * index));
      case INT64:
      case UINT64:
        return data.getLong(8 * index);
      default:
        throw new IllegalStateException(name + " holds " + dtype + ", not integers");
    }
  }

  BigInteger exactInteger(int index) {
    BigInteger value = BigInteger.valueOf(integer(index));
    return dtype == DType.UINT64 && value.signum() < 0 ? value.add(BigInteger.ONE.shiftLeft(64)) : value;
  }

  /** Its index, or -1 if there is none. */
  int firstNan() {
    if (dtype == null || !dtype.isFloat()) {
      return -1;
    }
    Numbers numbers = new Numbers(this);
    for (int index = 0, count = count(); index < count; index++) {
      if (Double.isNaN(numbers.at(index))) {
        return index;
      }
    }
    return -1;
  }

  boolean isNumeric() {
    return dtype != null && dtype != DType.STRING;
  }

  static float half(short bits) {
    int magnitude = bits & 0x7fff;
    float value;
    if (magnitude >= 0x7c00) {
      value = magnitude == 0x7c00 ? Float.POSITIVE_INFINITY : Float.NaN;
    } else if (magnitude < 0x400) {
      value = magnitude * 0x1p-24f; // A subnormal.
    } else {
      value = Float.intBitsToFloat((magnitude << 13) + ((127 - 15) << 23)); // The exponents' biases differ.
    }
    return bits < 0 ? -value : value;
  }
}
