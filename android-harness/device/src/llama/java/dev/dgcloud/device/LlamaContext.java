package dev.dgcloud.device;

import com.sun.jna.Function;
import com.sun.jna.Memory;
import com.sun.jna.Pointer;
import dev.dgcloud.core.DType;
import dev.dgcloud.core.Decoder;
import dev.dgcloud.core.Generation;
import dev.dgcloud.core.Tensor;
import dev.dgcloud.device.LlamaLibrary.Opaque;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** A model's cache, and the threads that compute with it. */
final class LlamaContext implements Decoder {
  /** llama.cpp would round the context up to this, and some builds a batch up to {@link #LEAST_BATCH}. */
  private static final int CONTEXT_MULTIPLE = 256;

  private static final int LEAST_BATCH = 64;

  private final LlamaLibrary llama;
  private final Pointer context;
  /** n_ctx, n_batch and n_ubatch. */
  private final int[] sizes;

  private final int vocabulary;
  private final Memory tokens;
  private final ByteBuffer tokenBytes;
  /** By their number of tokens. Each points at {@link #tokens}. */
  private final Map<Integer, Opaque> batches = new HashMap<>();

  private final Function decode;
  private final Function synchronise;
  private final Function lastLogits;
  private Pointer pool;

  LlamaContext(LlamaLibrary llama, Pointer model, Generation generation) {
    this.llama = llama;
    decode = llama.function("llama_decode");
    synchronise = llama.function("llama_synchronize");
    lastLogits = llama.function("llama_get_logits_ith");
    vocabulary = llama.integer("llama_vocab_n_tokens", llama.pointer("llama_model_get_vocab", model));
    int chunk = generation.chunk();
    int needed = Math.max(generation.fullDepth(), chunk);
    int positions = (needed + CONTEXT_MULTIPLE - 1) / CONTEXT_MULTIPLE * CONTEXT_MULTIPLE;
    sizes = new int[] {positions, Math.max(chunk, LEAST_BATCH), chunk};
    tokens = new Memory((long) Integer.BYTES * chunk);
    tokenBytes = tokens.getByteBuffer(0, tokens.size()).order(ByteOrder.LITTLE_ENDIAN);

    Opaque parameters = llama.struct("llama_context_default_params");
    System.arraycopy(sizes, 0, parameters.words, 0, sizes.length);
    llama.clearLog();
    context = llama.pointer("llama_init_from_model", model, parameters);
    if (context == null) {
      throw new IllegalStateException(
          "llama.cpp cannot make a context of " + positions + " positions: " + llama.firstError());
    }
  }

  /** Sets the threads, or leaves llama.cpp's own number for null, and reads every setting back. */
  void configure(Integer numThreads, boolean paired) {
    int threads = numThreads == null ? setting("llama_n_threads") : numThreads;
    llama.call("llama_set_n_threads", context, threads, threads);
    int[] wanted = {sizes[0], sizes[1], sizes[2], threads};
    int[] given = {
      setting("llama_n_ctx"), setting("llama_n_batch"), setting("llama_n_ubatch"), setting("llama_n_threads")
    };
    if (!Arrays.equals(given, wanted)) {
      throw LlamaLibrary.moved(
          "n_ctx, n_batch, n_ubatch and n_threads were set to " + Arrays.toString(wanted) + ", and read "
              + Arrays.toString(given));
    }
    if (!paired) { // A pool's threads spin after each call. Without one, each call starts its own.
      Opaque parameters = llama.struct("ggml_threadpool_params_default", threads);
      pool = llama.cpuFunction("ggml_threadpool_new").invokePointer(new Object[] {parameters.words});
      llama.call("llama_attach_threadpool", context, pool, null);
    }
  }

  private int setting(String getter) {
    return llama.integer(getter, context);
  }

  @Override
  public void call(Generation.Graph graph, List<Tensor> inputs) {
    Tensor given = inputs.get(0);
    tokenBytes.duplicate().put(given.bytes());
    llama.clearLog();
    int status = decode.invokeInt(new Object[] {context, batches.computeIfAbsent(given.count(), this::batchOf)});
    if (status != 0) {
      throw new IllegalStateException("llama_decode returned " + status + ": " + llama.firstError());
    }
    synchronise.invokeVoid(new Object[] {context}); // An accelerator is still at work when the call returns.
  }

  private Opaque batchOf(int count) {
    Opaque batch = llama.struct("llama_batch_get_one", tokens, count);
    batch.setAutoSynch(false); // Or JNA would copy its fields by reflection at every call.
    return batch;
  }

  @Override
  public Tensor logits() {
    Pointer logits = lastLogits.invokePointer(new Object[] {context, -1});
    if (logits == null) {
      throw new IllegalStateException("The model gives no logits. Name a language model that generates text");
    }
    ByteBuffer bytes = logits.getByteBuffer(0, (long) Float.BYTES * vocabulary);
    return Tensor.view("logits", DType.FLOAT32, new long[] {vocabulary}, bytes);
  }

  /** A recurrent state cannot be cut back. It is emptied, so the loop sees other logits and starts afresh. */
  @Override
  public void rewind(int depth) {
    if (depth == 0 || !cutBackTo(depth)) {
      clear();
    }
  }

  /** A C bool is one byte, and the rest of its register may hold anything. */
  private boolean cutBackTo(int depth) {
    Object[] arguments = {llama.pointer("llama_get_memory", context), 0, depth, -1};
    return (Byte) llama.function("llama_memory_seq_rm").invoke(Byte.class, arguments) != 0;
  }

  @Override
  public boolean clear() {
    llama.call("llama_memory_clear", llama.pointer("llama_get_memory", context), 1);
    return true;
  }

  @Override
  public void close() {
    llama.call("llama_free", context);
    if (pool != null) {
      llama.cpuFunction("ggml_threadpool_free").invokeVoid(new Object[] {pool});
    }
    tokens.close();
  }
}
