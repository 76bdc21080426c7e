"""How one size of a sweep is named: `embedder {batch=1, length=128}`.

The name holds the sizes, so that they come through a phone's log, a pin and a history with it.
"""

import re
from collections.abc import Mapping

from dgcloud.schema.base import Document

DIMENSION_PATTERN = r"[^\s={},]{1,100}"
_SIZE = rf"{DIMENSION_PATTERN}=[0-9]{{1,10}}"
_SIZED_NAME = re.compile(rf"(.+) \{{({_SIZE}(?:, {_SIZE})*)\}}")


class SweepPoint(Document):
    model: str
    """The name that all the sizes share."""
    sizes: dict[str, int]


def sizes_text(sizes: Mapping[str, int]) -> str:
    """Sorted, so that reordering a sweep renames no cell."""
    return ", ".join(f"{name}={size}" for name, size in sorted(sizes.items()))


def sized_name(model: str, sizes: Mapping[str, int]) -> str:
    return f"{model} {{{sizes_text(sizes)}}}" if sizes else model


def point_of(name: str) -> SweepPoint | None:
    parts = _SIZED_NAME.fullmatch(name)
    if parts is None:
        return None
    pairs = (pair.split("=") for pair in parts[2].split(", "))
    return SweepPoint(model=parts[1], sizes={dimension: int(size) for dimension, size in pairs})


def plain_name(name: str) -> str:
    point = point_of(name)
    return point.model if point else name


def passes_filter(name: str, pattern: str) -> bool:
    """`--filter` chooses one size by its own name, and every size by the model's."""
    if point := point_of(name):
        return pattern == name or any(re.fullmatch(pattern, each) for each in (name, point.model))
    return re.fullmatch(pattern, name) is not None
