package dev.dgcloud.device;

import ai.onnxruntime.OnnxTensor;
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
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;

/**
 * A decoder in ONNX Runtime. Each part of its cache grows, is replaced, or is written in place. It frees each tensor
 * itself.
 */
final class OnnxDecoder implements Decoder {
  private final OrtEnvironment environment;
  private final OrtSession session;
  private final Generation generation;
  private final Method runInPlace = Reflection.find(OrtSession.class, "run", Map.class, Set.class, Map.class);

  private final Map<String, OnnxTensor> past = new HashMap<>();
  private final Map<String, OnnxTensor> pinned = new HashMap<>();
  private final Map<String, OnnxTensor> marked = new HashMap<>();
  private final Set<String> wanted = new HashSet<>();
  private OnnxTensor logits;
  private boolean isEmpty = true;

  OnnxDecoder(OrtEnvironment environment, OrtSession session, Generation generation) throws OrtException, Unsupported {
    this.environment = environment;
    this.session = session;
    this.generation = generation;
    if (runInPlace == null && generation.cache.stream().anyMatch(CacheSlot::isInPlace)) {
      throw new Unsupported("This release of ONNX Runtime cannot write a cache in place; that came with 1.16");
    }
    wanted.add(generation.logits);
    for (CacheSlot slot : generation.cache) {
      past.put(slot.input, OnnxSession.toOnnx(environment, slot.zeros()));
      if (slot.isInPlace()) {
        pinned.put(slot.output, past.get(slot.input));
      } else {
        wanted.add(slot.output);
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
      if (pinned.isEmpty()) {
        takeOutputs(session.run(feed, wanted));
      } else {
        takeOutputs((OrtSession.Result) Reflection.call(runInPlace, session, feed, wanted, pinned));
      }
    } finally {
      ports.values().forEach(OnnxTensor::close);
    }
  }

  @Override
  public Tensor logits() throws Exception {
    long[] shape = logits.getInfo().getShape();
    return Tensor.view(generation.logits, OnnxSession.dtypeOf(logits), shape, OnnxSession.memory(logits));
  }

  @Override
  public void mark() {
    for (CacheSlot slot : generation.cache) {
      if (slot.isReplaced()) {
        marked.put(slot.input, past.get(slot.input));
      }
    }
  }

  @Override
  public void rewind(int depth) throws Exception {
    for (CacheSlot slot : generation.cache) {
      if (slot.isAppended()) {
        replace(slot, OnnxSession.toOnnx(environment, depth == 0 ? slot.zeros() : firstTokens(slot, depth)));
      } else if (slot.isReplaced()) {
        replace(slot, marked.get(slot.input));
      }
    }
    isEmpty = depth == 0;
  }

  @Override
  public boolean rewindsExactly() {
    return true;
  }

  @Override
  public void close() {
    freeLogits();
    Set<OnnxTensor> held = new HashSet<>(past.values());
    held.addAll(marked.values());
    held.forEach(OnnxTensor::close);
  }

  private void takeOutputs(OrtSession.Result result) {
    logits = (OnnxTensor) result.get(generation.logits).get();
    for (CacheSlot slot : generation.cache) {
      if (slot.isInPlace()) {
        continue;
      }
      OnnxTensor present = (OnnxTensor) result.get(slot.output).get();
      if (isEmpty || !slot.constant) {
        replace(slot, present);
      } else {
        present.close();
      }
    }
    isEmpty = false;
  }

  private void replace(CacheSlot slot, OnnxTensor tensor) {
    OnnxTensor before = past.put(slot.input, tensor);
    if (before != marked.get(slot.input)) {
      before.close();
    }
  }

  private Tensor firstTokens(CacheSlot slot, int depth) throws Exception {
    OnnxTensor whole = past.get(slot.input);
    long[] shape = whole.getInfo().getShape().clone();
    int tokenBytes = slot.dtype.sizeBytes();
    for (int axis = slot.tokenAxis + 1; axis < shape.length; axis++) {
      tokenBytes *= (int) shape[axis];
    }
    int headBytes = (int) shape[slot.tokenAxis] * tokenBytes;
    shape[slot.tokenAxis] = depth;
    Tensor kept = Tensor.zeros(slot.input, slot.dtype, shape);
    ByteBuffer source = OnnxSession.memory(whole);
    ByteBuffer target = kept.bytes();
    for (int start = 0; target.hasRemaining(); start += headBytes) {
      ((Buffer) source).limit(start + depth * tokenBytes).position(start);
      target.put(source);
    }
    return kept;
  }

  private void freeLogits() {
    if (logits != null) {
      logits.close();
      logits = null;
    }
  }
}
