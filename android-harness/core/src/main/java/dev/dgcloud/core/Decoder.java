package dev.dgcloud.core;

import java.util.List;

/** What generating needs of a runtime: calls that carry the cache without leaving it. */
public interface Decoder extends AutoCloseable {
  /** The inputs are the graph's ports, in order. */
  void call(Generation.Graph graph, List<Tensor> inputs) throws Exception;

  /** Those of the last call. They may be a view, good until the next. */
  Tensor logits() throws Exception;

  /** Notes the point to which {@link #rewind} will return. It is called once. */
  default void mark() {}

  /**
   * Forgets every token after the mark, which came after the first {@code depth}. A cache that is written by position
   * needs nothing.
   */
  default void rewind(int depth) throws Exception {}

  /** Whether {@link #rewind} is sure to undo everything, even a state that is not written by position. */
  default boolean rewindsExactly() {
    return false;
  }

  /** Empties the cache, as before the first call. False if the model keeps it out of reach. */
  default boolean clear() throws Exception {
    return false;
  }

  /** Frees the cache, and leaves the session open. */
  @Override
  default void close() {}

  /** For a model that keeps its cache to itself. */
  static Decoder selfCaching(Session session) {
    return new Decoder() {
      @Override
      public void call(Generation.Graph graph, List<Tensor> inputs) throws Exception {
        session.bind(inputs);
        session.infer();
      }

      @Override
      public Tensor logits() throws Exception {
        return session.outputs().get(0);
      }
    };
  }
}
