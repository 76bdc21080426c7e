"""A runner that generates. One of its "inferences" is a whole generation, whose time is the mean for a token."""

import copy
import gc
from collections import abc
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial

import numpy as np

from dgcloud.host.engines.decoder import Decoder
from dgcloud.host.engines.port import Feed, LoadRequest, Model, Output
from dgcloud.host.engines.text_generator import TextGenerator
from dgcloud.host.errors import ModelError
from dgcloud.host.measure.agreement import Agreements
from dgcloud.host.measure.comparison import has_nan
from dgcloud.host.measure.likelihood import divergence_nats
from dgcloud.host.measure.output_types import OutputTypes
from dgcloud.host.measure.runner import Loaded, Runner
from dgcloud.host.measure.spool import spooled
from dgcloud.host.measure.token_loop import TokenLoop
from dgcloud.host.measure.variety import values_of
from dgcloud.schema.generation import HOST_CHOICES, LEAST_AGREEMENT, Generation
from dgcloud.schema.records import Accuracy, Pairs
from dgcloud.schema.tensors import Array
from dgcloud.schema.work import OutputType

LOGITS = "logits"


class GeneratingRunner(Runner):
    forced: Sequence[int] | None = None
    """The tokens that timed generations are fed, in place of their own."""
    runs_alone = False
    """It must be unloaded before its logits are used, because the other side of its pair does not fit beside it."""

    @property
    def generation(self) -> Generation:
        assert self.workload.generation
        return self.workload.generation

    def with_generation(self, generation: Generation) -> "GeneratingRunner":
        """Returns the same model, for other tokens and lengths."""
        runner = copy.copy(self)
        runner.workload = self.workload.model_copy(update={"generation": generation})
        return runner

    def each_logits(self, forced: Sequence[int] | None = None) -> abc.Generator[Array, None, None]:
        """One generation, on a fresh load."""
        steps = self._live_logits(forced)
        return spooled(steps, self.scratch) if self.runs_alone else steps

    def _live_logits(self, forced: Sequence[int] | None) -> abc.Generator[Array, None, None]:
        with self.load() as loaded:
            assert isinstance(loaded, _GeneratingLoad)
            steps = loaded.generator.each_logits(forced)
            for _ in range(self.generation.new_tokens):
                try:
                    self.engine.activate()
                    logits = next(steps)
                except Exception as error:
                    raise self.explained_at(error, loaded.generator.positions) from error
                yield logits

    @contextmanager
    def text_generator(self) -> Iterator[TextGenerator]:
        """Loads a model whose generation has `text`."""
        with self.load() as loaded:
            assert isinstance(loaded, _GeneratingLoad) and isinstance(loaded.generator, TextGenerator)
            try:
                yield loaded.generator
            except Exception as error:
                raise self.explained(error) from error

    def pieces(self) -> list[str]:
        """The text of each token of one generation, on a fresh load."""
        with self.text_generator() as generator:
            return generator.whole_stream().pieces

    def explained_at(self, error: Exception, positions: int) -> ModelError:
        """A model that does not tell its context fails beyond it with some error of an index or a shape."""
        explained = self.explained(error)
        if isinstance(error, ModelError) or explained.host_only or explained.unknown_operator or not positions:
            return explained
        return ModelError(
            explained.cause,
            f"That call needed {positions:,} positions. If the model has fewer, lower `prompt_tokens`, `new_tokens` or "
            f"`depth`. {explained.remedy or ''}".rstrip(),
        )

    def _loaded(self, request: LoadRequest) -> Loaded:
        # A profile is of the sample call.
        return Loaded(self, request) if request.profile_folder else _GeneratingLoad(self, request)


