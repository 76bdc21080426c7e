"""Refuses what Java cannot hold on any phone, before a job is paid for."""

import math
from collections.abc import Sequence

from dgcloud.errors import UsageError
from dgcloud.host.signature import Signature, TensorSpec
from dgcloud.schema.plan import Scenario
from dgcloud.schema.tensors import numpy_dtype
from dgcloud.suite.data.limits import mebibytes
from dgcloud.suite.model import Model

MAX_BUFFER_BYTES = 2**31 - 1
LARGEST_HEAP_BYTES = 512 << 20
_INTERPRETER_TYPES = {"float32", "int8", "int16", "int32", "int64", "uint8", "bool", "string"}
_INPUT_TYPES = {
    "onnx": _INTERPRETER_TYPES | {"float16", "bfloat16", "float64"},
    "tflite": _INTERPRETER_TYPES,
    "litert": _INTERPRETER_TYPES,
    "executorch": {"float16", "float32", "float64", "int8", "int32", "int64", "uint8"},
}
"""What the default library's Java API takes, for each runtime whose models state their types."""


def check_file(model: Model, size_bytes: int, label: str) -> None:
    """Refuses a file that is too large for Java.

    TFLite's Interpreter takes a model that is not mapped as one buffer.
    """
    if model.runtime not in ("litert", "tflite") or model.table.mmap or size_bytes <= MAX_BUFFER_BYTES:
        return
    if len(_array_scenarios(model)) < len(model.scenarios):
        raise UsageError(
            f"{label} is {mebibytes(size_bytes)}, and a phone can read at most 2 GiB of a TFLite file into memory.",
            "Set mmap = true on the model.",
        )


def check_tensors(model: Model, signature: Signature, label: str) -> None:
    """Looks only at those whose sizes the model states."""
    for output in signature.outputs:
        if _size_bytes([output]) > MAX_BUFFER_BYTES:
            raise UsageError(
                f"{label}: the output '{output.name}' is {mebibytes(_size_bytes([output]))}, "
                "and Java can read at most 2 GiB of one tensor.",
                "Export the model with a smaller output.",
            )
    largest_output_bytes = max((_size_bytes([output]) for output in signature.outputs), default=0)
    array_bytes = _size_bytes(signature.inputs) + largest_output_bytes
    scenarios = _array_scenarios(model)
    if scenarios and array_bytes > LARGEST_HEAP_BYTES:
        raise UsageError(
            f"{label}: under {scenarios[0]}, LiteRT passes {mebibytes(array_bytes)} of tensors through the Java heap, "
            f"and no phone's holds over {mebibytes(LARGEST_HEAP_BYTES)}.",
            'Export the model with smaller shapes, or set runtime = "tflite" on it.',
        )


def why_not_passable(model: Model, scenario: Scenario, inputs: Sequence[TensorSpec]) -> str | None:
    """Names an input whose type the default library does not take from Java. Another library may take more."""
    settings = model.library.settings
    if model.runtime not in _INPUT_TYPES or settings.aar or settings.version:
        return None
    taken = _INPUT_TYPES[model.runtime]
    if scenario.name in _array_scenarios(model):
        taken = taken - {"int16", "string"}
    for spec in inputs:
        if spec.dtype and spec.dtype not in taken and not (spec.scalar or spec.optional):
            return f"The input '{spec.name}' is {spec.dtype}, which {model.runtime} does not take from Java"
    return None


def _array_scenarios(model: Model) -> list[str]:
    """The names of those that run on LiteRT's CompiledModel, which takes and gives only arrays."""
    if model.runtime != "litert":
        return []
    return [scenario.name for scenario in model.scenarios if scenario.backend in ("gpu", "npu")]


def _size_bytes(specs: Sequence[TensorSpec]) -> int:
    """Counts an open dimension as 1."""
    size_bytes = 0
    for spec in specs:
        if spec.dtype and spec.dtype != "string" and spec.shape is not None:
            count = math.prod(size for size in spec.shape if isinstance(size, int))
            size_bytes += count * numpy_dtype(spec.dtype).itemsize
    return size_bytes
