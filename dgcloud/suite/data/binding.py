"""Matches the names in the configuration and on the command line with a model's inputs and outputs."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from dgcloud.errors import UsageError, did_you_mean
from dgcloud.host.signature import TensorSpec
from dgcloud.runtimes import RUNTIMES, Runtime
from dgcloud.suite.config.data_tables import TensorTable
from dgcloud.suite.data import shapes
from dgcloud.suite.data.shapes import ShapeFlag
from dgcloud.suite.data.slot import Slot

Table = TypeVar("Table", bound=TensorTable)


def position_of(key: str, table: TensorTable | None, names: Sequence[str]) -> int | None:
    if table and table.position is not None:
        return table.position
    if key in names:
        return names.index(key)
    numbered = re.fullmatch(r"(?:(?:in|out)put_)?([0-9]{1,4})", key)
    return int(numbered[1]) if numbered else None


def bind(
    tables: Mapping[str, Table], names: Sequence[str], what: str, where: Callable[[str], str], runtime: Runtime
) -> dict[int, tuple[str, Table]]:
    """Each table, with its key, by the position of the input or output (`what`) that it describes."""
    bound: dict[int, tuple[str, Table]] = {}
    # Where the runtime has no names, the user's own are labels, provided that there is one for each place.
    numbered = [f"{what}_{order}" for order in range(len(tables))]
    nameless = RUNTIMES[runtime].numbers_its_tensors and list(names) == numbered
    for order, (key, table) in enumerate(tables.items()):
        position = position_of(key, table, names)
        if position is None and nameless:
            position = order
        if position is None:
            raise UsageError(f"{where(key)}: the model has no {what} '{key}'.", did_you_mean(key, names))
        if position >= len(names):
            raise UsageError(
                f"{where(key)}: '{key}' would be {what} {position}, counting from 0, but the model has {len(names)}.",
                f"Its {what}s are: {', '.join(names) or 'none'}.",
            )
        if position in bound:
            raise UsageError(f"{where(key)}: '{bound[position][0]}' and '{key}' are the same {what}.", "Keep one.")
        bound[position] = key, table
    return bound


def assumed(tables: Mapping[str, TensorTable], what: str) -> list[TensorSpec]:
    """What the configuration alone says that a model has: the tables in their order, unless they give positions."""
    written = {key: position_of(key, table, []) for key, table in tables.items()}
    # Inputs leave no gaps, so where there is one, input_1 is a name, as Keras gives them.
    if what == "input" and set(written.values()) != set(range(len(tables))):
        written = {key: table.position for key, table in tables.items()}
    keys = {order if position is None else position: key for order, (key, position) in enumerate(written.items())}
    return [TensorSpec(keys.get(at, f"{what}_{at}"), None, None) for at in range(max(keys, default=-1) + 1)]


def slot(spec: TensorSpec, table: TensorTable, where: str) -> Slot:
    """Joins the model's description of a tensor with its table.

    What the table adds to the model's own description must agree with it.
    """
    if table.dtype and spec.dtype and table.dtype != spec.dtype:
        raise UsageError(
            f"{where}: the type given is {table.dtype}, but the model's '{spec.name}' is {spec.dtype}.",
            f"Change it to {spec.dtype}.",
        )
    if table.shape is not None and not _takes(spec, table.shape):
        raise _wrong_shape(where, spec, table.shape)
    shape = spec.shape if table.shape is None else table.shape
    return Slot(spec.name, table.dtype or spec.dtype, shape, where, spec.scalar, spec.scale, spec.zero_point)


def flag_for(flags: Sequence[ShapeFlag], position: int, specs: Sequence[TensorSpec]) -> ShapeFlag | None:
    """Finds the last `--shape` for an input.

    Several models may have an input of one name, so a flag applies only where it fits.
    """
    names = [spec.name for spec in specs]
    for flag in reversed(flags):
        if _takes(specs[position], flag.shape) and position_of(flag.name, None, names) == position:
            return flag
    return None


def flagged_sizes(flags: Sequence[ShapeFlag], specs: Sequence[TensorSpec]) -> dict[str, int]:
    """The size that the flags give to each named dimension, directly or through an input that has it."""
    chosen = [(spec.shape, flag_for(flags, position, specs)) for position, spec in enumerate(specs)]
    direct = {flag.name: flag.shape[0] for flag in flags if len(flag.shape) == 1}
    return shapes.named_sizes((pattern, flag.shape) for pattern, flag in chosen if flag) | direct


def check_flags(flags: Sequence[ShapeFlag], models: Sequence[Sequence[TensorSpec]]) -> None:
    """Every `--shape` must mean something to the inputs of at least one model."""
    every = [spec for specs in models for spec in specs]
    dimensions = shapes.dimension_names(every)
    for flag in flags:
        positions = [(specs, position_of(flag.name, None, [spec.name for spec in specs])) for specs in models]
        named = [specs[at] for specs, at in positions if at is not None and at < len(specs)]
        fits_an_input = any(_takes(spec, flag.shape) for spec in named)
        sizes_a_dimension = flag.name in dimensions and len(flag.shape) == 1
        if fits_an_input or sizes_a_dimension:
            continue
        if named:
            raise _wrong_shape("--shape", named[0], flag.shape)
        if flag.name in dimensions:
            raise UsageError(
                f"--shape: '{flag.name}' is a dimension, which takes one size.",
                f"To measure each size, write {shapes.flag_text(flag.name, flag.shape, '--sweep')}.",
            )
        raise UsageError(
            f"--shape: no model has an input '{flag.name}'.",
            did_you_mean(flag.name, [*(spec.name for spec in every), *dimensions]),
        )


def _takes(spec: TensorSpec, shape: Sequence[int]) -> bool:
    return shapes.fits(shape, spec.shape) or (spec.scalar and list(shape) == [1])


def _wrong_shape(where: str, spec: TensorSpec, shape: Sequence[int]) -> UsageError:
    return UsageError(
        f"{where}: the shape {list(shape)} does not fit '{spec.name}', which is {shapes.written(spec.shape or [])}.",
        "Only open dimensions can be chosen, up to any bound. Correct the shape, or export the model with another.",
    )
