"""Variations of a model's first inputs, with which a run finds out whether the outputs depend on them at all."""

import math
from collections.abc import Mapping

import numpy as np

from dgcloud.schema.stored_tensors import Tensor
from dgcloud.schema.tensors import Array, encode
from dgcloud.schema.workloads import Workload
from dgcloud.suite.data import values
from dgcloud.suite.data.tensors import Tensors

WANTED_INPUTS = 8
"""A classifier may well give two random inputs the same class, but seldom this many."""
PACKED_BYTES = 4 << 20
LARGEST_LONE_VARIATION_BYTES = 64 << 20
_LARGEST_ARGUMENT_VALUES = 4

Bounds = tuple[float, float] | None


def is_argument(tensor: Tensor) -> bool:
    """Whether it is small enough to be a length, a rate or a switch, rather than data."""
    return math.prod(tensor.shape) <= _LARGEST_ARGUMENT_VALUES


def other_inputs(workload: Workload, random: Mapping[str, Bounds], tensors: Tensors, seed: str) -> list[list[Tensor]]:
    """Varies the first step, to test for a collapse. `random` has the range of each input that is seeded."""
    first = workload.sequences[0][0].inputs
    remembers = workload.stateful or bool(workload.carry)
    telling = [steps[0] for steps in workload.sequences] if remembers else workload.steps()
    distinct = {_hashes(step.inputs) for step in telling if _shapes(step.inputs) == _shapes(first)}
    varied = _worth_varying([tensor for tensor in first if tensor.name not in workload.carry.values()], random)
    size_bytes = sum(tensor.blob.size_bytes for tensor in varied)
    if not 0 < size_bytes <= LARGEST_LONE_VARIATION_BYTES:
        return []
    count = min(WANTED_INPUTS - len(distinct), max(1, PACKED_BYTES // size_bytes))
    variations = []
    for number in range(count):
        inputs = list(first)
        for tensor in varied:
            position = first.index(tensor)
            _, data = encode(_variation(tensor, random, tensors, f"{seed}/{position}/other {number}"))
            inputs[position] = tensor.model_copy(update={"blob": tensors.blobs.add_bytes(data)})
        if _hashes(inputs) not in distinct:
            distinct.add(_hashes(inputs))
            variations.append(inputs)
    return variations


def _hashes(inputs: list[Tensor]) -> tuple[str, ...]:
    return tuple(tensor.blob.sha256 for tensor in inputs)


def _shapes(inputs: list[Tensor]) -> list[list[int]]:
    return [tensor.shape for tensor in inputs]


def _worth_varying(inputs: list[Tensor], random: Mapping[str, Bounds]) -> list[Tensor]:
    """Arguments keep their values where there is data to vary, because another value may be invalid or very slow."""
    numeric = [tensor for tensor in inputs if tensor.dtype != "string" and not tensor.scalar]
    data = [tensor for tensor in numeric if not is_argument(tensor)]
    return data or [tensor for tensor in numeric if tensor.name in random or values.is_float(tensor.dtype)]


def _variation(tensor: Tensor, random: Mapping[str, Bounds], tensors: Tensors, key: str) -> Array:
    if tensor.name in random:
        return values.seeded(tensor.dtype, tensor.shape, random[tensor.name], key, tensor.name)
    given = tensors.array(tensor)
    if values.is_float(tensor.dtype):
        return values.seeded(tensor.dtype, tensor.shape, _bounds(given), key, tensor.name)
    # Integers may be indexes, so they are drawn from those given. A mere shuffle would leave their sum as it is.
    order = values.seeded("int64", [given.size], (0, given.size - 1), key, tensor.name)
    return given.reshape(-1)[order].reshape(given.shape)


def _bounds(given: Array) -> Bounds:
    numbers = given.astype(np.float64)
    finite = numbers[np.isfinite(numbers)]
    if finite.size == 0 or finite.min() == finite.max():
        return None
    return float(finite.min()), float(finite.max())
