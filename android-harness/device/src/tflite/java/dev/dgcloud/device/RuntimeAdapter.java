package dev.dgcloud.device;

import android.content.Context;
import dev.dgcloud.core.LoadRequest;
import dev.dgcloud.core.Loader;
import dev.dgcloud.core.Plan.Scenario;
import dev.dgcloud.core.Unsupported;
import java.io.File;
import java.util.Arrays;
import java.util.List;
import java.util.stream.Collectors;
import org.tensorflow.lite.Delegate;
import org.tensorflow.lite.Interpreter;
import org.tensorflow.lite.gpu.GpuDelegate;
import org.tensorflow.lite.gpu.GpuDelegateFactory;
import org.tensorflow.lite.nnapi.NnApiDelegate;

/** TensorFlow Lite, with its delegates. */
final class RuntimeAdapter extends PackedAdapter {
  /** A cache folder holds one model, so its name need not tell models apart. */
  private static final String CACHE_TOKEN = "model";

  RuntimeAdapter(Context apk) {
    super(apk);
  }

  @Override
  public Loader open(LoadRequest request) throws Unsupported {
    InterpreterLoader.Delegator delegator =
        new InterpreterLoader.Delegator() {
          @Override
          public Runnable apply(Interpreter.Options options, File cache) throws Unsupported {
            return accelerate(options, request, cache);
          }

          @Override
          public List<Long> handles(Interpreter.Options options) {
            if (request.requests("nnapi")) {
              // This delegate gets its native part from the first Interpreter that it is given to.
              new Interpreter(request.file, options).close();
            }
            return options.getDelegates().stream().map(Delegate::getNativeHandle).collect(Collectors.toList());
          }
        };
    return new InterpreterLoader(apk, request, delegator);
  }

  @SuppressWarnings("deprecation") // TFLite's benchmark tool gives the CPU's allow_fp16 to the same setting.
  private Runnable accelerate(Interpreter.Options options, LoadRequest request, File cache) throws Unsupported {
    switch (request.scenario.backend) {
      case "cpu":
      case "xnnpack":
        options.setAllowFp16PrecisionForFp32(request.scenario.allowFp16);
        return () -> {};
      case "gpu":
        return add(options, gpu(request.scenario, cache));
      case "nnapi":
        return add(options, nnapi(request.scenario, cache));
      case "hexagon":
        return add(options, hexagon());
      default:
        throw new Unsupported(
            "tflite has no " + request.scenario.backend + " back end; for npu, set runtime = \"litert\" on the model");
    }
  }

  private static Runnable add(Interpreter.Options options, Delegate delegate) {
    options.addDelegate(delegate);
    return delegate::close;
  }

  private static Delegate gpu(Scenario scenario, File cache) {
    GpuDelegateFactory.Options options = new GpuDelegateFactory.Options().setPrecisionLossAllowed(scenario.allowFp16);
    if (cache != null) {
      options.setSerializationParams(cache.getPath(), CACHE_TOKEN);
    }
    return new GpuDelegate(options);
  }

  private static Delegate nnapi(Scenario scenario, File cache) {
    NnApiDelegate.Options options =
        new NnApiDelegate.Options().setAllowFp16(scenario.allowFp16).setUseNnapiCpu(!scenario.disableNnapiCpu);
    // A preference's place in this list is NNAPI's code for it, and -1 is its code for none.
    options.setExecutionPreference(
        Arrays.asList("low_power", "fast_single_answer", "sustained_speed").indexOf(scenario.nnapiExecutionPreference));
    if (scenario.nnapiAcceleratorName != null) {
      options.setAcceleratorName(scenario.nnapiAcceleratorName);
    }
    if (scenario.maxDelegatedPartitions != null) {
      options.setMaxNumberOfDelegatedPartitions(scenario.maxDelegatedPartitions);
    }
    if (cache != null) {
      options.setCacheDir(cache.getPath()).setModelToken(CACHE_TOKEN);
    }
    return new NnApiDelegate(options);
  }

  /** Found by name, because its class and Qualcomm's libraries come in AARs that the user supplies. */
  private Delegate hexagon() throws Unsupported {
    try {
      return (Delegate)
          Class.forName("org.tensorflow.lite.HexagonDelegate").getConstructor(Context.class).newInstance(apk);
    } catch (ClassNotFoundException absent) {
      throw new Unsupported("The Hexagon delegate is not packed; add its AAR to `libraries` in [runtimes.tflite]");
    } catch (ReflectiveOperationException refusal) {
      throw new Unsupported("The Hexagon delegate does not start on this device", refusal.getCause());
    }
  }
}
