"""What an evaluator needs: its output, a data set's labels, and the figures that undo a normalisation."""

from collections.abc import Sequence

import numpy as np

from dgcloud.errors import UsageError, did_you_mean
from dgcloud.host.signature import TensorSpec
from dgcloud.schema.workloads import Evaluator, Quantisation, Step
from dgcloud.suite.config.data_tables import EvaluatorTable
from dgcloud.suite.config.paths import shown
from dgcloud.suite.data import binding, scores, tensor_files
from dgcloud.suite.data.labels import Labels
from dgcloud.suite.model import Model


def label(
    model: Model, labels: Labels, steps: Sequence[Step], outputs: Sequence[TensorSpec], sample_count: int
) -> Evaluator:
    """Gives each of a data set's steps its label, and returns the `top_k` evaluator that scores them."""
    table = model.table.evaluator or EvaluatorTable(kind="top_k")
    where = model.entry.where("dataset")
    classes = labels.classes({count for count in map(scores.class_count, outputs) if count})
    numbers = labels.read(classes, sample_count)
    if len(numbers) != len(steps):
        raise UsageError(
            f"{where}: there are {len(numbers):,} labels, but {len(steps):,} samples.",
            "A file that is labelled by its name or its folder must hold one sample.",
        )
    for step, number in zip(steps, numbers, strict=True):
        step.label = number
    position = scores.scored_position(outputs, _chosen_position(model, outputs), numbers, classes, where)
    made = Evaluator(kind="top_k", output=position, expected_top1=table.expected_top1, threshold=table.threshold)
    made.classes = len(classes.names) or None
    if outputs and (scale := outputs[position].scale):
        made.quantisation = Quantisation(scale=scale, zero_point=outputs[position].zero_point)
    if table.threshold is not None and outputs and scores.class_count(outputs[position]) not in (None, 2):
        raise UsageError(
            f"{model.entry.where('evaluator', 'threshold')}: the output '{outputs[position].name}' has several scores, "
            "of which the highest wins.",
            "Remove `threshold`, which is for an output of one score.",
        )
    return made


def _chosen_position(model: Model, outputs: Sequence[TensorSpec]) -> int | None:
    """Returns the place of the output that `evaluator.output` names."""
    table = model.table.evaluator
    if table is None or table.output is None:
        return None
    key, names = str(table.output), [spec.name for spec in outputs]
    position = binding.position_of(key, dict(model.table.all_outputs()).get(key), names)
    if position is None or (names and position >= len(names)):
        raise UsageError(
            f"{model.entry.where('evaluator', 'output')}: the model has no output '{key}'.",
            did_you_mean(key, names, "Give its name, or its position from 0."),
        )
    return position


def of_expected_values(model: Model, steps: Sequence[Step], outputs: Sequence[TensorSpec]) -> Evaluator:
    """Returns the model's evaluator, where that has no labels to go by."""
    table, where = model.table.evaluator, model.entry.where("evaluator")
    assert table
    if table.kind == "top_k":
        raise UsageError(f"{where}: top_k needs each sample's class.", "Add a `dataset` with `labels`.")
    position = _chosen_position(model, outputs) or 0
    if not all(any(expected.position == position for expected in step.expected) for step in steps):
        output = "the first output" if table.output is None else f"the output '{table.output}'"
        raise UsageError(
            f"{where}: {table.kind} needs the right value of {output} at every step.",
            "Add it to the `outputs` of each sequence.",
        )
    made = Evaluator(kind=table.kind, output=position)
    if table.mean_std:
        pairs = tensor_files.read_array(table.mean_std, "float32", where)
        if (
            pairs.dtype.kind != "f"
            or pairs.size % 2
            or pairs.shape[1:] not in ((), (2,))
            or not np.isfinite(pairs).all()
        ):
            raise UsageError(
                f"{where}: {shown(table.mean_std)} does not hold pairs of numbers.",
                "Give float32 values in the order mean, standard deviation, mean, ...",
            )
        made.output_mean, made.output_std = pairs.reshape(-1, 2).T.tolist()
    return made
