"""Pairs each model or scenario of today's configuration with the one that it was at a revision."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

Item = TypeVar("Item")


@dataclass(frozen=True)
class Matching(Generic[Item]):
    earlier: dict[int, Item]
    """By the place of each of today's items that has a counterpart."""
    removed: list[Item]
    """The earlier items that have none. Any other item of today may stand in for one of them."""


def match(before: Sequence[Item], after: Sequence[Item], keys: Sequence[Callable[[Item], object]]) -> Matching[Item]:
    """By each key in turn, where it singles out one item a side; last, a lone removal with a lone addition."""
    earlier: dict[int, Item] = {}
    removed = list(before)
    for key in (*keys, _anything):
        added = [place for place in range(len(after)) if place not in earlier]
        for place in added:
            wanted = key(after[place])
            rivals = [other for other in added if key(after[other]) == wanted]
            fitting = [item for item in removed if key(item) == wanted]
            if len(rivals) == len(fitting) == 1:
                earlier[place] = fitting[0]
                removed.remove(fitting[0])
    return Matching(earlier, removed)


def _anything(item: object) -> None:
    return None
