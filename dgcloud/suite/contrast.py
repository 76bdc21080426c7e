"""What a model's files and plan show before it runs, alone and beside its baseline's."""

import hashlib
import math
import re
from dataclasses import dataclass

from dgcloud.hashing import sha256_of
from dgcloud.runtimes import RUNTIMES
from dgcloud.schema.contrast import Contrast, ModelFacts, WeightsChange
from dgcloud.schema.metrics import PERPLEXITY
from dgcloud.schema.plan import Scenario, Side
from dgcloud.schema.work import DeclaredOutput
from dgcloud.suite.baselines import PreparedBaseline
from dgcloud.suite.data import tensor_files
from dgcloud.suite.models.formats.port import Precision, if_readable
from dgcloud.suite.models.graphs.by_name import is_copied
from dgcloud.suite.models.graphs.choices import chosen_outputs
from dgcloud.suite.models.graphs.skippable import skippable_work
from dgcloud.suite.models.graphs.training import compare_weights
from dgcloud.suite.models.graphs.weights import Weights
from dgcloud.suite.models.inspection import Inspector, encoder_files
from dgcloud.suite.workloads import Prepared

_QUANTISING_BACKENDS = ("npu", "qnn", "hexagon", "nnapi")
_COARSE_TYPE = re.compile(r"(u?int|float)[1-7](?!\d)")


def model_facts(prepared: Prepared, named: ModelFacts, inspector: Inspector) -> ModelFacts:
    """Adds what the model's file and data show to `named`, which has its name and fingerprint."""
    facts = named.model_copy(update={"real_inputs": _has_real_inputs(prepared), "labels_id": _labels_id(prepared)})
    if generation := prepared.workload.generation:
        facts.stated_settings = prepared.model.format.stated_settings(prepared.model.table.file)
        if passage := generation.passage:
            digest = hashlib.sha256(repr(passage.prompt + passage.scored).encode()).hexdigest()[:8]
            facts.methods = {PERPLEXITY.name: f"{len(passage.scored)} tokens ({digest})"}
        return facts
    chosen: set[str] = set()
    if graph := inspector.files_of(prepared.model).graph(prepared.inspected.method):
        chosen = if_readable(lambda: chosen_outputs(graph)) or set()
        facts.skippable_work = if_readable(lambda: skippable_work(graph, _random_data(prepared)))
    if RUNTIMES[prepared.model.runtime].entry_point_key == "signature" and prepared.inspected.method is None:
        for kind, specs in (("input", prepared.inspected.inputs), ("output", prepared.inspected.outputs)):
            facts.positions = facts.positions | {f"{kind} {spec.name!r}": place for place, spec in enumerate(specs)}
    facts.outputs = {
        spec.name: DeclaredOutput(
            open_axes=[axis for axis, size in enumerate(spec.shape or ()) if not isinstance(size, int)],
            quantised=spec.scale is not None,
            chosen=spec.name in chosen,
        )
        for spec in prepared.inspected.outputs
    }
    return facts


def _has_real_inputs(prepared: Prepared) -> bool:
    """Whether its inputs are real data. A carried state soon forgets how it began."""
    table, generation = prepared.model.table, prepared.workload.generation
    has_prompt = bool(table.generate and table.generate.prompt) or bool(generation and generation.has_natural_text)
    has_data = has_prompt or any(given.has_data for _, given in table.all_inputs())
    return has_data and set(prepared.random_inputs) <= set(table.carry.values())


def _random_data(prepared: Prepared) -> list[str]:
    """Names the random inputs, but for those of one value, which are switches."""
    first = prepared.workload.sequences[0][0].inputs
    return [tensor.name for tensor in first if tensor.name in prepared.random_inputs and math.prod(tensor.shape) > 1]


