"""The input tensors of a model's steps."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from dgcloud.errors import UsageError
from dgcloud.host.signature import TensorSpec
from dgcloud.runtimes import RUNTIMES
from dgcloud.schema.stored_tensors import DType, Tensor
from dgcloud.suite.config.data_tables import DatasetTable, InputTable, SequenceTable
from dgcloud.suite.config.places import Keys, toml_key, toml_value
from dgcloud.suite.data import binding, limits, media, shapes, tensor_files, values
from dgcloud.suite.data.axes import SweptAxes
from dgcloud.suite.data.other_inputs import Bounds, is_argument
from dgcloud.suite.data.shapes import Pattern, ShapeFlag
from dgcloud.suite.data.slot import Slot
from dgcloud.suite.data.tensor_files import Role
from dgcloud.suite.data.tensors import Tensors
from dgcloud.suite.model import Model

_LONGEST_ARGUMENT = 100
# Transformers take these beside the tokens, and TFLite's range of 0 to 99 is no valid value for them.
_USUAL_CONSTANTS = {r"token_type_ids|segment_ids|input_type_ids": 0, r"attention_mask|input_mask": 1}


def usual_constant(name: str, dtype: DType) -> int | None:
    if dtype not in ("int32", "int64"):
        return None
    return next((value for pattern, value in _USUAL_CONSTANTS.items() if re.search(pattern, name)), None)


def sample_table(dtype: DType | None, pattern: Pattern | None, *, scalar: bool) -> dict[str, Any]:
    """The keys that an input lacks, with values for the user to replace."""
    if scalar:
        return {"constant": {"string": "text", "bool": True, "int64": 1}.get(dtype or "", 0.5)}
    return {"shape": shapes.example(pattern)}


class _Wanted(NamedTuple):
    slot: Slot
    table: InputTable
    stepped: bool
    """The table is the sequence's own, so its data may hold several steps."""


