"""Data that a script holds in memory, put in place of what a model's table says."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from dgcloud.errors import UsageError
from dgcloud.suite.config.data_tables import DatasetTable, InputTable, OutputTable, TensorTable, Tolerances
from dgcloud.suite.config.tables import ModelTable

if TYPE_CHECKING:  # A suite is read without numpy, whose import would delay the pre-flight's child.
    from numpy.typing import ArrayLike

    from dgcloud.schema.tensors import Array

Table = TypeVar("Table", bound=TensorTable)

_KEPT_KEYS = {"dtype", "position", "scalar", *Tolerances.model_fields}


@dataclass(frozen=True)
class Arrays:
    """As the options of `api.submit` with the same names."""

    inputs: Mapping[str, ArrayLike] = field(default_factory=dict)
    outputs: Mapping[str, ArrayLike] = field(default_factory=dict)
    dataset: Mapping[str, ArrayLike] = field(default_factory=dict)
    labels: ArrayLike | None = None

    def applied_to(self, table: ModelTable) -> ModelTable:
        inputs = _holding(InputTable, table.inputs, self.inputs, "inputs")
        outputs = _holding(OutputTable, table.outputs, self.outputs, "outputs")
        changes: dict[str, Any] = {}
        if inputs:
            changes["inputs"] = table.inputs | inputs
        if outputs:
            changes["outputs"] = table.outputs | outputs
        if samples := _holding(InputTable, {}, self.dataset, "dataset"):
            dataset = DatasetTable(inputs=samples)
            if self.labels is not None:
                dataset.hold_labels(_array(self.labels, "labels"))
            return table.model_copy(update=changes | {"dataset": dataset, "sequences": []})
        if self.labels is not None:
            raise UsageError("`labels` was given without any samples.", "Pass `dataset` too.")
        stepped = {key for part in table.parts() for key in part.inputs}
        if overridden := sorted(stepped & inputs.keys()):
            raise UsageError(
                f"`inputs` has '{overridden[0]}', which the configuration's data set or sequences would replace.",
                "Pass it as `dataset`, or use a configuration without them.",
            )
        return table.model_copy(update=changes)


def _holding(kind: type[Table], written: Mapping[str, Table], given: object, option: str) -> dict[str, Table]:
    if not isinstance(given, Mapping):
        raise UsageError(
            f"`{option}` must map names to arrays, and is a {type(given).__name__}.",
            f'Write {option}={{"NAME": array}}, or {option}={{"0": array}} for the first.',
        )
    tables = {}
    for name, values in given.items():
        key = str(name)
        kept = written[key].model_dump(include=_KEPT_KEYS, exclude_unset=True) if key in written else {}
        tables[key] = kind(**kept)
        tables[key].hold(_array(values, f"{option}[{name!r}]"))
    return tables


def _array(values: ArrayLike, label: str) -> Array:
    import numpy as np

    from dgcloud.schema.tensors import plan_dtype

    if isinstance(values, bytes):  # numpy would drop the NULs that end it.
        return np.array([values], dtype=object)
    try:
        array = np.asarray(values)
    except (ValueError, TypeError, RuntimeError) as error:
        raise UsageError(
            f"`{label}` is not an array: {error}", "Pass one numpy array, whose rows are of equal length."
        ) from error
    holds_objects = array.dtype == object and not all(isinstance(item, str | bytes) for item in array.flat)
    if holds_objects or plan_dtype(array.dtype) is None:
        raise UsageError(
            f"`{label}` holds {array.dtype} values, which dgcloud cannot pass to a model.",
            "Pass an array of real numbers, bools or strings.",
        )
    return array
