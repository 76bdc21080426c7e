package dev.dgcloud.device;

import ai.onnxruntime.OnnxJavaType;
import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtSession;
import dev.dgcloud.core.Bundle;
import dev.dgcloud.core.Device;
import dev.dgcloud.core.Execution;
import dev.dgcloud.core.Outlet;
import dev.dgcloud.core.Records.DeviceFacts;
import dev.dgcloud.core.Selection;
import java.io.File;
import java.io.FileInputStream;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.List;
import java.util.Map;

/** The Java half of harness_overhead.py: the harness's cases, with a bare loop before or after each in turn. */
public class HarnessOverhead implements Outlet, Device {
  private final String model;
  private final ByteBuffer x;
  private final long[] shape;
  private final int warmUpRuns;
  private final int runs;

  private HarnessOverhead(String[] args) throws IOException {
    model = args[1];
    x = ModelBytes.read(new File(args[2]));
    shape = new long[] {Long.parseLong(args[3]), Long.parseLong(args[4])};
    warmUpRuns = Integer.parseInt(args[5]);
    runs = Integer.parseInt(args[6]);
  }

  public static void main(String[] args) throws IOException {
    HarnessOverhead self = new HarnessOverhead(args);
    Bundle bundle = new Bundle(path -> new FileInputStream(new File(args[0], path)));
    new Execution(bundle, List.of(new RuntimeAdapter(null)), self, self, new File(args[0], "work"))
        .run(Selection.cases(null), "-");
  }

  /** Case N writes records 2N+1, as it begins, and 2N+2, as it ends. */
  @Override
  public void write(String line) {
    System.out.println(line);
    String[] fields = line.split(" ");
    int sequence = Integer.parseInt(fields[4]);
    if (fields[5].startsWith("1/") && sequence > 0 && sequence % 4 < 2) {
      try {
        System.out.println("bare" + bareLoop());
      } catch (OrtException error) {
        throw new IllegalStateException(error);
      }
    }
  }

  private String bareLoop() throws OrtException {
    OrtEnvironment environment = OrtEnvironment.getEnvironment();
    long[] samplesNs = new long[warmUpRuns + runs];
    try (OrtSession.SessionOptions options = new OrtSession.SessionOptions()) {
      options.setIntraOpNumThreads(1);
      try (OrtSession session = environment.createSession(model, options);
          OnnxTensor input = OnnxTensor.createTensor(environment, x, shape, OnnxJavaType.FLOAT)) {
        Map<String, OnnxTensor> inputs = Map.of("x", input);
        for (int i = 0; i < samplesNs.length; i++) {
          long startNs = System.nanoTime();
          OrtSession.Result result = session.run(inputs);
          samplesNs[i] = System.nanoTime() - startNs;
          result.close();
        }
      }
    }
    StringBuilder text = new StringBuilder();
    for (int i = warmUpRuns; i < samplesNs.length; i++) {
      text.append(' ').append(samplesNs[i]);
    }
    return text.toString();
  }

  @Override
  public void heartbeat(String text) {}

  @Override
  public DeviceFacts facts() {
    return new DeviceFacts();
  }
}
