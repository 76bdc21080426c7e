"""Pairs the models, scenarios or inputs of one side with those of another."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from dgcloud.schema.plan import Tensor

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


def counterpart_names(own: Sequence[Tensor], given: Sequence[Tensor]) -> list[str]:
    """For each of `own`, the one of `given` that it stands for. An export may reorder its inputs, or rename them."""
    by_name = {_bare(tensor.name): tensor.name for tensor in given}
    if len(by_name) == len(given) and by_name.keys() == {_bare(tensor.name) for tensor in own}:
        return [by_name[_bare(tensor.name)] for tensor in own]
    if {tensor.name for tensor in own} == {tensor.name for tensor in given}:
        return [tensor.name for tensor in own]
    return [tensor.name for tensor in given]


def under_names_of(own: Sequence[Tensor], given: Sequence[Tensor]) -> list[Tensor]:
    by_name = {tensor.name: tensor for tensor in given}
    # A TFLite graph's inputs need have no names.
    ordered = [by_name[name] for name in counterpart_names(own, given)] if len(by_name) == len(given) else given
    return [tensor.model_copy(update={"name": slot.name}) for slot, tensor in zip(own, ordered, strict=True)]


def _bare(name: str) -> str:
    """Without what TFLite's converter adds."""
    return name.removeprefix("serving_default_").removesuffix(":0")


def _anything(item: object) -> None:
    return None
