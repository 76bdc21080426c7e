"""Pairs the models, scenarios or inputs of one side with those of another."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from dgcloud.schema.stored_tensors import Tensor

Item = TypeVar("Item")


@dataclass(frozen=True)
class Matching(Generic[Item]):
    earlier: dict[int, Item]
    """By the place of each of today's items that has a counterpart."""
    removed: list[Item]
    """The earlier items that have none. Any other item of today may stand in for one of them."""


def match(before: Sequence[Item], after: Sequence[Item], keys: Sequence[Callable[[Item], object]]) -> Matching[Item]:
    """Pairs earlier items with today's.

    By each key in turn, where it singles out one item a side; last, a lone removal with a lone addition.
    """
    earlier: dict[int, Item] = {}
    removed = list(before)
    for key in (*keys, _anything):
        added = [place for place in range(len(after)) if place not in earlier]
        if not (added and removed):
            break
        for place in added:
            wanted = key(after[place])
            rivals = [other for other in added if key(after[other]) == wanted]
            fitting = [item for item in removed if key(item) == wanted]
            if len(rivals) == len(fitting) == 1:
                earlier[place] = fitting[0]
                removed.remove(fitting[0])
    return Matching(earlier, removed)


def counterpart_places(own: Sequence[str], given: Sequence[str]) -> list[int] | None:
    """For each of a model's inputs, the place of another's that stands for it. An export may reorder or rename them."""
    for spelled in (str, _bare):
        wanted, offered = list(map(spelled, own)), list(map(spelled, given))
        # A TFLite graph's inputs need have no names.
        if len(set(wanted)) == len(wanted) and set(wanted) <= set(offered):
            return [offered.index(name) for name in wanted]
    return list(range(len(own))) if len(own) == len(given) else None


def in_order_of(own: Sequence[Tensor], given: Sequence[Tensor]) -> list[Tensor]:
    """Returns the one of `given` that stands for each of `own`. The two are equally many."""
    places = counterpart_places([tensor.name for tensor in own], [tensor.name for tensor in given])
    assert places is not None
    return [given[place] for place in places]


def _bare(name: str) -> str:
    """Strips what TFLite's converter adds to a name."""
    return name.removeprefix("serving_default_").removesuffix(":0")


def _anything(item: object) -> None:
    return None
