package dev.dgcloud.core;

import java.util.Arrays;
import java.util.List;

/** A plan's generation, field for field as dgcloud/schema/generation.py defines it. */
public final class Generation {
  int[] filler;
  int[] prompt;
  int[] scored;
  Generation passage;
  int newTokens;
  Graph prefill;
  Graph decode;
  public List<CacheSlot> cache;
  public String logits;
  Encoder encoder;
  int[][] hostChoices;
  Text text;

  private Generation() {}

  /** How many positions it needs. */
  public int fullDepth() {
    return filler.length + prompt.length + newTokens;
  }

  /** The most tokens in one call. */
  public int chunk() {
    return prefill.width;
  }

  /** How many tokens this passage shares with another. None, unless the two have one tokeniser. */
  int scoredWith(Generation other) {
    int count = Math.min(scored.length, other.scored.length);
    boolean sameTokens = Arrays.equals(Arrays.copyOf(scored, count), Arrays.copyOf(other.scored, count));
    return sameTokens && Arrays.equals(prompt, other.prompt) ? count : 0;
  }

  static final class Port {
    String name;
    String role;
    DType dtype;
    long[] shape;
    String source;
  }

  /** One entry point of a decoder. */
  public static final class Graph {
    public String method;
    List<Port> ports;
    int width;
    boolean padded;

    private Graph() {}
  }

  /** An output that is the next call's input. */
  public static final class CacheSlot {
    public String input;
    public String output;
    public DType dtype;
    public long[] shape;
    public Integer tokenAxis;
    String update;
    public boolean constant;

    private CacheSlot() {}

    public boolean isAppended() {
      return update.equals("appended");
    }

    public boolean isInPlace() {
      return update.equals("in_place");
    }

    public boolean isReplaced() {
      return update.equals("replaced");
    }

    /** As before the first call. */
    public Tensor zeros() {
      return Tensor.zeros(input, dtype, shape);
    }
  }

  static final class Continuation {
    String prompt;
    List<String> pieces;
  }

  static final class Text {
    String prompt;
    int[] stopTokens;
    List<Continuation> hostContinuations;
  }

  static final class Encoder {
    String file;
    List<Plan.StoredTensor> inputs;
  }
}
