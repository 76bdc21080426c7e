"""Puts the user's data into the shape and type that the model takes, and stores it."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from dgcloud.errors import UsageError
from dgcloud.progress import Progress
from dgcloud.schema.bundle import BlobStore
from dgcloud.schema.stored_tensors import DType, Tensor
from dgcloud.schema.tensors import Array, decode, encode, numpy_dtype, plan_dtype
from dgcloud.suite.config.data_tables import InputTable, TensorTable
from dgcloud.suite.config.paths import shown
from dgcloud.suite.data import limits, media, shapes, tensor_files, values
from dgcloud.suite.data.shapes import Pattern
from dgcloud.suite.data.slot import Slot
from dgcloud.suite.data.tensor_files import Role


class Tensors:
    """The tensors of one plan."""

    def __init__(self, blobs: BlobStore, progress: Progress, *, for_phones: bool) -> None:
        self.blobs = blobs
        self._for_phones = for_phones
        self._progress = progress
        self._stored: set[str] = set()
        self._total_bytes = 0
        self._said: set[str] = set()

    def notice(self, text: str) -> None:
        """Shows a notice once, however many steps or attempts give cause."""
        if text not in self._said:
            self._said.add(text)
            self._progress.notice(text)

    def check_size(self, size_bytes: int, what: str) -> None:
        limits.check_data(size_bytes, what, for_phones=self._for_phones)

    def add(self, slot: Slot, array: Array) -> Tensor:
        dtype, data = encode(array)
        blob = self.blobs.add_bytes(data)
        if blob.sha256 not in self._stored:
            self._stored.add(blob.sha256)
            self._total_bytes += blob.size_bytes
            self.check_size(self._total_bytes, slot.where)
        return Tensor(name=slot.name, dtype=dtype, shape=list(array.shape), blob=blob, scalar=slot.scalar)

    def array(self, tensor: Tensor) -> Array:
        return decode(tensor.dtype, tensor.shape, self.blobs.path(tensor.blob).read_bytes())

    def given(self, slot: Slot, table: TensorTable, role: Role, most: int | None = None) -> list[Tensor]:
        """The table's own tensor or, in a sequence or data set, one for each step that it holds, up to `most`."""
        limits.check_tensor(slot.dtype or "uint8", shapes.closed(slot.shape) or [], slot.where)
        stepped = role != "single"
        paths = []
        if table.file:
            paths = tensor_files.expand(table.file, slot.where) if stepped else [table.file]
        if isinstance(table, InputTable):
            kind = media.kind_of(paths, slot.where)
            media.check_keys(kind, slot, table)
            if kind:
                paths = paths[:most]
                limits.check_steps(len(paths), slot.where)
                self.check_size(len(paths) * slot.least_bytes, f"{slot.where}: {len(paths):,} files, once decoded")
                decoded = media.arrays(kind, paths, slot, table, role, most, self.notice)
                return self._added(slot, itertools.islice(decoded, most))
        tensors: list[Tensor] = []
        for array, label, raw in self._arrays(slot, table, paths, stepped):
            steps = _arranged(array, slot, label, stepped=stepped, raw=raw)[: most and most - len(tensors)]
            limits.check_steps(len(tensors) + len(steps), slot.where)
            dtype = slot.dtype or plan_dtype(array.dtype)
            assert dtype
            limits.check_tensor(dtype, steps.shape[1:], label)
            self.check_size(steps.size * numpy_dtype(dtype).itemsize, label)
            tensors += [self.add(slot, self._as(dtype, steps[step, ...], slot, label)) for step in range(len(steps))]
            if len(tensors) == most:
                break
        return tensors

    def count(self, slot: Slot, table: TensorTable) -> int:
        """Counts all the samples that a data set's table holds, and stores none."""
        paths = tensor_files.expand(table.file, slot.where) if table.file else []
        if media.kind_of(paths, slot.where):
            return len(paths)
        arrays = self._arrays(slot, table, paths, stepped=True)
        return sum(len(_arranged(array, slot, label, stepped=True, raw=raw)) for array, label, raw in arrays)

    def _added(self, slot: Slot, decoded: Iterable[media.Decoded]) -> list[Tensor]:
        tensors: list[Tensor] = []
        for array, source in decoded:
            limits.check_steps(len(tensors) + 1, slot.where)
            tensors.append(self.add(slot, array))
            tensors[-1].source = source
        return tensors

    def _arrays(
        self, slot: Slot, table: TensorTable, paths: Sequence[Path], stepped: bool
    ) -> Iterator[tuple[Array, str, bool]]:
        if table.array is not None:
            yield table.array, f"The array passed for '{slot.name}'", False
        elif table.file is None:
            dtype = slot.dtype or values.natural_dtype(table.values, scalar=slot.scalar)
            yield values.literal(table.values, dtype, slot.where), f"{slot.where}: `values`", False
        for path in paths:
            if slot.dtype == "string" and not stepped and shapes.closed(slot.shape) in ([], [1], [1, 1]):
                array = tensor_files.read_string(path, slot.where)
            else:
                array = tensor_files.read_array(path, slot.dtype, slot.where)
            yield array, f"{slot.where}: {shown(path)}", tensor_files.is_raw(path)

    def _as(self, dtype: DType, array: Array, slot: Slot, label: str) -> Array:
        """Changes only the width: numpy's defaults of float64 and int64 are rarely what a model takes."""
        given = plan_dtype(array.dtype)
        if given == dtype:
            return array
        if any(kind in str(given) and kind in dtype for kind in ("float", "int")):
            with np.errstate(all="ignore"):
                converted = array.astype(numpy_dtype(dtype))
            if values.is_float(dtype):
                fits = np.array_equal(np.isfinite(converted), np.isfinite(array))
            else:
                fits = np.array_equal(converted, array)
            if fits:
                self.notice(f"{slot.where}: the {given} values are converted to the model's {dtype}.")
                return converted
        raise UsageError(
            f"{label} holds {given} values, but '{slot.name}' is {dtype}.", f"Save it as {dtype}, in the model's units."
        )


