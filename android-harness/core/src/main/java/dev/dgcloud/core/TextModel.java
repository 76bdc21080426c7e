package dev.dgcloud.core;

import java.util.Collections;
import java.util.List;

/** A loaded language model whose engine owns the token loop, and takes and gives only text. */
public interface TextModel extends Session {
  /** Continues a text greedily, from an empty cache, and returns at its end. No suppressed token is chosen. */
  void stream(String prompt, int mostTokens, int[] suppressed, TextStream into) throws Exception;

  @Override
  default void bind(List<Tensor> inputs) {}

  @Override
  default long infer() {
    throw new UnsupportedOperationException("This engine runs only whole generations");
  }

  @Override
  default List<Tensor> outputs() {
    return Collections.emptyList();
  }
}
