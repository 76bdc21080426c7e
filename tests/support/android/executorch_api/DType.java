// Signatures only, as Java sees them in ExecuTorch's extension/android sources. Nothing here runs.
package org.pytorch.executorch;

public enum DType { UINT8, INT8, INT16, INT32, INT64, HALF, FLOAT, DOUBLE, BOOL, BFLOAT16 }