def _arranged(array: Array, slot: Slot, label: str, *, stepped: bool, raw: bool) -> Array:
    """The array with a first axis of steps, and the slot's shape after it."""
    if slot.shape is None:
        if raw:
            raise UsageError(f"{label} is raw bytes, and the model does not state their shape.", "Add `shape`.")
        return array[np.newaxis]
    pattern = shapes.with_batch_of_one(slot.shape) if stepped else slot.shape
    if (shape := _fitted(array.shape, pattern)) is not None:
        return array.reshape([1, *shape])
    if stepped and array.size:
        if (shape := _fitted(array.shape[1:], pattern)) is not None and not raw:
            return array.reshape([len(array), *shape])
        if array.ndim == 1 and (shape := shapes.closed(pattern)) and all(shape) and array.size % math.prod(shape) == 0:
            return array.reshape([-1, *shape])
    raise _misfit(array, slot, pattern, label, stepped=stepped, raw=raw)


def _fitted(shape: tuple[int, ...], pattern: Pattern) -> list[int] | None:
    """The shape of the same values that fits: dimensions of 1 may come and go, and a flat list is arranged."""
    for candidate in (list(shape), [1, *shape]):
        if shapes.fits(candidate, pattern):
            return candidate
    count = math.prod(shape)
    for attempt in (pattern, shapes.with_batch_of_one(pattern)):
        known = [size for size in attempt if isinstance(size, int)]
        if len(attempt) - len(known) > 1:
            continue
        open_size = count // (math.prod(known) or 1)
        full = [size if isinstance(size, int) else open_size for size in attempt]
        same_order = len(shape) <= 1 or _without_ones(shape) == _without_ones(full)
        if same_order and math.prod(full) == count:
            return full
    return None


def _without_ones(shape: Sequence[int]) -> list[int]:
    return [size for size in shape if size != 1]


def _misfit(array: Array, slot: Slot, pattern: Pattern, label: str, *, stepped: bool, raw: bool) -> UsageError:
    wanted = f"'{slot.name}' is {slot.dtype or 'of shape'} {shapes.written(pattern)}"
    shape = shapes.closed(pattern)
    if array.ndim == 1:
        unit, each = ("bytes", array.itemsize) if raw and slot.dtype != "string" else ("values", 1)
        needed = "" if shape is None else f", which takes {math.prod(shape) * each:,}{' a step' if stepped else ''}"
        problem = f"{label} has {array.size * each:,} {unit}, but {wanted}{needed}."
    else:
        problem = f"{label} has the shape {list(array.shape)}, but {wanted}."
    if shape is None:
        return UsageError(problem, "Give data that fits, and its `shape` if it is flat.")
    if array.ndim > 1 and sorted(array.shape) == sorted(shape):
        return UsageError(problem, "Transpose it: the axes are in another order.")
    if not stepped and all(shape) and array.size > math.prod(shape) and array.size % math.prod(shape) == 0:
        return UsageError(problem, "Give one tensor of that type; several belong in [[models.sequences]] or `dataset`.")
    return UsageError(problem, "Give data of that shape and type.")
