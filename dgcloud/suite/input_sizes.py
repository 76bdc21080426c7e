"""How the size of a candidate's inputs compares with that of its baseline's."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from dgcloud.schema.generation import Generation
from dgcloud.schema.stored_tensors import Tensor
from dgcloud.suite.config.tables import ModelTable

Steps = Sequence[Sequence[Tensor]]
_Shapes = list[list[int]]
"""One input's, at each step."""


@dataclass(frozen=True)
class Resizing:
    grew: bool
    """An input was made larger. Samples that merely came out longer do not count."""
    shrank: bool
    """An input is smaller on average."""
    only_shrank: bool
    """That, and no sample is larger than any was."""

    def __or__(self, other: "Resizing") -> "Resizing":
        grew = self.grew or other.grew
        return Resizing(grew, self.shrank or other.shrank, (self.only_shrank or other.only_shrank) and not grew)


def of_steps(before: Steps, after: Steps, *, is_new_data: bool) -> Resizing:
    """Compares the sizes of two sides' inputs.

    Both list their inputs in one order. If they are not equally many, the largest of each are compared.
    """
    old, new = _by_input(before), _by_input(after)
    if len(old) != len(new):
        old, new = [max(old, key=_mean_values, default=[[]])], [max(new, key=_mean_values, default=[[]])]
    pairs = list(zip(old, new, strict=True))
    shrank = any(_mean_values(now) < _mean_values(was) for was, now in pairs)
    is_never_larger = all(max(map(math.prod, now)) <= min(map(math.prod, was)) for was, now in pairs)
    grew = not is_new_data and any(_has_grown(was, now) for was, now in pairs)
    return Resizing(grew, shrank, shrank and is_never_larger)


def of_generations(before: Generation, after: Generation, old: ModelTable, new: ModelTable) -> Resizing:
    lengths = [(len(before.filler), len(after.filler)), (before.new_tokens, after.new_tokens)]
    prompts = len(before.prompt), len(after.prompt)
    is_new_prompt = _has_prompt(new) and not _has_prompt(old)
    grew = any(was < now for was, now in lengths) or (prompts[0] < prompts[1] and not is_new_prompt)
    shrank = any(was > now for was, now in [*lengths, prompts])
    resizing = Resizing(grew, shrank, shrank and all(was >= now for was, now in [*lengths, prompts]))
    if before.encoder and after.encoder:
        resizing |= of_steps([before.encoder.inputs], [after.encoder.inputs], is_new_data=is_new_data(old, new))
    return resizing


def is_new_data(old: ModelTable, new: ModelTable) -> bool:
    """Whether real data has taken the place of generated values, and brought its own size."""
    return len(_given(new)) > len(_given(old)) and _written_shapes(new) <= _written_shapes(old)


def _given(table: ModelTable) -> set[str]:
    return {name for name, given in table.all_inputs() if given.has_data}


def _written_shapes(table: ModelTable) -> set[tuple[object, ...]]:
    return {tuple(given.shape) for _, given in table.all_inputs() if given.shape}


def _has_prompt(table: ModelTable) -> bool:
    return bool(table.generate and table.generate.prompt)


def _by_input(steps: Steps) -> list[_Shapes]:
    return [[tensor.shape for tensor in tensors] for tensors in zip(*steps, strict=False)]


def _mean_values(shapes: _Shapes) -> float:
    return statistics.fmean(map(math.prod, shapes))


def _has_grown(before: _Shapes, after: _Shapes) -> bool:
    """Leaves out each axis along which the new samples vary, because there the data sets the size."""
    if len({len(shape) for shape in before + after}) > 1:
        return min(map(math.prod, after)) > max(map(math.prod, before))
    steady_axes = [axis for axis, sizes in enumerate(zip(*after, strict=True)) if len(set(sizes)) == 1]
    largest_before = math.prod(max(shape[axis] for shape in before) for axis in steady_axes)
    return math.prod(after[0][axis] for axis in steady_axes) > largest_before