class Inputs:
    """Makes the inputs of one model. `guesses` are constants to use in place of random integers.

    `ranges` are those that the model states for its float inputs.
    """

    def __init__(
        self,
        model: Model,
        specs: Sequence[TensorSpec],
        flags: Sequence[ShapeFlag],
        tensors: Tensors,
        guesses: Mapping[str, int],
        ranges: Mapping[str, Bounds],
    ) -> None:
        self._model = model
        self._specs = specs
        self._flags = flags
        self._flagged_sizes = binding.flagged_sizes(flags, specs)
        self._swept = SweptAxes(model, specs)
        self._tensors = tensors
        self._guesses = guesses
        self._ranges = ranges
        self.arguments: dict[str, str] = {}
        """As `Workload.arguments`."""
        self.seeded: dict[str, Bounds] = {}
        """The inputs that were random, each with the range that the user gave or the model states."""
        self.arbitrary_integers: list[str] = []
        """Those among them that may be indexes or sizes, and for which the user gave no range."""

    def steps(self, sequence: SequenceTable, keys: Keys) -> list[list[Tensor]]:
        """Each step's inputs, in the model's order. `keys` lead from the model's table to the sequence's."""
        wanted = self._wanted(sequence, keys)
        role: Role = "dataset" if isinstance(sequence, DatasetTable) else "sequence"
        given = {
            position: self._given(slot, table, role if stepped else "single", sequence.steps)
            for position, (slot, table, stepped) in wanted.items()
            if table.has_data
        }
        counts = {wanted[position].slot.name: len(tensors) for position, tensors in given.items()}
        # Recordings and photos differ in size, and an input that shares a dimension with them must follow.
        rest_by_sizes: dict[tuple[tuple[str, int], ...], dict[int, Tensor]] = {}
        steps = []
        for step in range(self._step_count(counts, sequence, keys)):
            made = {position: tensors[step % len(tensors)] for position, tensors in given.items()}
            sizes = self._sizes_for_rest(wanted, made)
            key = tuple(sizes.items())
            if key not in rest_by_sizes:
                rest_by_sizes[key] = self._rest(wanted, sizes)
            made |= rest_by_sizes[key]
            steps.append([made[position] for position in wanted])
        for tensor, (_, table, stepped) in zip(steps[0], wanted.values(), strict=True):
            if not stepped and (table.has_data or table.constant is not None):
                self._note_argument(tensor)
        return steps

    def sample_count(self, dataset: DatasetTable) -> int:
        """Counts a data set's samples, with those that its `steps` leaves out."""
        wanted = self._wanted(dataset, ("dataset",)).values()
        counts = [self._tensors.count(slot, table) for slot, table, stepped in wanted if stepped and table.has_data]
        return max(counts, default=1)

    def stated_bytes(self, sequence: SequenceTable, keys: Keys) -> dict[str, int]:
        """Returns the size of each input that its shape settles, and makes none. Equal keys may be equal data."""
        sizes_bytes = {}
        for position, (slot, table, stepped) in self._wanted(sequence, keys).items():
            if slot.shape is None:
                continue
            slot = replace(slot, shape=shapes.with_sizes(slot.shape, self._flagged_sizes))
            count = 1
            if table.file and stepped:
                count = len(tensor_files.expand(table.file, slot.where)[: sequence.steps])
            if slot.least_bytes <= limits.MAX_TENSOR_BYTES and count <= limits.MAX_STEPS:  # Or it has its own refusal.
                content = table.model_dump_json(exclude={"shape", "values"}, exclude_defaults=True)
                sizes_bytes[f"{position} {count} {slot.least_bytes} {content}"] = count * slot.least_bytes
        return sizes_bytes

    def _given(self, slot: Slot, table: InputTable, role: Role, most: int | None) -> list[Tensor]:
        """Reads the data that a table gives an input.

        A tensor has its own shape, but photos and sound are fitted to the sizes that the flags choose.
        """
        if table.file and slot.shape:
            paths = [table.file] if role == "single" else tensor_files.expand(table.file, slot.where)
            if media.kind_of(paths, slot.where):
                slot = replace(slot, shape=shapes.with_sizes(slot.shape, self._flagged_sizes))
        return self._tensors.given(slot, table, role, most)

    def _sizes_for_rest(self, wanted: Mapping[int, _Wanted], given: Mapping[int, Tensor]) -> dict[str, int]:
        """The size of each named dimension that an input without data has."""
        settled = [
            (
                self._specs[position].shape,
                given[position].shape if position in given else shapes.closed(slot.shape) or [],
            )
            for position, (slot, _, _) in wanted.items()
        ]
        needed = {size for position in wanted.keys() - given.keys() for size in wanted[position].slot.shape or ()}
        sizes = shapes.named_sizes(settled) | self._flagged_sizes
        return {name: size for name, size in sizes.items() if name in needed}

    def _rest(self, wanted: Mapping[int, _Wanted], sizes: Mapping[str, int]) -> dict[int, Tensor]:
        rest = {position: (slot, table) for position, (slot, table, _) in wanted.items() if not table.has_data}
        chosen = self._shapes(rest, sizes)
        return {position: self._generated(*rest[position], shape, position) for position, shape in chosen.items()}

    def _note_argument(self, tensor: Tensor) -> None:
        may_steer = tensor.scalar or not (values.is_float(tensor.dtype) or tensor.dtype == "string")
        if may_steer and is_argument(tensor):
            self.arguments[tensor.name] = str(self._tensors.array(tensor).tolist())[:_LONGEST_ARGUMENT]

    def _wanted(self, sequence: SequenceTable, keys: Keys) -> dict[int, _Wanted]:
        """The inputs to pass, by position."""
        where, names = self._model.entry.where, [spec.name for spec in self._specs]
        common = binding.bind(
            self._model.table.inputs, names, "input", lambda key: where("inputs", key), self._model.runtime
        )
        own = binding.bind(
            sequence.inputs, names, "input", lambda key: where(*keys, "inputs", key), self._model.runtime
        )
        wanted = {}
        for position, spec in enumerate(self._specs):
            key, table = common.get(position, (spec.name, InputTable()))
            place = where("inputs", key)
            if position in own:
                key, own_table = own[position]
                inherited = table.model_dump(include={"shape", "dtype", "scalar"} - own_table.model_fields_set)
                table, place = own_table.model_copy(update=inherited), where(*keys, "inputs", key)
            table = self._with_flags(table, position)
            has_value = table.has_data or table.constant is not None or table.range is not None
            if spec.exported_value is not None and not has_value:
                table = table.model_copy(update={"constant": spec.exported_value})
            if not spec.optional or table.model_fields_set:
                slot = self._swept.applied_to(_slot(spec, table, place), table, position)
                wanted[position] = _Wanted(slot, table, stepped=position in own)
        skipped = set(range(max(wanted, default=0))) - set(wanted)
        if skipped and not RUNTIMES[self._model.runtime].binds_by_name:
            raise UsageError(
                f"{where('inputs')}: '{names[min(skipped)]}' is left out, but a later argument is given.",
                "Arguments are passed by position, so give it too.",
            )
        return wanted

    def _with_flags(self, table: InputTable, position: int) -> InputTable:
        """Applies `--shape` to an input's table.

        A flag replaces the written shape, and the size of a named dimension in every input that shares it.
        """
        if flag := binding.flag_for(self._flags, position, self._specs):
            return table.model_copy(update={"shape": flag.shape, "dtype": flag.dtype or table.dtype})
        pattern = self._specs[position].shape
        if pattern and table.shape and shapes.fits(table.shape, pattern):
            pairs = zip(pattern, table.shape, strict=True)
            shape = [self._flagged_sizes.get(name, size) if isinstance(name, str) else size for name, size in pairs]
            return table.model_copy(update={"shape": shape})
        return table

    def _step_count(self, counts: Mapping[str, int], sequence: SequenceTable, keys: Keys) -> int:
        """Counts a sequence's steps. An input with one tensor has it at every step."""
        count = sequence.steps or max(counts.values(), default=1)
        limits.check_steps(count, self._model.entry.where(*keys))
        for name, given in counts.items():
            if given not in (1, count):
                raise UsageError(
                    f"{self._model.entry.where(*keys)}: there are {count} steps, but '{name}' has data for {given}.",
                    "Give each input one tensor for every step, or one for all.",
                )
        return count

    def _shapes(self, rest: Mapping[int, tuple[Slot, InputTable]], sizes: Mapping[str, int]) -> dict[int, list[int]]:
        chosen, batched, lacking = {}, [], []
        patterns = [shapes.with_sizes(slot.shape or [], sizes) for slot, _ in rest.values()]
        for position, pattern, with_batch in zip(rest, patterns, shapes.with_batches_of_one(patterns), strict=True):
            slot, table = rest[position]
            shape = None if slot.shape is None else shapes.closed(with_batch)
            if shape is None or (slot.scalar and table.constant is None and table.range is None):
                lacking.append((slot, with_batch))
                continue
            chosen[position] = shape
            if shape != pattern:
                batched.append(f"'{slot.name}'")
        if lacking:
            raise self._lacking(lacking)
        if batched:
            self._tensors.notice(
                f"{self._model.plain_name}: the open batch dimension of {', '.join(batched)} is set to 1; "
                "--shape chooses another."
            )
        return chosen

    def _lacking(self, lacking: Sequence[tuple[Slot, Pattern]]) -> UsageError:
        """Makes the error for inputs that are not fully known. Each input comes with what is settled of its shape."""
        problems, flags, lines = [], [], []
        slots = [slot for slot, _ in lacking]
        for slot, example in zip(slots, shapes.examples([pattern for _, pattern in lacking]), strict=True):
            table = sample_table(slot.dtype, None if slot.shape is None else example, scalar=slot.scalar)
            lines.append(f"inputs.{toml_key(slot.name)} = {toml_value(table)}")
            if slot.scalar:
                problems.append(f"'{slot.name}' is a plain {slot.dtype or 'number'} without a value")
            else:
                known = "no stated shape" if slot.shape is None else f"the open shape {shapes.written(slot.shape)}"
                problems.append(f"'{slot.name}' has {known}")
                flags.append(shapes.flag_text(slot.name, table["shape"]))
        in_config = "the model's table in dgcloud.toml (`dgcloud init` writes one):\n  " + "\n  ".join(lines)
        if len(flags) < len(slots):
            remedy = f"Add these, with your own values, to {in_config}"
        else:
            remedy = f"Pass these, with your own sizes:\n  {' '.join(flags)}\nor add them to {in_config}"
        listed = f" {problems[0]}."
        if len(slots) > 1:
            listed = "".join(f"\n  {problem}" for problem in problems)
        return UsageError(f"{self._model.entry.where('inputs')}: the inputs are not fully known:{listed}", remedy)

    def _generated(self, slot: Slot, table: InputTable, shape: list[int], position: int) -> Tensor:
        constant, label = table.constant, f"{self._model.plain_name}: '{slot.name}'"
        dtype = slot.dtype or ("float32" if constant is None or not slot.scalar else None)
        dtype = dtype or values.natural_dtype(constant, scalar=True)
        if slot.dtype is None and not slot.scalar:
            self._tensors.notice(f"{label} is taken to be {dtype}; `dtype` chooses another.")
        limits.check_tensor(dtype, shape, slot.where)
        arbitrary = constant is None and table.range is None
        if arbitrary and (constant := usual_constant(slot.name, dtype)) is not None:
            self._tensors.notice(f"{label} is all {constant}s, as is usual for that name.")
        if arbitrary and constant is None:
            constant = self._guesses.get(slot.name)
        if constant is not None:
            return self._tensors.add(slot, np.broadcast_to(values.literal(constant, dtype, slot.where), shape))
        if arbitrary and dtype.endswith(("int32", "int64")) and slot.name not in self.arbitrary_integers:
            self.arbitrary_integers.append(slot.name)
        bounds = table.range
        if bounds is None and dtype == "float32":
            bounds = self._ranges.get(slot.name)
        array = values.seeded(dtype, shape, bounds, f"{self._model.table.seed}/{position}", slot.where)
        self.seeded[slot.name] = bounds
        return self._tensors.add(slot, array)


def _slot(spec: TensorSpec, table: InputTable, where: str) -> Slot:
    if spec.scalar and table.scalar is False:
        raise UsageError(f"{where}: '{spec.name}' is a plain {spec.dtype}.", "Remove `scalar = false`.")
    if table.scalar and not spec.scalar and spec.dtype:
        raise UsageError(f"{where}: '{spec.name}' is a tensor, not a plain value.", "Remove `scalar = true`.")
    slot = binding.slot(spec, table, where)
    if table.scale:
        if values.is_float(slot.dtype or "float32"):
            raise UsageError(
                f"{where}: `scale` is for a quantised input, but '{spec.name}' takes floats.",
                "Remove it. `pixel_max`, `mean` and `std` scale a photo.",
            )
        slot = replace(slot, scale=table.scale, zero_point=table.zero_point or 0)
    return replace(slot, shape=[], scalar=True) if spec.scalar or table.scalar else slot
