package dev.dgcloud.core;

import java.io.IOException;
import java.nio.Buffer;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** The inputs that a case times, all outside the Java heap. Steps and sides with equal bytes share them. */
final class WalkInputs {
  private static final int SLAB_BYTES = 16 * OffHeap.SMALLEST_BYTES;
  private static final int ALIGNMENT_BYTES = 64;

  private final Bundle bundle;
  private final Map<String, ByteBuffer> byHash = new HashMap<>();
  private ByteBuffer slab = ByteBuffer.allocate(0);

  WalkInputs(Bundle bundle) {
    this.bundle = bundle;
  }

  /** Without {@code shared}, each has memory of its own, for a model that may write to its inputs. */
  List<Tensor> read(List<Plan.StoredTensor> step, boolean shared) throws IOException {
    List<Tensor> inputs = new ArrayList<>();
    for (Plan.StoredTensor stored : step) {
      ByteBuffer data = shared ? byHash.get(stored.blob.sha256) : null;
      if (data == null) {
        data = allocate(stored.blob.sizeBytes);
        bundle.fill(data, stored);
      }
      if (shared) {
        byHash.put(stored.blob.sha256, data);
      }
      inputs.add(new Tensor(stored.name, stored.dtype, stored.shape, stored.scalar, data));
    }
    return inputs;
  }

  /** Small inputs are cut from slabs, because a long sequence of them would fill the heap too. */
  private ByteBuffer allocate(long sizeBytes) {
    if (sizeBytes == 0 || sizeBytes >= OffHeap.SMALLEST_BYTES) {
      return OffHeap.allocate(sizeBytes);
    }
    int paddedBytes = ((int) sizeBytes + ALIGNMENT_BYTES - 1) / ALIGNMENT_BYTES * ALIGNMENT_BYTES;
    if (slab.remaining() < paddedBytes) {
      slab = OffHeap.allocate(SLAB_BYTES);
    }
    ByteBuffer rest = slab.slice();
    ((Buffer) rest).limit((int) sizeBytes);
    ((Buffer) slab).position(slab.position() + paddedBytes);
    return rest.slice();
  }
}
