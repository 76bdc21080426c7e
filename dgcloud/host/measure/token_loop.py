"""dgcloud's own loop of generation, on one load: the encoder, prefill in chunks, and then a token at a time."""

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
        encode: Callable[[], Mapping[str, Array]] | None,
        now_ns: Callable[[], int],
    ) -> None:
        """`encode` runs the encoder, and gives the values of the ports that have a `source`."""
        self._generation, self._decoder, self._encode, self._now_ns = generation, decoder, encode, now_ns
        self._from_encoder: Mapping[str, Array] = {}
        self._depth = 0

    def generate(self, forced: Sequence[int] | None) -> Pass:
        self._rewind()
        now_ns = self._now_ns
        start_ns = now_ns()
        self._run_encoder()
        encoded_ns = now_ns()
        self._prefill_prompt()
        prefilled_ns = now_ns()
        token = int(self._last_logits().argmax())
        first_token_ns = last_ns = now_ns()

        steps = self._generation.new_tokens - 1
        stretches_ns = [0] * min(STRETCHES, steps)
        for step in range(steps):
            self._call(self._generation.decode, [forced[step] if forced else token])
            token = int(self._last_logits().argmax())
            chosen_ns = now_ns()
            stretches_ns[step * len(stretches_ns) // steps] += chosen_ns - last_ns
            last_ns = chosen_ns
        return Pass(
            encode_ns=encoded_ns - start_ns if self._encode else None,
            prefill_ns=prefilled_ns - encoded_ns,
            first_token_ns=first_token_ns - start_ns,
            steps=steps,
            stretches_ns=stretches_ns,
        )

    def each_logits(self, forced: Sequence[int] | None = None) -> Iterator[Array]:
        self._rewind()
        self._run_encoder()
        self._prefill_prompt()
        for step in range(self._generation.new_tokens - 1):
            yield (logits := self._last_logits().copy())
            self._call(self._generation.decode, [int(logits.argmax()) if forced is None else forced[step]])
        yield self._last_logits().copy()

    def _rewind(self) -> None:
        """To the start of the prompt. Only the first generation has to fill the cache up to there."""
        filler = self._generation.filler
        if self._depth:
            self._decoder.rewind(len(filler))
            self._depth = len(filler)
        else:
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
