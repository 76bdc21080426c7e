"""How much one inference handles: a model's `audio_secs` and `items`, which may follow the sizes of its inputs."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress

from dgcloud.errors import UsageError
from dgcloud.schema.metrics import REAL_TIME_FACTOR, THROUGHPUT
from dgcloud.schema.plan import Step, Workload
from dgcloud.schema.results import Amounts
from dgcloud.suite.data.axes import axes_of
from dgcloud.suite.models.inspection import Inspected, Inspector
from dgcloud.suite.sweeps import GENERATION_LENGTHS

_METRICS = {"audio_secs": REAL_TIME_FACTOR, "items": THROUGHPUT}


def amounts_of(inspected: Inspected, workload: Workload, inspector: Inspector) -> Amounts | None:
    model, progress = inspected.model, inspector.progress
    gate = model.table.gate if model.table.gate.model_fields_set else inspector.suite.config.tables.gate
    amounts = {}
    for key, metric in _METRICS.items():
        written = getattr(model.table, key)
        if isinstance(written, str):
            amounts[key] = _evaluated(written, inspected, next(iter(workload.sequences), []), model.entry.where(key))
        elif written is not None:
            amounts[key] = written
            if model.sizes:
                progress.notice(
                    f"{model.plain_name}: `{key}` is {written:g} at every size. If it grows with the sweep, "
                    f'write a formula, such as {key} = "{next(iter(model.sizes))} / 2".'
                )
        elif metric in gate.budgets():
            progress.warning(f"{model.plain_name} has no `{key}`, so it cannot meet {metric.budget}.")
    return Amounts(**amounts) if amounts else None


def _evaluated(formula: str, inspected: Inspected, timed: Sequence[Step], where: str) -> float:
    """Numbers and dimensions, multiplied and divided from left to right."""
    words = ["*", *(word.strip() for word in re.split(r"([*/])", formula))]
    amount = 1.0
    for operator, word in zip(words[::2], words[1::2], strict=True):
        is_sum = "+" in word and word not in inspected.model.sizes
        if not word or " " in word or is_sum:
            raise UsageError(
                f"{where}: '{formula}' is no product of numbers and dimensions.",
                'Join them with * and /, as in "samples / 16000".',
            )
        factor = _factor(word, inspected, timed, where)
        if not 0 < factor < math.inf:
            raise UsageError(f"{where}: '{word}' is {factor:g}.", "Use only numbers and sizes above zero.")
        amount = amount * factor if operator == "*" else amount / factor
    if not 0 < amount < math.inf:
        raise UsageError(f"{where}: '{formula}' comes to {amount:g}.", "Check its numbers.")
    return amount


def _factor(word: str, inspected: Inspected, timed: Sequence[Step], where: str) -> float:
    if word in inspected.model.sizes:
        return inspected.model.sizes[word]
    if word in GENERATION_LENGTHS and (generate := inspected.model.table.generate):
        return len(generate.prompt) if word == "prompt_tokens" and generate.prompt else getattr(generate, word)
    with suppress(ValueError):
        return float(word)
    sizes = {
        tensor.shape[axis]
        for position, axis in axes_of(word, inspected.inputs, where)
        for step in timed
        for tensor in step.inputs
        if tensor.name == inspected.inputs[position].name and axis < len(tensor.shape)
    }
    if len(sizes) != 1:
        raise UsageError(f"{where}: '{word}' has no one size in the timed steps.", "Write a number in its place.")
    return sizes.pop()
