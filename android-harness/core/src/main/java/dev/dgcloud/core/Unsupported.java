package dev.dgcloud.core;

/** This device or runtime cannot run the case. That is no fault of the model's. */
public final class Unsupported extends Exception {
  private static final long serialVersionUID = 1;

  public Unsupported(String reason) {
    super(reason);
  }

  public Unsupported(String reason, Throwable cause) {
    super(reason, cause);
  }

  public static Unsupported input(Tensor input, String runtime) {
    return new Unsupported(
        "The input '" + input.name + "' is " + input.dtype + ", which " + runtime + " does not take from Java");
  }

  public static Unsupported backend(LoadRequest request, String runtime) {
    return new Unsupported(runtime + " has no " + request.scenario.backend + " back end");
  }
}
