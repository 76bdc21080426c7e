package dev.dgcloud.core;

import dev.dgcloud.core.Records.Pass;
import java.nio.Buffer;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** dgcloud's own loop of generation, on one load: the encoder, prefill in chunks, and then a token at a time. */
final class TokenLoop extends Generator {
  private final Generation generation;
  private final Map<String, Tensor> fromEncoder = new HashMap<>();
  private final ReusedMemory portMemory = new ReusedMemory();
  private final TokenChoice choice = new TokenChoice();
  private Session model;
  private Session encoder;
  private Decoder decoder;
  private boolean paired;
  private int depth;
  private int firstToken;
  private Long firstDigest;

  TokenLoop(GeneratingLoader source, Generation generation) {
    super(source);
    this.generation = generation;
  }

  /** Close it even if this fails. */
  void open(boolean paired) throws Exception {
    this.paired = paired;
    loadDecoder();
    if (source.encoder != null) {
      encoder = paired ? source.encoder.loadForPair() : source.encoder.load(null);
    }
  }

  @Override
  Pass generate(int[] forced) throws Exception {
    Pass pass = start();
    int token = firstToken;
    pass.steps = generation.newTokens - 1;
    pass.stretchesNs = new long[Math.min(STRETCHES, pass.steps)];
    Stopwatch watch = new Stopwatch();
    long lastNs = 0;
    for (int step = 0; step < pass.steps; step++) {
      advance(forced == null ? token : forced[step]);
      token = choose();
      long chosenNs = watch.nanos();
      pass.stretchesNs[step * pass.stretchesNs.length / pass.steps] += chosenNs - lastNs;
      lastNs = chosenNs;
    }
    return pass;
  }

  /** Begins a generation, up to the logits of its first token, and returns its times so far. */
  Pass start() throws Exception {
    rewind();
    Pass pass = new Pass();
    Stopwatch watch = new Stopwatch();
    encode();
    long encodedNs = watch.nanos();
    prefillPrompt();
    pass.prefillNs = watch.nanos() - encodedNs;
    firstToken = choose();
    pass.firstTokenNs = watch.nanos();
    pass.encodeNs = encoder == null ? null : Long.valueOf(encodedNs);
    if (hasKeptState()) {
      source.restarts = true;
      return start();
    }
    return pass;
  }

  void advance(int token) throws Exception {
    call(generation.decode, new int[] {token});
  }

  /** The likeliest next token. */
  int choose() throws Exception {
    Tensor logits = lastLogits();
    source.hasSixteenBitLogits = TokenChoice.hasSixteenBits(logits);
    return choice.of(logits);
  }

  /** A view of the last position's, good until the next call. */
  Tensor lastLogits() throws Exception {
    Tensor logits = decoder.logits();
    long vocabulary = logits.shape[logits.shape.length - 1];
    ByteBuffer bytes = logits.bytes();
    // Android 8 lacks ByteBuffer's own override of position.
    ((Buffer) bytes).position(Math.toIntExact((logits.count() - vocabulary) * logits.dtype.sizeBytes()));
    return Tensor.view(GenerationChecks.LOGITS, logits.dtype, new long[] {vocabulary}, bytes.slice());
  }

  @Override
  public List<Tensor> outputs() throws Exception {
    return Collections.singletonList(lastLogits());
  }

  @Override
  public void close() {
    closeDecoder();
    if (encoder != null) {
      encoder.close();
    }
  }

  private void loadDecoder() throws Exception {
    model = paired ? source.decoder.loadForPair() : source.decoder.load(null);
    decoder = model.decoder(generation);
  }

  private void closeDecoder() {
    if (decoder != null) {
      decoder.close();
      decoder = null;
    }
    if (model != null) {
      model.close();
      model = null;
    }
  }

  /** Whether the first token's logits differ from the first generation's. No file says which state recurs. */
  private boolean hasKeptState() throws Exception {
    if (source.restarts || decoder.rewindsExactly()) {
      return false;
    }
    long digest = ValueDigest.of(lastLogits());
    if (firstDigest == null) {
      firstDigest = digest;
    }
    return digest != firstDigest;
  }

  /** Returns to the start of the prompt. A decoder that can rewind is fed its filler only once. */
  private void rewind() throws Exception {
    if (depth > 0 && !source.restarts) {
      depth = generation.filler.length;
      decoder.rewind(depth);
      return;
    }
    if (depth > 0 && !decoder.clear()) {
      closeDecoder();
      loadDecoder();
    }
    depth = 0;
    prefill(generation.filler);
    decoder.mark();
  }

  private void encode() throws Exception {
    if (encoder == null) {
      return;
    }
    Outputs encoded = Outputs.of(encoder, source.encoderInputs);
    Outputs given = new Outputs(source.encoderInputs);
    for (Generation.Port port : generation.decode.ports) {
      if (port.source != null) {
        Outputs among = port.role.equals("encoded") ? encoded : given;
        Tensor value = among.get(among.find(port.source, 0));
        fromEncoder.put(port.name, Tensor.view(port.name, value.dtype, value.shape, value.bytes()));
      }
    }
  }

  private void prefillPrompt() throws Exception {
    int[] prompt = generation.prompt;
    if (generation.prefill.padded) {
      prefill(Arrays.copyOf(prompt, prompt.length - 1));
      advance(prompt[prompt.length - 1]);
    } else {
      prefill(prompt);
    }
  }

  private void prefill(int[] tokens) throws Exception {
    int width = generation.prefill.width;
    for (int start = 0; start < tokens.length; start += width) {
      call(generation.prefill, Arrays.copyOfRange(tokens, start, Math.min(tokens.length, start + width)));
    }
  }

  private void call(Generation.Graph graph, int[] tokens) throws Exception {
    source.pulse.beatIfDue();
    decoder.call(graph, PortValues.of(graph, tokens, depth, fromEncoder, portMemory));
    depth += tokens.length;
  }
}
