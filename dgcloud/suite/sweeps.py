"""Sweeps: the sizes that `--sweep` and a model's `sweep` ask for, and the model's entry at each of them."""

import itertools
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from pydantic import ValidationError

from dgcloud.errors import UsageError, did_you_mean
from dgcloud.schema.sweeps import DIMENSION_PATTERN, sized_name, sizes_text
from dgcloud.suite.config.reading import Entry
from dgcloud.suite.config.tables import GenerateTable, ModelTable
from dgcloud.suite.matching import match

Sweep = Mapping[str, Sequence[int]]
Sizes = Mapping[str, int]

GENERATION_LENGTHS = ("prompt_tokens", "new_tokens", "depth")
MAX_CASES = 64
_MAX_SIZE = 2**31 - 1


def parse_sweep_flags(flags: Sequence[str]) -> Sweep:
    """Flags of one name add up."""
    sweep: dict[str, list[int]] = {}
    for flag in flags:
        name, _, listed = (part.strip() for part in flag.partition("="))
        sizes = [size.strip() for size in listed.strip("[]").split(",")]
        if not name or not all(re.fullmatch("[0-9]{1,18}", size) for size in sizes):
            raise UsageError(
                f"--sweep '{flag}' is not a dimension's name and its sizes.",
                "Write whole numbers, as in --sweep sequence_length=16,128,256.",
            )
        sweep.setdefault(name, []).extend(map(int, sizes))
    _check(sweep, "--sweep")
    return sweep


def sweep_of(entry: Entry, flags: Sweep) -> Sweep:
    """Joins a model's sweep with `--sweep`. A flag replaces the sizes that the model's table gives to the same name."""
    _check(entry.table.sweep, entry.where("sweep"))
    sweep = {**entry.table.sweep, **flags}
    _check(sweep, f"--sweep, with {entry.where('sweep')}")
    return sweep


def points_of(sweep: Sweep) -> list[Sizes]:
    """Every combination. With nothing to sweep, that is one without sizes."""
    return [dict(zip(sweep, sizes, strict=True)) for sizes in itertools.product(*sweep.values())]


def entry_at(entry: Entry, sizes: Sizes) -> Entry:
    """Returns the entry for one size of a sweep.

    Generation lengths go into the table. Dimensions wait until the model has been opened.
    """
    if entry.table.generate and sizes:
        entry = entry.with_keys(generate=with_lengths(entry.table.generate, sizes, entry))
    return replace(entry, name=sized_name(entry.name, sizes))


def sized_like(table: ModelTable, other: ModelTable, names: Iterable[str]) -> ModelTable:
    """For names that `table` sweeps and `other` does not, whose own keys say how large they are."""
    if table.generate and other.generate:
        lengths = {name: getattr(other.generate, name) for name in names if name in GENERATION_LENGTHS}
        if "prompt_tokens" in lengths:
            lengths["prompt"] = other.generate.prompt
        return table.model_copy(update={"generate": table.generate.model_copy(update=lengths)})
    return table.model_copy(update={key: getattr(other, key) for key in ("inputs", "sequences", "dataset")})


def renamed_sizes(own: Iterable[str], sizes: Sizes) -> Sizes:
    """Translates sizes into another model's dimension names.

    Another export may call a dimension otherwise, so a lone name of each side stands for the other's.
    """
    matching = match(list(own), list(sizes), [str])
    return {matching.earlier.get(place, name): size for place, (name, size) in enumerate(sizes.items())}


def with_lengths(generate: GenerateTable, sizes: Sizes, entry: Entry) -> GenerateTable:
    where = f"The sweep of {entry.name}"
    for name in sizes:
        if name not in GENERATION_LENGTHS:
            raise UsageError(
                f"{where}: a model with `generate` has no length '{name}'.", did_you_mean(name, GENERATION_LENGTHS)
            )
    if generate.prompt and "prompt_tokens" in sizes:
        raise UsageError(
            f"{entry.where('generate', 'prompt')} fixes 'prompt_tokens', so that cannot be swept.", "Remove `prompt`."
        )
    try:
        return GenerateTable.model_validate({**generate.model_dump(exclude_unset=True), **sizes})
    except ValidationError as error:
        first = error.errors()[0]
        raise UsageError(f"{where} cannot have {sizes_text(sizes)}.", f"{first['msg']}.") from None


def _check(sweep: Sweep, where: str) -> None:
    cases = math.prod(map(len, sweep.values()))
    if cases > MAX_CASES:
        raise UsageError(f"{where}: that makes {cases:,} cases a model, over the limit of {MAX_CASES}.", "List fewer.")
    for name, sizes in sweep.items():
        if not (re.fullmatch(DIMENSION_PATTERN, name) and name.isprintable()):
            raise UsageError(
                f"{where}: {name!r} cannot be swept by that name, which is long or has a space, comma, brace or =.",
                "Name it by an input and an axis, each counted from 0, as in 0:1.",
            )
        if not sizes:
            raise UsageError(f"{where}: '{name}' has no sizes.", "List some, or remove it.")
        for size in sizes:
            if not 0 <= size <= _MAX_SIZE:
                raise UsageError(f"{where}: '{name}' cannot be {size}.", f"Sizes run from 0 to {_MAX_SIZE:,}.")
            if sizes.count(size) > 1:
                raise UsageError(f"{where}: '{name}' has the size {size} twice.", "Keep one.")
