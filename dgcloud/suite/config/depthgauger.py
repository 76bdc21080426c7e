"""A DepthGauger JSON config, as the `[[models]]` entry that means the same."""

import math
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from dgcloud.errors import UsageError
from dgcloud.runtimes import Runtime
from dgcloud.schema.base import Document
from dgcloud.schema.stored_tensors import DType
from dgcloud.suite.config.data_tables import InputTable, Shape
from dgcloud.suite.config.entry import Entry, RuntimeLimit
from dgcloud.suite.config.places import Place
from dgcloud.suite.config.tables import ModelTable, plain_text
from dgcloud.suite.config.validation import validated

_RUNTIMES: dict[str, tuple[Runtime, ...]] = {
    "ONNX": ("onnx",),
    "TENSORFLOW": ("litert", "tflite"),
    "PYTORCH": ("pytorch", "pytorch-lite"),
}
_DTYPES: dict[str, DType] = {
    "LongFlatTensorConstantParameter": "int64",
    "IntegerTensorConstantParameter": "int32",
    "FloatTensorConstantParameter": "float32",
}


class _Parameter(Document):
    name: str
    parameter_type: Literal[
        "FloatConstantParameter",
        "LongFlatTensorConstantParameter",
        "IntegerTensorConstantParameter",
        "FloatTensorConstantParameter",
    ]
    shape: Shape | None = None
    values: list[Any] = Field(min_length=1)


class _Config(Document):
    """`output_parameters` only sized DepthGauger's buffers, so they are not read: they are no golden outputs."""

    framework: Literal["ONNX", "PYTORCH", "TENSORFLOW"]
    method_name: str | None = None
    model_filename: Path
    input_parameters: list[_Parameter] | None


def is_mlts_list(data: dict[str, Any]) -> bool:
    """The other JSON that users bring."""
    return "models" in data and "framework" not in data


def convert(data: dict[str, Any], place: Place) -> Entry:
    config = validated(_Config, data, place)
    inputs: dict[str, InputTable] = {}
    for position, parameter in enumerate(config.input_parameters or []):
        where = place.at("input_parameters", position)
        by_name = config.framework == "ONNX"
        if by_name and parameter.name in inputs:
            raise UsageError(f"{where} repeats the name '{parameter.name}'.", "ONNX binds inputs by name; keep one.")
        label = f"{parameter.name}_{position}" if parameter.name in inputs else parameter.name
        inputs[label] = _input(parameter, config.framework, None if by_name else position, where)
    is_tensorflow = config.framework == "TENSORFLOW"
    table = ModelTable(
        file=config.model_filename,
        runtime="tflite" if is_tensorflow else None,
        method=(config.method_name or None) if config.framework == "PYTORCH" else None,
        inputs=inputs,
    )
    return Entry(
        plain_text(table.file.stem),
        table,
        place,
        serves_any_file=True,  # DepthGauger took the model's path apart from its config.
        runtime_limit=RuntimeLimit(_RUNTIMES[config.framework], "framework", config.framework),
        tentative_signature=(config.method_name or "") if is_tensorflow else None,
    )


def _input(parameter: _Parameter, framework: str, position: int | None, place: Place) -> InputTable:
    values = [_number(value, place.at("values", index)) for index, value in enumerate(parameter.values)]
    if parameter.parameter_type == "FloatConstantParameter":
        return InputTable(constant=float(values[0]), scalar=True if framework == "PYTORCH" else None, position=position)
    shape = [len(values)] if parameter.shape is None else parameter.shape
    if math.prod(shape) != len(values):
        raise UsageError(
            f"{place} ('{parameter.name}') has {len(values)} values, but its shape {shape} needs {math.prod(shape)}.",
            "Correct `shape` or `values`.",
        )
    return InputTable(values=values, shape=shape, dtype=_DTYPES[parameter.parameter_type], position=position)


def _number(value: Any, place: Place) -> float:
    """DepthGauger's JSON reader also took numbers in quotes."""
    try:
        if math.isfinite(float(value)):
            return value if type(value) is int else float(value)
    except (TypeError, ValueError, OverflowError):
        pass
    raise UsageError(f"{place} is not a finite number.", "`values` is one flat list of numbers.")
