package dev.dgcloud.device;

import android.content.Context;
import android.util.Log;
import dev.dgcloud.core.Failure;
import dev.dgcloud.core.LoadRequest;
import dev.dgcloud.core.Loader;
import dev.dgcloud.core.Records.Backend;
import dev.dgcloud.core.Tensor;
import dev.dgcloud.core.Unsupported;
import java.io.File;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.Collections;
import java.util.List;
import org.tensorflow.lite.Interpreter;
import org.tensorflow.lite.TensorFlowLite;

/** Loads through the Interpreter, and works out whether a delegate really took the model. */
final class InterpreterLoader implements Loader {
  /** Adds a scenario's delegate to the options, and returns what closes it. */
  interface Delegator {
    Runnable apply(Interpreter.Options options, File cache) throws Exception;

    /** The addresses of the delegates that {@link #apply} added, for the C API. */
    default List<Long> handles(Interpreter.Options options) {
      return Collections.emptyList();
    }
  }

  static final Delegator NO_DELEGATE = (options, cache) -> () -> {};

  private final Context apk;
  private final LoadRequest request;
  private final Delegator delegator;

  InterpreterLoader(Context apk, LoadRequest request, Delegator delegator) throws Unsupported {
    this.apk = apk;
    this.request = request;
    this.delegator = delegator;
    TensorFlowLite.init();
    for (Tensor input : request.inputs) {
      InterpreterValues.requireType(input);
    }
  }

  /** XNNPACK is on unless refused, and takes whatever a delegate leaves over, as it does in an app. */
  @Override
  public InterpreterSession load(File cache) throws Exception {
    return open(delegator, !request.requests("cpu"), cache);
  }

  /**
   * A delegate replaces each run of nodes that it takes by one, so the graph gets shorter. Where that cannot
   * show, the answer is `unverified`, and dgcloud completes it from TFLite's log.
   */
  @Override
  public Backend observe() throws Exception {
    if (request.requests("cpu")) {
      return new Backend("cpu");
    }
    Integer total = plainNodes();
    Integer left;
    boolean isMain;
    try (InterpreterSession session = open(delegator, request.requests("xnnpack"), null)) {
      session.bind(request.inputs);
      session.infer();
      left = session.nodes();
      isMain = session.graph.isMain();
    } catch (RuntimeException | LinkageError refusal) {
      throw new Unsupported("The " + request.scenario.backend + " delegate cannot run this model here", refusal);
    }
    if (total == null) {
      return new Backend(Backend.UNVERIFIED);
    }
    if (left >= total && total > 1 && !request.requests("xnnpack")) {
      return fallBack();
    }
    if (!isMain) {
      return new Backend(Backend.UNVERIFIED);
    }
    if (left > 1 && request.scenario.requireFullDelegation) {
      throw Failure.partlyDelegated(request.scenario, "less than the whole model");
    }
    Backend backend = new Backend(left < total ? request.scenario.backend : Backend.UNVERIFIED);
    backend.totalNodes = total;
    backend.delegatedNodes = left == 1 && total > 1 ? total : null;
    return backend;
  }

  /** Null where the C API cannot run the model: an older library lacks the profiler, and none has Flex's operators. */
  @Override
  public Profiler profiler() throws Exception {
    ProfiledSession session = null;
    try {
      session = new ProfiledSession(new CApi(apk), request);
      Interpreter.Options options = new Interpreter.Options();
      session.onClose(delegator.apply(options, null));
      session.load(delegator.handles(options));
      session.tryOut();
      return session;
    } catch (RuntimeException | LinkageError refusal) {
      Log.w("dgcloud", "No operator profile", refusal);
      if (session != null) {
        session.close();
      }
      return null;
    }
  }

  /** What runs the model when an accelerator takes none of it. */
  Backend fallBack() throws Exception {
    Integer total = plainNodes();
    try (InterpreterSession session = open(NO_DELEGATE, true, null)) {
      Backend backend = new Backend(total != null && session.nodes() < total ? "xnnpack" : "cpu");
      backend.delegatedNodes = 0;
      backend.totalNodes = total;
      return backend;
    }
  }

  /** Null where the model has an operator that only a delegate implements. */
  private Integer plainNodes() throws Exception {
    try (InterpreterSession plain = open(NO_DELEGATE, false, null)) {
      return plain.nodes();
    } catch (IllegalArgumentException | IllegalStateException refused) {
      return null;
    }
  }

  private InterpreterSession open(Delegator chosen, boolean xnnpack, File cache) throws Exception {
    Interpreter.Options options = new Interpreter.Options().setUseXNNPACK(xnnpack);
    if (request.scenario.numThreads != null) {
      options.setNumThreads(request.scenario.numThreads);
    }
    Runnable closeDelegate = chosen.apply(options, cache);
    Interpreter interpreter = null;
    try {
      interpreter = request.mmap ? new Interpreter(request.file, options) : new Interpreter(readModel(), options);
      InterpreterSession session = new InterpreterSession(interpreter, request.method, closeDelegate);
      session.allocate(request.inputs);
      return session;
    } catch (Exception | Error error) {
      if (interpreter != null) {
        interpreter.close();
      }
      closeDelegate.run();
      throw error;
    }
  }

  private ByteBuffer readModel() throws IOException, Unsupported {
    try {
      return ModelBytes.read(request.file);
    } catch (OutOfMemoryError full) {
      throw new Unsupported("The model cannot be read into memory here; set mmap = true on it", full);
    }
  }
}
