"""Pairs the models, scenarios or inputs of one side with those of another."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from dgcloud.schema.plan import Step, Tensor, Workload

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


def under_names_of(own: Sequence[Tensor], given: Sequence[Tensor]) -> list[Tensor]:
    """The two are equally many."""
    places = counterpart_places([tensor.name for tensor in own], [tensor.name for tensor in given])
    assert places is not None
    return [given[place].model_copy(update={"name": slot.name}) for slot, place in zip(own, places, strict=True)]


def on_samples_of(candidate: Workload, baseline: Workload, adapt: Callable[[list[Tensor]], list[Tensor]]) -> Workload:
    """Gives the baseline the candidate's samples, each step's through `adapt`.

    A photo or sound that both have, each side prepares its own way.
    """
    tensors = [tensor for step in baseline.steps() for tensor in step.inputs]
    own: dict[object, Tensor] = {(tensor.name, tensor.source): tensor for tensor in tensors if tensor.source}

    def step_of(step: Step) -> Step:
        return Step(inputs=[own.get((tensor.name, tensor.source), tensor) for tensor in adapt(step.inputs)])

    sequences = [list(map(step_of, steps)) for steps in candidate.sequences]
    begins_alike = sequences[0][0].inputs == baseline.sequences[0][0].inputs
    # Variations have the shapes of the first step.
    other_inputs = baseline.other_inputs if own and begins_alike else list(map(adapt, candidate.other_inputs))
    return baseline.model_copy(update={"sequences": sequences, "walk": candidate.walk, "other_inputs": other_inputs})


def _bare(name: str) -> str:
    """Without what TFLite's converter adds."""
    return name.removeprefix("serving_default_").removesuffix(":0")


def _anything(item: object) -> None:
    return None
