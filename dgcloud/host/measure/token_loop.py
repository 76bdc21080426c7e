"""dgcloud's own loop of generation, on one load: the encoder, prefill in chunks, and then a token at a time."""

import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence

from dgcloud.host.engines.decoder import Decoder
from dgcloud.host.engines.generator import Generator
from dgcloud.host.process import watchdog
from dgcloud.schema.generation import STRETCHES, Generation, Graph, Pass
from dgcloud.schema.ports import port_values
from dgcloud.schema.tensors import Array


class TokenLoop(Generator):
    def __init__(
        self,
        generation: Generation,
        decoder: Decoder,
        reload: Callable[[], Decoder],
        encode: Callable[[], Mapping[str, Array]] | None,
        now_ns: Callable[[], int],
    ) -> None:
        """`reload` replaces the model. `encode` runs the encoder, and gives the ports that have a `source`."""
        self._generation, self._decoder, self._encode, self._now_ns = generation, decoder, encode, now_ns
        self._reload = reload
        self._first_digest: int | None = None
        self._from_encoder: Mapping[str, Array] = {}
        self._depth = 0

    def generate(self, forced: Sequence[int] | None) -> Pass:
        token, times = self._start()
        now_ns, steps, stretches_ns = self._now_ns, times.steps, times.stretches_ns
        last_ns = now_ns()
        for step in range(steps):
            self._call(self._generation.decode, [forced[step] if forced else token])
            token = int(self._last_logits().argmax())
            chosen_ns = now_ns()
            stretches_ns[step * len(stretches_ns) // steps] += chosen_ns - last_ns
            last_ns = chosen_ns
        return times

    def each_logits(self, forced: Sequence[int] | None = None) -> Iterator[Array]:
        self._start()
        for step in range(self._generation.new_tokens - 1):
            yield (logits := self._last_logits().copy())
            self._call(self._generation.decode, [int(logits.argmax()) if forced is None else forced[step]])
        yield self._last_logits().copy()

    def _start(self) -> tuple[int, Pass]:
        """Begins a generation, and returns its first token and its times so far."""
        self._rewind()
        now_ns = self._now_ns
        start_ns = now_ns()
        self._run_encoder()
        encoded_ns = now_ns()
        self._prefill_prompt()
        prefilled_ns = now_ns()
        token = int(self._last_logits().argmax())
        first_token_ns = now_ns()
        if self._has_kept_state():
            self.restarts = True
            return self._start()
        steps = self._generation.new_tokens - 1
        return token, Pass(
            encode_ns=encoded_ns - start_ns if self._encode else None,
            prefill_ns=prefilled_ns - encoded_ns,
            first_token_ns=first_token_ns - start_ns,
            steps=steps,
            stretches_ns=[0] * min(STRETCHES, steps),
        )

    def _has_kept_state(self) -> bool:
        """Whether the first token's logits differ from the first generation's. No file says which state recurs."""
        if self.restarts or self._decoder.rewinds_exactly:
            return False
        digest = zlib.crc32(self._last_logits().view("uint8").data)
        if self._first_digest is None:
            self._first_digest = digest
        return digest != self._first_digest

    def _rewind(self) -> None:
        """Returns to the start of the prompt. A decoder that can rewind is fed its filler only once."""
        filler = self._generation.filler
        if self._depth and not self.restarts:
            self._decoder.rewind(len(filler))
            self._depth = len(filler)
            return
        if self._depth and not self._decoder.clear():
            del self._decoder  # Or two loads would be in memory at once.
            self._decoder = self._reload()
        self._depth = 0
        self._prefill(filler)
        self._decoder.mark()

    def _run_encoder(self) -> None:
        if self._encode:
            self._from_encoder = self._encode()

    def _prefill_prompt(self) -> None:
        prompt = self._generation.prompt
        if self._generation.prefill.padded:
            self._prefill(prompt[:-1])
            self._call(self._generation.decode, prompt[-1:])
        else:
            self._prefill(prompt)

    def _prefill(self, tokens: Sequence[int]) -> None:
        graph = self._generation.prefill
        for start in range(0, len(tokens), graph.width):
            self._call(graph, tokens[start : start + graph.width])

    def _call(self, graph: Graph, tokens: Sequence[int]) -> None:
        watchdog.beat()
        self.positions = self._depth + len(tokens)
        self._decoder.call(graph, port_values(graph, tokens, self._depth, self._from_encoder))
        self._depth += len(tokens)

    def _last_logits(self) -> Array:
        logits = self._decoder.logits()
        last: Array = logits.reshape(-1, logits.shape[-1])[-1]
        return last
