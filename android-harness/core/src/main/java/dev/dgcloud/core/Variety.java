package dev.dgcloud.core;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Set;

/**
 * Whether a model's outputs depend on its inputs. Only inputs of the first ones' shapes count: outputs of another
 * size differ even if they are all zeros.
 */
final class Variety {
  private final Set<List<String>> inputs = new HashSet<>();
  private List<String> firstShapes;
  private long firstDigest;
  private boolean isReadable;
  private boolean differed;
  private boolean isRandom;

  void add(List<Plan.StoredTensor> given, Outputs outputs) {
    List<String> shapes = new ArrayList<>();
    List<String> hashes = new ArrayList<>();
    for (Plan.StoredTensor tensor : given) {
      shapes.add(Arrays.toString(tensor.shape));
      hashes.add(tensor.blob.sha256);
    }
    if (firstShapes == null) {
      firstShapes = shapes;
      firstDigest = outputs.digest();
      isReadable = outputs.allReadable();
      inputs.add(hashes);
    } else if (shapes.equals(firstShapes) && !differed) {
      inputs.add(hashes);
      differed = outputs.digest() != firstDigest;
    }
  }

  /** The outputs of the first inputs, once more. */
  void addRepeat(Outputs outputs) {
    isRandom = outputs.digest() != firstDigest;
  }

  boolean hasDiffered() {
    return differed;
  }

  /** Null with only one input, with random outputs, or with one that cannot be read and so may be changing. */
  Boolean varies() {
    if (differed) {
      return isRandom ? null : Boolean.TRUE;
    }
    return inputs.size() < 2 || !isReadable ? null : Boolean.FALSE;
  }
}