def _labels_id(prepared: Prepared) -> str | None:
    """Hashes the labels with the samples as they are stored, before any model's preparation."""
    dataset, steps = prepared.model.table.dataset, prepared.workload.steps()
    if dataset is None or steps[0].label is None:
        return None
    samples = sorted((step.label, sorted(filter(None, (each.source for each in step.inputs)))) for step in steps)
    stored: list[str] = []
    for given in dataset.inputs.values():
        if given.file:
            files = tensor_files.expand(given.file, prepared.model.entry.where("dataset"))
            stored += map(sha256_of, files[: len(steps)])
        elif given.array is not None:
            stored.append(hashlib.sha256(given.array.tobytes()).hexdigest())
        else:
            stored.append(repr(given.values))
    labels = [] if samples[0][1] else [step.label for step in steps]  # Only photos and sound are known one by one.
    return hashlib.sha256(repr([samples, sorted(stored), labels]).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class _Files:
    """How two models' files compare."""

    weights: WeightsChange
    precisions: frozenset[Precision]
    """The arithmetic of each, and any narrow type in which only one of them stores its weights."""
    is_coarse: bool = False
    is_copied: bool = False


class Contraster:
    """Compares each two files once, however many sizes and scenarios they run at."""

    def __init__(self, inspector: Inspector) -> None:
        self._inspector = inspector
        self._compared: dict[tuple[str, str], _Files] = {}

    def contrast(self, baseline: PreparedBaseline, before: Side, candidate: Prepared, after: Side) -> Contrast:
        identities = before.workload.file.identity_sha256, after.workload.file.identity_sha256
        if identities not in self._compared:
            self._compared[identities] = self._compare(baseline.own, candidate)
        files = self._compared[identities]
        precisions: set[Precision] = set()
        if _arithmetic(before) != _arithmetic(after):
            precisions = {*files.precisions, _precision_under(before.scenario), _precision_under(after.scenario)}
        return Contrast(
            weights=files.weights,
            rounds_differently="quantised" in precisions,
            in_half_precision="float16" in precisions,
            is_coarse=files.is_coarse,
            is_copied=files.is_copied,
            inputs=baseline.sharing.inputs,
            does_less_work=baseline.sharing.does_less_work,
        )

    def _compare(self, baseline: Prepared, candidate: Prepared) -> _Files:
        precisions = frozenset(self._inspector.precision_of(side.model) for side in (baseline, candidate))
        if baseline.workload.file.identity_sha256 == candidate.workload.file.identity_sha256:
            return _Files("same", precisions)
        before, after = self._weights(baseline), self._weights(candidate)
        if before is None or after is None:
            return _Files("unread", precisions)
        change = if_readable(lambda: compare_weights(before, after))
        precisions |= _stored_in(before) ^ _stored_in(after)
        copied = change == "untrained" and is_copied(before, after)
        return _Files(change or "unread", precisions, _is_coarse(after), copied)

    def _weights(self, side: Prepared) -> Weights | None:
        """Includes those of its encoder."""
        found = Weights()
        for files in filter(None, [self._inspector.files_of(side.model), encoder_files(side.model)]):
            weights = files.format.weights(files.path, files.companions)
            if weights is None:
                return None
            found += weights
        return found


def _arithmetic(side: Side) -> tuple[object, ...]:
    """Describes how a side computes. Equal for two sides that compute in just the same way."""
    settings = side.scenario.settings() | {"num_threads": None}
    library = side.runtime, side.library, side.workload.host_build
    return side.workload.file.identity_sha256, side.workload.method, library, settings


def _precision_under(scenario: Scenario) -> Precision:
    if scenario.backend in _QUANTISING_BACKENDS:
        return "quantised"
    return "float16" if scenario.allow_fp16 and not scenario.fp16_ignored else "float32"


def _is_coarse(weights: Weights) -> bool:
    return any(_COARSE_TYPE.match(weight.constant.dtype) for weight in weights.tensors if weight.role == "kernel")


def _stored_in(weights: Weights) -> set[Precision]:
    """Lists the precisions of the weights. bfloat16 keeps no more digits than int8 does."""
    dtypes = {weight.constant.dtype for weight in weights.tensors if weight.role == "kernel"}
    return {"float16" if dtype == "float16" else "quantised" for dtype in dtypes - {"float32", "float64"}}