class _GeneratingLoad(Loaded):
    def __init__(self, runner: GeneratingRunner, source: LoadRequest) -> None:
        self._generating = runner
        super().__init__(runner, source)

    def time_next(self) -> int:
        try:
            self._generating.engine.activate()
            self.passes.append(self.generator.generate(self._generating.forced))
        except Exception as error:
            raise self._generating.explained_at(error, self.generator.positions) from error
        self.restarts = self.generator.restarts
        self.last_ns = sum(self.passes[-1].stretches_ns) // self.passes[-1].steps
        return self.last_ns

    def release(self) -> None:
        del self.generator
        if hasattr(self, "model"):  # A reload may have failed.
            super().release()

    def _open(self, source: LoadRequest) -> Model:
        runner = self._generating
        model = super()._open(replace(source, cache_folder=None))
        generation, now_ns = runner.generation, runner.timer.now_ns
        self.generator = model.generator(generation, now_ns) or TokenLoop(
            generation, model.decoder(generation), partial(self._reload, source), self._encoder(source), now_ns
        )
        return model

    def _reload(self, source: LoadRequest) -> Decoder:
        del self.model
        gc.collect()
        self.model = super()._open(replace(source, cache_folder=None))
        return self.model.decoder(self._generating.generation)

    def _encoder(self, source: LoadRequest) -> Callable[[], dict[str, Array]] | None:
        generation = self._generating.generation
        if generation.encoder is None:
            return None
        feeds = self._generating.feeds(generation.encoder.inputs)
        path = source.path.parent / generation.encoder.file
        model = self._generating.engine.load(LoadRequest(path, mmap=source.mmap, feeds=feeds, paired=source.paired))
        return partial(_encode, model, feeds, generation)


def _encode(model: Model, feeds: Sequence[Feed], generation: Generation) -> dict[str, Array]:
    given = {feed.name: feed.array for feed in feeds}
    outputs = {output.name: output.array for output in model.read(model.bind(feeds)()) if output.array is not None}
    return {
        port.name: (outputs if port.role == "encoded" else given)[port.source]
        for port in generation.decode.ports
        if port.source
    }


def likeliest(logits: Array) -> list[int]:
    """From the one that greedy decoding chooses."""
    count = min(HOST_CHOICES, logits.size)
    top = sorted(np.argpartition(logits.astype(np.float32), -count)[-count:], key=lambda token: -logits[token])
    return list(dict.fromkeys(map(int, (logits.argmax(), *top))))[:count]


def check_generation(runner: GeneratingRunner) -> tuple[Accuracy, list[int], dict[str, OutputType]]:
    """Also gives the tokens that the model chooses by itself, and the type of its logits."""
    workload = runner.workload
    accuracy = Accuracy(passed=True, reference=workload.reference, enforced=workload.accuracy_enforced, varies=False)
    token_ids: list[int] = []
    types = OutputTypes()
    first = None
    for logits in runner.each_logits():
        types.add([Output(LOGITS, logits)])
        if has_nan(logits) and not accuracy.problem:
            accuracy.problem = f"the logits of token {len(token_ids) + 1} hold NaN"
        first = logits if first is None else first
        accuracy.varies = accuracy.varies or values_of(logits) != values_of(first)
        token_ids.append(int(logits.argmax()))
    if (host_choices := runner.generation.host_choices) and not accuracy.problem:
        forced = [choices[0] for choices in host_choices]
        chosen = token_ids if token_ids == forced else [int(each.argmax()) for each in runner.each_logits(forced)]
        accuracy.metrics["top1_agreement"] = float(np.mean(np.equal(chosen, forced)))
        likely = sum(token in choices for token, choices in zip(chosen, host_choices, strict=True))
        if likely < LEAST_AGREEMENT * len(chosen):
            accuracy.problem = (
                f"only {likely} of its {len(chosen)} tokens are among the host's {HOST_CHOICES} likeliest"
            )
    accuracy.passed = accuracy.problem is None
    return accuracy, token_ids, types.by_name


def compare_generations(pairs: Pairs, baseline: GeneratingRunner, candidate: GeneratingRunner) -> None:
    """From here on both are fed the baseline's tokens, so that they do equal work."""
    tokens: list[int] = []
    agreements, types = Agreements(baseline.generation.new_tokens), OutputTypes()
    first = None
    pairs.baseline_varies = False
    for wanted, given in zip(baseline.each_logits(), candidate.each_logits(tokens), strict=True):
        agreements.add({LOGITS: given}, {LOGITS: wanted})
        types.add([Output(LOGITS, wanted)])
        tokens.append(int(wanted.argmax()))
        if (nats := divergence_nats(wanted, given)) is not None:
            pairs.kl_divergence = (pairs.kl_divergence or 0) + nats / baseline.generation.new_tokens
        first = wanted if first is None else first
        pairs.baseline_varies = pairs.baseline_varies or values_of(wanted) != values_of(first)
    baseline.forced = candidate.forced = tokens
    pairs.compared_steps, pairs.output_difference = len(tokens), agreements.results()
    pairs.baseline_outputs = types.by_name


def first_logits_type(runner: GeneratingRunner) -> dict[str, OutputType]:
    types = OutputTypes()
    with closing(runner.each_logits()) as steps:
        types.add([Output(LOGITS, next(steps))])
    return types.by_name
