"""Shapes with open dimensions: the `--shape` flag, what fits what, and how the gaps are filled."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import cast, get_args

from dgcloud.errors import UsageError, did_you_mean
from dgcloud.schema.plan import DType
from dgcloud.suite.config.tables import MAX_RANK

Pattern = Sequence[int | str | None]
"""A name or None is an open dimension."""

_NOT_BATCH = re.compile("seq|len|time|frame|token|height|width", re.IGNORECASE)


@dataclass(frozen=True)
class ShapeFlag:
    name: str
    """An input's name or position, or the name of an open dimension."""
    shape: list[int]
    dtype: DType | None = None


def parse_shape_flag(text: str) -> ShapeFlag:
    name, _, rest = text.rpartition("=")
    sizes, _, dtype = rest.lower().partition(":")
    sizes = sizes.strip(" []()")
    if not name or not re.fullmatch(r"([0-9]{1,18}(\s*[,x ]\s*[0-9]{1,18})*,?)?", sizes):
        raise UsageError(
            f"--shape '{text}' is not an input's name and its sizes.",
            "Write whole numbers, none open: --shape pixels=1,3,224,224, or with a type: --shape ids=1,128:int64.",
        )
    if dtype and dtype not in get_args(DType):
        raise UsageError(f"--shape '{text}': there is no type '{dtype}'.", did_you_mean(dtype, get_args(DType)))
    shape = [int(size) for size in re.findall("[0-9]+", sizes)]
    if len(shape) > MAX_RANK:
        raise UsageError(f"--shape '{text}' has more than {MAX_RANK} dimensions.", "Check it against the model.")
    return ShapeFlag(name, shape, cast(DType, dtype) if dtype else None)


def overridden_flags(flags: Sequence[ShapeFlag], swept: Collection[str]) -> Iterator[str]:
    """A warning for each name whose `--shape` gives way, to a later one or to a sweep."""
    for name in dict.fromkeys(flag.name for flag in flags):
        given = list(dict.fromkeys(tuple(flag.shape) for flag in flags if flag.name == name))
        if name in swept:
            yield f"'{name}' is swept, which overrides its --shape. --sweep chooses other sizes."
        elif len(given) > 1 and all(len(shape) == 1 for shape in given):
            sweep = flag_text(name, [shape[0] for shape in given], "--sweep")
            yield f"--shape gives '{name}' several sizes, and the last one wins. {sweep} measures each."
        elif len(set(map(len, given))) < len(given):  # Shapes of different ranks are for different models.
            yield (
                f"--shape gives '{name}' several shapes, and the last one that fits a model wins. "
                f"--sweep {name}:AXIS=SIZE,SIZE measures each size of an axis."
            )


def fits(shape: Sequence[int], pattern: Pattern | None) -> bool:
    return pattern is None or (
        len(shape) == len(pattern)
        and all(size == wanted for size, wanted in zip(shape, pattern, strict=True) if isinstance(wanted, int))
    )


def closed(pattern: Pattern | None) -> list[int] | None:
    """The shape, if no dimension is open."""
    sizes = [size for size in pattern or () if isinstance(size, int)]
    return sizes if pattern is not None and len(sizes) == len(pattern) else None


def named_sizes(settled: Iterable[tuple[Pattern | None, Sequence[int]]]) -> dict[str, int]:
    """The size of each named dimension, from patterns that have been given a shape."""
    pairs = (pair for pattern, shape in settled for pair in zip(pattern or (), shape, strict=False))
    return {name: size for name, size in pairs if isinstance(name, str)}


def with_sizes(pattern: Pattern, sizes: Mapping[str, int]) -> Pattern:
    return [sizes.get(size, size) if isinstance(size, str) else size for size in pattern]


def with_batch_of_one(pattern: Pattern) -> Pattern:
    """The batch is a dimension named so, or else the first, unless its name says otherwise."""

    def is_batch(axis: int, size: str | None) -> bool:
        return "batch" in (size or "").lower() or (axis == 0 and not _NOT_BATCH.search(size or ""))

    return [1 if not isinstance(size, int) and is_batch(axis, size) else size for axis, size in enumerate(pattern)]


def example(pattern: Pattern | None) -> list[int]:
    """A plausible shape, for the user to copy and correct."""
    if pattern is None:
        return [1, 3, 224, 224]
    usual = 224 if len(pattern) == 4 else 128
    return [size if isinstance(size, int) else usual for size in with_batch_of_one(pattern)]


def flag_text(name: str, shape: Sequence[int], flag: str = "--shape") -> str:
    value = f"{name}={','.join(map(str, shape))}"
    return f"{flag} {value}" if re.fullmatch(r"[\w.:/=,-]+", value) else f'{flag} "{value}"'


def written(pattern: Pattern) -> str:
    return f"[{', '.join('?' if size is None else str(size) for size in pattern)}]"
