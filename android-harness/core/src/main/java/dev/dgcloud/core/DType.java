package dev.dgcloud.core;

import com.google.gson.annotations.SerializedName;
import java.util.Locale;

/** The type of a tensor's elements. */
public enum DType {
  @SerializedName("float32") FLOAT32,
  @SerializedName("float64") FLOAT64,
  @SerializedName("float16") FLOAT16,
  @SerializedName("bfloat16") BFLOAT16,
  @SerializedName("int8") INT8,
  @SerializedName("int16") INT16,
  @SerializedName("int32") INT32,
  @SerializedName("int64") INT64,
  @SerializedName("uint8") UINT8,
  @SerializedName("uint16") UINT16,
  @SerializedName("uint32") UINT32,
  @SerializedName("uint64") UINT64,
  @SerializedName("bool") BOOL,
  @SerializedName("string") STRING;

  public boolean isFloat() {
    return this == FLOAT32 || this == FLOAT64 || this == FLOAT16 || this == BFLOAT16;
  }

  /** Of one element. A string has none. */
  public int sizeBytes() {
    switch (this) {
      case BOOL:
      case INT8:
      case UINT8:
        return 1;
      case FLOAT16:
      case BFLOAT16:
      case INT16:
      case UINT16:
        return 2;
      case FLOAT32:
      case INT32:
      case UINT32:
        return 4;
      case STRING:
        throw new IllegalStateException("Strings have no fixed size");
      default:
        return 8;
    }
  }

  /** The type that a runtime's own enum constant spells the same way, or null. */
  public static DType named(String name) {
    for (DType type : values()) {
      if (type.name().equals(name)) {
        return type;
      }
    }
    return null;
  }

  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT);
  }
}
