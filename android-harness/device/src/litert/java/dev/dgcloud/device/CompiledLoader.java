package dev.dgcloud.device;

import android.content.Context;
import com.google.ai.edge.litert.Accelerator;
import com.google.ai.edge.litert.CompiledModel;
import com.google.ai.edge.litert.CompiledModel.CpuOptions;
import com.google.ai.edge.litert.CompiledModel.GpuOptions;
import com.google.ai.edge.litert.CompiledModel.QualcommOptions;
import com.google.ai.edge.litert.CompiledModel.QualcommOptions.HtpPerformanceMode;
import com.google.ai.edge.litert.Environment;
import com.google.ai.edge.litert.LiteRtException;
import dev.dgcloud.core.LoadRequest;
import dev.dgcloud.core.Loader;
import dev.dgcloud.core.Records.Backend;
import dev.dgcloud.core.Unsupported;
import java.io.File;
import java.util.EnumSet;
import java.util.Locale;
import java.util.Set;

/** Loads through CompiledModel, for the GPU, the NPU, or XNNPACK with its weight cache. */
final class CompiledLoader implements Loader {
  private final Environment environment;
  private final LoadRequest request;
  private final InterpreterLoader onCpu;
  private final Ports ports;
  private final Set<Accelerator> accelerators;

  CompiledLoader(Context apk, Environment environment, LoadRequest request) throws Exception {
    this.environment = environment;
    this.request = request;
    this.onCpu = new InterpreterLoader(apk, request, InterpreterLoader.NO_DELEGATE);
    this.accelerators = acceleratorsFor(request);
    this.ports = request.aside(() -> Ports.of(request.file, request.method));
  }

  private static Set<Accelerator> acceleratorsFor(LoadRequest request) {
    if (!request.requests("gpu")) {
      return EnumSet.of(request.requests("npu") ? Accelerator.NPU : Accelerator.CPU);
    }
    // A launch cannot try the GPU alone first, so it offers the CPU for whatever that leaves over.
    boolean mayShare = request.isLaunch && !request.scenario.requireFullDelegation;
    return mayShare ? EnumSet.of(Accelerator.GPU, Accelerator.CPU) : EnumSet.of(Accelerator.GPU);
  }

  /** The first version's clock stopped before an accelerator had finished. */
  @Override
  public int harnessVersion() {
    return 2;
  }

  @Override
  public Backend observe() throws Exception {
    return request.requests("gpu") ? observeGpu() : observeNpu();
  }

  /** Given the GPU alone, LiteRT throws unless it takes every node. Given the CPU too, it never throws. */
  private Backend observeGpu() throws Exception {
    Unsupported refusal;
    try (CompiledSession whole = tried()) {
      return gpu(whole.gpuApi());
    } catch (LiteRtException error) {
      refusal = new Unsupported("The gpu accelerator cannot run this model here", error);
    }
    if (request.scenario.requireFullDelegation) {
      throw refusal;
    }
    accelerators.add(Accelerator.CPU);
    try (CompiledSession shared = tried()) {
      if (shared.gpuApi() != null) {
        return gpu(shared.gpuApi());
      }
    } catch (LiteRtException again) {
      refusal.addSuppressed(again);
    }
    throw refusal;
  }

  /** Without an NPU, or with one that takes no node, LiteRT runs the model on the CPU and only logs so. */
  private Backend observeNpu() throws Exception {
    try (CompiledSession session = tried()) {
      if (environment.getAvailableAccelerators().contains(Accelerator.NPU) && session.usesDeviceMemory()) {
        return new Backend("npu");
      }
    } catch (LiteRtException error) {
      throw new Unsupported("The npu accelerator cannot run this model here", error);
    }
    return onCpu.fallBack();
  }

  @Override
  public CompiledSession load(File cache) throws LiteRtException {
    CompiledModel.Options options = new CompiledModel.Options(accelerators);
    if (request.requests("gpu")) {
      options.setGpuOptions(gpuOptions(cache));
    } else if (request.requests("xnnpack")) {
      options.setCpuOptions(new CpuOptions(request.scenario.numThreads, null, new File(cache, "weights").getPath()));
    } else if (request.scenario.qualcommPowerMode != null) {
      HtpPerformanceMode mode = HtpPerformanceMode.valueOf(request.scenario.qualcommPowerMode.toUpperCase(Locale.ROOT));
      options.setQualcommOptions(
          new QualcommOptions(null, null, null, null, null, null, null, mode, null, null, null, null, null, null));
    }
    CompiledSession session = new CompiledSession(environment, ports);
    try {
      session.compile(request.file, options);
      return session;
    } catch (LiteRtException | RuntimeException error) {
      session.close();
      throw error;
    }
  }

  /** A session that has run once. */
  private CompiledSession tried() throws LiteRtException, Unsupported {
    CompiledSession session = load(null);
    try {
      session.bind(request.inputs);
      session.infer();
      if (!session.canWait()) {
        throw new Unsupported("LiteRT's Java API can read none of the outputs, so their end cannot be timed");
      }
      return session;
    } catch (LiteRtException | Unsupported | RuntimeException error) {
      session.close();
      throw error;
    }
  }

  private static Backend gpu(String api) {
    Backend backend = new Backend("gpu");
    backend.detail = api;
    return backend;
  }

  /** Kotlin's default arguments are out of Java's reach, and null stands for each. */
  private GpuOptions gpuOptions(File cache) {
    GpuOptions.Precision precision = request.scenario.allowFp16 ? GpuOptions.Precision.FP16 : GpuOptions.Precision.FP32;
    String folder = cache == null ? null : cache.getPath();
    String key = cache == null ? null : "model";
    return new GpuOptions(
        null, null, null, precision, null, null, folder, key, cache != null, null, null, null, null, null, null);
  }
}
