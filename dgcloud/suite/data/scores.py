"""Chooses the output that holds the classes' scores, and checks that the labels fit it."""

import math
from collections.abc import Sequence

from dgcloud.errors import UsageError
from dgcloud.host.signature import TensorSpec
from dgcloud.suite.config.places import toml_value
from dgcloud.suite.data import shapes
from dgcloud.suite.data.classes import Classes

_NOT_SCORES = ("string", "bool", "int32", "int64", "uint32", "uint64")
"""Such an output holds the predicted classes, or their names."""


def class_count(spec: TensorSpec) -> int | None:
    """Returns how many classes an output scores, where its shape says. One score tells two classes apart."""
    shape = _one_samples_shape(spec)
    return None if shape is None else max(2, math.prod(shape))


def scored_position(
    outputs: Sequence[TensorSpec], chosen: int | None, labels: Sequence[int], classes: Classes, where: str
) -> int:
    """Returns the place of the one output that fits the classes. `chosen` is the one that the user named."""
    if not outputs:  # Only a phone can open the model.
        _check_labels(labels, len(classes.names) or None, f"{classes.source} has", where)
        return chosen or 0
    places = _score_places(outputs, where) if chosen is None else [chosen]
    fitting = [place for place in places if _fits(outputs[place], labels, classes)]
    if len(fitting) > 1:
        first, second = (outputs[place].name for place in fitting[:2])
        raise UsageError(
            f"{where}: the outputs '{first}' and '{second}' could both be the classes' scores.",
            f"Name the right one, as in {_choosing(first)}.",
        )
    place = (fitting or places)[0]
    _check_output(outputs[place], labels, classes, where, has_others=len(places) > 1)
    return place


def _score_places(outputs: Sequence[TensorSpec], where: str) -> list[int]:
    # Where others have a type, one without is a sequence or a map.
    has_types = any(spec.dtype for spec in outputs)
    places = [
        place for place, spec in enumerate(outputs) if spec.dtype not in _NOT_SCORES and (spec.dtype or not has_types)
    ]
    if not places:
        raise UsageError(
            f"{where}: no output holds scores; '{outputs[0].name}' is {outputs[0].dtype}, as predicted classes are.",
            f"Export the model with a score for each class. If these are scores, write {_choosing(outputs[0].name)}.",
        )
    return places


def _one_samples_shape(spec: TensorSpec) -> list[int] | None:
    if spec.shape is None:
        return None
    if len(spec.shape) == 1:  # An open axis may be the batch, or the classes.
        return shapes.closed(spec.shape)
    return shapes.closed(shapes.with_batch_of_one(spec.shape))


def _is_one_row(spec: TensorSpec) -> bool:
    return sum(size != 1 for size in _one_samples_shape(spec) or ()) <= 1


def _fits(spec: TensorSpec, labels: Sequence[int], classes: Classes) -> bool:
    count = class_count(spec)
    if count is None:
        return True
    if classes.names:
        return _is_one_row(spec) and count == len(classes.names)
    return _is_one_row(spec) and count > max(labels)


def _check_output(spec: TensorSpec, labels: Sequence[int], classes: Classes, where: str, *, has_others: bool) -> None:
    count = class_count(spec)
    if not _is_one_row(spec):
        raise UsageError(
            f"{where}: the output '{spec.name}' is {_one_samples_shape(spec)}, which is not one score for each class.",
            "Use a batch of 1, and a model that gives one row of scores for a sample.",
        )
    if classes.names and count not in (None, len(classes.names)):
        raise UsageError(
            f"{where}: {classes.source} has {len(classes.names):,} names, from '{classes.names[0][:80]}' on, but the "
            f"output '{spec.name}' has {count:,} classes{', and no other output fits' if has_others else ''}.",
            "List every class once, in the output's order. A model with 1,001 begins with one for the background.",
        )
    if count is None:
        _check_labels(labels, len(classes.names) or None, f"{classes.source} has", where)
    else:
        _check_labels(labels, count, f"the output '{spec.name}' has", where)


def _check_labels(labels: Sequence[int], count: int | None, holder: str, where: str) -> None:
    highest = max(labels)
    if count is None:
        count, holder = 2**31, "no model has over"
    if highest >= count:
        raise UsageError(
            f"{where}: sample {labels.index(highest) + 1} has the class {highest}, but {holder} {count:,} classes.",
            "Classes are counted from 0.",
        )


def _choosing(name: str) -> str:
    return f"evaluator = {toml_value({'kind': 'top_k', 'output': name})}"
