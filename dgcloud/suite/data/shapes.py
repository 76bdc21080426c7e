"""Shapes with open dimensions: the `--shape` flag, what fits what, and how the gaps are filled."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import cast, get_args

from dgcloud.errors import UsageError, did_you_mean
from dgcloud.host.signature import TensorSpec
from dgcloud.schema.stored_tensors import DType
from dgcloud.schema.workloads import Step
from dgcloud.suite.config.data_tables import MAX_RANK

Pattern = Sequence[int | str | None]
"""A name or None is an open dimension."""

_NOT_BATCH = re.compile("seq|len|time|frame|token|height|width|^[hw]$", re.IGNORECASE)
_TIME = re.compile("^[TL]$|seq|len|time|frame", re.IGNORECASE)
_SOUND = re.compile("sample|audio|wav", re.IGNORECASE)
_SHORT_BATCH_NAMES = ("N", "B")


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


def largest(size: int | str | None) -> int | None:
    """Returns a fixed size, or the bound of one that ExecuTorch calls "at most N". Any other has none."""
    if isinstance(size, str):
        bound = re.fullmatch("at most ([0-9]{1,18})", size)
        return int(bound[1]) if bound else None
    return size


def fits(shape: Sequence[int], pattern: Pattern | None) -> bool:
    return pattern is None or (len(shape) == len(pattern) and all(map(_size_fits, shape, pattern)))


def _size_fits(size: int, wanted: int | str | None) -> bool:
    return size == wanted if isinstance(wanted, int) else size <= (largest(wanted) or size)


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
    """Sets an open batch dimension to 1.

    The batch is a dimension named so, or else the first, unless its name says otherwise.
    """
    is_time_first = len(pattern) > 2 and pattern[1] in _SHORT_BATCH_NAMES and bool(_TIME.search(str(pattern[0])))

    usual_axis = 1 if is_time_first else 0

    def is_open_batch(axis: int, size: int | str | None) -> bool:
        if isinstance(size, int):
            return False
        name = size or ""
        return "batch" in name.lower() or (axis == usual_axis and not _NOT_BATCH.search(name))

    return [1 if is_open_batch(axis, size) else size for axis, size in enumerate(pattern)]


def with_batches_of_one(patterns: Sequence[Pattern]) -> list[Pattern]:
    """Closes the batch of a model's inputs. A name that is the batch in one of them is the batch in all."""

    def batched(pattern: Pattern) -> Pattern:
        is_recording = len(pattern) == 1 and bool(_SOUND.search(str(pattern[0])))
        return pattern if is_recording and "batch" not in str(pattern[0]).lower() else with_batch_of_one(pattern)

    batches = {
        name: 1
        for pattern in patterns
        for name, size in zip(pattern, batched(pattern), strict=True)
        if isinstance(name, str) and size == 1 and not largest(name)  # Two dimensions may share a bound by chance.
    }
    return [with_sizes(batched(pattern), batches) for pattern in patterns]


def examples(patterns: Sequence[Pattern], usual: int | None = None) -> list[list[int]]:
    """Gives a model's inputs plausible shapes, in which a name has one size. `usual` is for what nothing settles."""
    named: dict[str, int] = {}

    def guess(pattern: Pattern, axis: int) -> int:
        size = pattern[axis]
        if (known := largest(size)) is not None:
            return known
        guessed = usual or _usual_size(pattern, axis)
        return named.setdefault(size, guessed) if isinstance(size, str) else guessed

    return [[guess(pattern, axis) for axis in range(len(pattern))] for pattern in with_batches_of_one(patterns)]


def _usual_size(pattern: Pattern, axis: int) -> int:
    name = str(pattern[axis] or "")
    # A recurrent or streaming model's state has its layers or its frames first, and then the batch.
    is_after_layers = axis == 1 and len(pattern) > 2 and isinstance(pattern[0], int) and pattern[0] > 1
    if is_after_layers and not _NOT_BATCH.search(name):
        return 1
    if len(pattern) == 4:
        return 3 if "channel" in name.lower() else 224
    return 128


def example(pattern: Pattern | None) -> list[int]:
    """A plausible shape, for the user to copy and correct."""
    return [1, 3, 224, 224] if pattern is None else examples([pattern])[0]


def flag_text(name: str, shape: Sequence[int], flag: str = "--shape") -> str:
    value = f"{name}={','.join(map(str, shape))}"
    return f"{flag} {value}" if re.fullmatch(r"[\w.:/=,-]+", value) else f'{flag} "{value}"'


def written(pattern: Pattern) -> str:
    return f"[{', '.join('?' if size is None else str(size) for size in pattern)}]"


def dimension_names(specs: Iterable[TensorSpec]) -> set[str]:
    return {size for spec in specs for size in spec.shape or () if isinstance(size, str)}


def fixed_sizes(specs: Sequence[TensorSpec], steps: Sequence[Step], carried: Iterable[str]) -> dict[str, int]:
    """Returns the size of each named dimension that is the same in all steps.

    A dimension of a `carried` input is left out, because state may grow.
    """
    sizes: dict[str, set[int]] = {}
    for spec in specs:
        given = [tensor.shape for step in steps for tensor in step.inputs if tensor.name == spec.name]
        for shape in given:
            for name, size in zip(spec.shape or (), shape, strict=False):
                if isinstance(name, str):
                    sizes.setdefault(name, set()).add(size)
    carried_inputs = set(carried)
    growing = dimension_names(spec for spec in specs if spec.name in carried_inputs)
    return {name: min(seen) for name, seen in sorted(sizes.items()) if len(seen) == 1 and name not in growing}
