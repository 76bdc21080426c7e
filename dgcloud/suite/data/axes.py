"""Finds the axes that a dimension's name stands for, and gives those of a sweep their sizes."""

import re
from collections.abc import Sequence
from dataclasses import replace

from dgcloud.errors import UsageError, did_you_mean
from dgcloud.host.signature import TensorSpec
from dgcloud.schema.sweeps import DIMENSION_PATTERN
from dgcloud.suite.config.data_tables import InputTable
from dgcloud.suite.data import binding, media, shapes, tensor_files
from dgcloud.suite.data.slot import Slot
from dgcloud.suite.model import Model
from dgcloud.suite.sweeps import GENERATION_LENGTHS

Axis = tuple[int, int]
"""An input's position, and a place in its shape."""


def axes_of(name: str, specs: Sequence[TensorSpec], where: str) -> list[Axis]:
    """Finds the axes that a swept name stands for.

    `name` is the model's own for a dimension, or INPUT:AXIS, or several of either joined by `+`.
    """
    if named := _named(name, specs):
        return named
    if "+" in name:
        return [axis for part in name.split("+") for axis in axes_of(part, specs, where)]
    written = re.fullmatch(r"(.+):([0-9]{1,2})", name)
    position = binding.position_of(written[1], None, [spec.name for spec in specs]) if written else None
    if not written or position is None or position >= len(specs):
        raise UsageError(f"{where}: the model has no open dimension '{name}'.", _choices(name, specs))
    spec, axis = specs[position], int(written[2])
    if spec.shape is None:
        return [(position, axis)]
    if axis >= len(spec.shape):
        raise _no_axis(where, name, spec.name, spec.shape)
    size = spec.shape[axis]
    return _named(size, specs) if _is_name(size) else [(position, axis)]


def inputs_named_in(names: Sequence[str]) -> set[str]:
    return {part.rpartition(":")[0] for name in names for part in name.split("+") if ":" in part}


class SweptAxes:
    def __init__(self, model: Model, specs: Sequence[TensorSpec]) -> None:
        self._where = f"The sweep of {model.plain_name}"
        self._sizes = {} if model.table.generate else model.sizes
        self._names: dict[Axis, str] = {}
        for name in self._sizes:
            for axis in axes_of(name, specs, self._where):
                self._check_open(name, specs, axis)
                if self._names.setdefault(axis, name) != name:
                    raise UsageError(f"{self._where}: '{self._names[axis]}' and '{name}' are one axis.", "Keep one.")
        if self._names and model.table.has_goldens:
            raise UsageError(
                f"{self._where}: the golden `outputs` fit only one size of '{next(iter(self._sizes))}'.",
                'Sweep a second [[models]] entry for the same file, with `reference = "host"` to check every size.',
            )

    def applied_to(self, slot: Slot, table: InputTable, position: int) -> Slot:
        """Gives a slot the sweep's sizes. On its own axes, a sweep overrides `shape` and `--shape`."""
        names = {axis: name for (place, axis), name in self._names.items() if place == position}
        if not names:
            return slot
        first = next(iter(names.values()))
        if table.has_data and not _is_fitted(slot, table):
            raise UsageError(
                f"{slot.where}: the data of '{slot.name}' fixes '{first}', so that cannot be swept.",
                "Make the input random, with `range` or `constant`, "
                "or sweep a second [[models]] entry for the same file.",
            )
        if slot.shape is None:
            raise UsageError(
                f"{self._where}: '{first}' is an axis of '{slot.name}', which has no stated shape.",
                f"Give the other axes with its `shape`, or as in {shapes.flag_text(slot.name, [1, 128])}.",
            )
        shape = list(slot.shape)
        for axis, name in names.items():
            if axis >= len(shape):
                raise _no_axis(self._where, name, slot.name, shape)
            shape[axis] = self._sizes[name]
        return replace(slot, shape=shape)

    def _check_open(self, name: str, specs: Sequence[TensorSpec], axis: Axis) -> None:
        spec = specs[axis[0]]
        if self._sizes[name] == 0:
            raise UsageError(f"{self._where}: '{name}' cannot be 0, which leaves no work to time.", "Start from 1.")
        if spec.shape and isinstance(spec.shape[axis[1]], int):
            raise UsageError(
                f"{self._where}: '{name}' has a fixed size, because '{spec.name}' is {shapes.written(spec.shape)}.",
                f"Export the model with that axis open. {_open_dimensions(specs)}",
            )


def _is_name(size: int | str | None) -> bool:
    """Whether a size is a dimension's name. ExecuTorch's "at most 128" is a bound, which unrelated axes may share."""
    return isinstance(size, str) and re.fullmatch(DIMENSION_PATTERN, size) is not None and size != "?"


def _named(name: int | str | None, specs: Sequence[TensorSpec]) -> list[Axis]:
    return [
        (position, axis)
        for position, spec in enumerate(specs)
        for axis, size in enumerate(spec.shape or ())
        if size == name
    ]


def _is_fitted(slot: Slot, table: InputTable) -> bool:
    """Photos and sound are brought to any size."""
    if table.file is None or media.takes_encoded_bytes(slot):
        return False
    return media.kind_of(tensor_files.expand(table.file, slot.where), slot.where) is not None


def _open_names(specs: Sequence[TensorSpec]) -> list[str]:
    names = []
    for position, spec in enumerate(specs):
        input_name = spec.name if _is_name(spec.name) else position
        for axis, size in enumerate(spec.shape or ()):
            if not isinstance(size, int):
                names.append(str(size) if _is_name(size) else f"{input_name}:{axis}")
    return list(dict.fromkeys(names))


def _open_dimensions(specs: Sequence[TensorSpec]) -> str:
    if names := _open_names(specs):
        return f"Its open dimensions are: {', '.join(names[:20])}."
    if unstated := [spec.name for spec in specs if spec.shape is None]:
        return f"It states no shapes, so name an input and an axis from 0, as in {unstated[0]}:1."
    return "Every dimension of its inputs has a fixed size."


def _choices(name: str, specs: Sequence[TensorSpec]) -> str:
    if name in GENERATION_LENGTHS:
        return "That name is a key of `generate`, so give the model a `generate` table."
    otherwise = f"{_open_dimensions(specs)} If the name is another model's, choose that one with --filter."
    return did_you_mean(name, _open_names(specs), otherwise)


def _no_axis(where: str, name: str, input_name: str, shape: shapes.Pattern) -> UsageError:
    return UsageError(f"{where}: there is no '{name}', as '{input_name}' is {shapes.written(shape)}.", "Count from 0.")
