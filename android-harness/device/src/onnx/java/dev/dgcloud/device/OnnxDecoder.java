package dev.dgcloud.device;

import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OnnxValue;
import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtSession;
import dev.dgcloud.core.Decoder;
import dev.dgcloud.core.Generation;
import dev.dgcloud.core.Generation.CacheSlot;
import dev.dgcloud.core.Tensor;
import dev.dgcloud.core.Unsupported;
import java.lang.reflect.Method;
import java.nio.Buffer;
import java.nio.ByteBuffer;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** A decoder in ONNX Runtime, with a cache that grows or one that is written in place. It frees each tensor itself. */
final class OnnxDecoder implements Decoder {
  private final OrtEnvironment environment;
  private final OrtSession session;
  private final Generation generation;
  private final Method runInPlace = Reflection.find(OrtSession.class, "run", Map.class, Set.class, Map.class);

  /** The public getters copy to the heap, and a prompt's logits are tens of megabytes. */
  private final Method memoryOf = Reflection.find(OnnxTensor.class, "getBuffer");

  private final Map<String, OnnxTensor> past = new HashMap<>();
  private final Map<String, OnnxTensor> pinned = new HashMap<>();
  private OnnxTensor logits;
  private boolean isEmpty = true;

  OnnxDecoder(OrtEnvironment environment, OrtSession session, Generation generation) throws OrtException, Unsupported {
    this.environment = environment;
    this.session = session;
    this.generation = generation;
    if (!generation.cacheGrows && runInPlace == null) {
      throw new Unsupported("This release of ONNX Runtime cannot write a cache in place; that came with 1.16");
    }
    for (CacheSlot slot : generation.cache) {
      past.put(slot.input, OnnxSession.toOnnx(environment, slot.zeros()));
      if (!generation.cacheGrows) {
        pinned.put(slot.output, past.get(slot.input));
      }
    }
  }

  @Override
  public void call(Generation.Graph graph, List<Tensor> inputs) throws Exception {
    freeLogits();
    Map<String, OnnxTensor> ports = new HashMap<>();
    try {
      for (Tensor input : inputs) {
        ports.put(input.name, OnnxSession.toOnnx(environment, input));
      }
      Map<String, OnnxTensor> feed = new HashMap<>(past);
      feed.putAll(ports);
      if (generation.cacheGrows) {
        takeOutputs(session.run(feed));
      } else {
        Object result = Reflection.call(runInPlace, session, feed, Collections.singleton(generation.logits), pinned);
        logits = (OnnxTensor) ((OrtSession.Result) result).get(generation.logits).get();
      }
    } finally {
      ports.values().forEach(OnnxTensor::close);
    }
  }

  @Override
  public Tensor logits() throws Exception {
    return Tensor.view(generation.logits, OnnxSession.dtypeOf(logits), logits.getInfo().getShape(), memory(logits));
  }

  @Override
  public void rewind(int depth) throws Exception {
    if (!generation.cacheGrows) {
      return;
    }
    for (CacheSlot slot : generation.cache) {
      Tensor kept = depth == 0 ? slot.zeros() : firstTokens(slot, depth);
      past.put(slot.input, OnnxSession.toOnnx(environment, kept)).close();
    }
    isEmpty = depth == 0;
  }

  @Override
  public void close() {
    freeLogits();
    past.values().forEach(OnnxTensor::close);
  }

  private void takeOutputs(OrtSession.Result result) {
    Map<String, OnnxValue> outputs = new HashMap<>();
    result.forEach(output -> outputs.put(output.getKey(), output.getValue()));
    logits = (OnnxTensor) outputs.remove(generation.logits);
    for (CacheSlot slot : generation.cache) {
      if (isEmpty || !slot.constant) {
        past.put(slot.input, (OnnxTensor) outputs.remove(slot.output)).close();
      }
    }
    outputs.values().forEach(OnnxValue::close);
    isEmpty = false;
  }

  /** Tokens lie along the last dimension but one. */
  private Tensor firstTokens(CacheSlot slot, int depth) throws Exception {
    OnnxTensor whole = past.get(slot.input);
    long[] shape = whole.getInfo().getShape().clone();
    int tokenBytes = (int) shape[shape.length - 1] * slot.dtype.sizeBytes();
    int headBytes = (int) shape[shape.length - 2] * tokenBytes;
    shape[shape.length - 2] = depth;
    Tensor kept = Tensor.zeros(slot.input, slot.dtype, shape);
    ByteBuffer source = memory(whole);
    ByteBuffer target = kept.bytes();
    for (int start = 0; target.hasRemaining(); start += headBytes) {
      ((Buffer) source).limit(start + depth * tokenBytes).position(start);
      target.put(source);
    }
    return kept;
  }

  private ByteBuffer memory(OnnxTensor tensor) throws Exception {
    return memoryOf == null ? tensor.getByteBuffer() : (ByteBuffer) Reflection.call(memoryOf, tensor);
  }

  private void freeLogits() {
    if (logits != null) {
      logits.close();
      logits = null;
    }
  }
}
