package dev.dgcloud.core;

import java.util.List;

/** A loaded model. */
public interface Session extends AutoCloseable {
  /** Sets the inputs of every inference until the next call. */
  void bind(List<Tensor> inputs) throws Exception;

  /**
   * Runs one inference, and returns its nanoseconds. The adapter reads the clock, as only it knows which
   * call is the inference and which copy or free tensors.
   */
  long infer() throws Exception;

  /**
   * The last inference's outputs, flattened as docs/measuring.md says. They may be the runtime's own memory, and are
   * good only until the next call of any method here.
   */
  List<Tensor> outputs() throws Exception;

  /** Drives this model as a language model. */
  default Decoder decoder(Generation generation) throws Exception {
    if (!generation.cache.isEmpty()) {
      throw new Unsupported("dgcloud cannot carry a cache on this back end");
    }
    return Decoder.selfCaching(this);
  }

  @Override
  void close();
}
