"""What an evaluator needs: a data set's labels, expected outputs, and the figures that undo a normalisation."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dgcloud.errors import UsageError
from dgcloud.host.signature import TensorSpec
from dgcloud.progress import Progress
from dgcloud.schema.plan import Evaluator, Step
from dgcloud.suite.config.paths import shown
from dgcloud.suite.config.tables import EvaluatorTable
from dgcloud.suite.data import shapes, tensor_files
from dgcloud.suite.data.labels import class_numbers, names_files, read_labels
from dgcloud.suite.loading import Model


def label(model: Model, steps: Sequence[Step], outputs: Sequence[TensorSpec], progress: Progress) -> None:
    dataset = model.table.dataset
    if dataset is None:
        return
    where = model.entry.where("dataset", "labels")
    first_file = next((table.file for table in dataset.inputs.values() if table.file), None)
    files = tensor_files.expand(first_file, where) if first_file else []
    samples = files[: len(steps)] if len(files) >= len(steps) else []
    if dataset.label_array is not None:
        source = "the array `labels`"
        labels = class_numbers(dataset.label_array, f"{where}: {source}")
    elif dataset.labels:
        source = shown(dataset.labels)
        labels = read_labels(dataset.labels, dataset.classes, samples, where)
    else:
        return
    if len(labels := labels[: dataset.steps]) != len(steps):
        raise UsageError(
            f"{where}: {source} has {len(labels):,} labels, but there are {len(steps):,} samples.",
            "Give one for each sample, in the samples' order. The list of class names belongs in `classes`.",
        )
    shape = shapes.closed(shapes.with_batch_of_one(outputs[0].shape)) if outputs and outputs[0].shape else None
    if shape and max(labels) >= (classes := int(np.prod(shape))):
        raise UsageError(
            f"{where}: sample {labels.index(max(labels)) + 1} has the class {max(labels)}, "
            f"but the output '{outputs[0].name}' has {classes} classes.",
            "Classes are counted from 0.",
        )
    for step, right in zip(steps, labels, strict=True):
        step.label = right
    if (doubt := _two_orders(samples, files)) and not (dataset.labels and names_files(dataset.labels, samples)):
        progress.warning(
            f"{where}: {source} names no files, so it is matched with them in the order of their numbers: {doubt}. "
            f"If the labels are alphabetical, the accuracy is wrong. To be sure, write a line such as "
            f"`{samples[0].name},{labels[0]}` for each file."
        )


def _two_orders(samples: Sequence[Path], files: Sequence[Path]) -> str | None:
    """The first of the `samples` that `ls` or `sorted()` would not give in its place."""
    alphabetical = sorted(files, key=Path.as_posix)
    for number, (ours, theirs) in enumerate(zip(samples, alphabetical, strict=False), 1):
        if ours != theirs:
            return f"sample {number} is {shown(ours)}, which in alphabetical order would be {shown(theirs)}"
    return None


def evaluator(model: Model, sequences: Sequence[Sequence[Step]]) -> Evaluator | None:
    """A labelled data set implies `top_k`."""
    steps = [step for sequence in sequences for step in sequence]
    labelled = steps[0].label is not None
    table = model.table.evaluator or (EvaluatorTable(kind="top_k") if labelled else None)
    if table is None:
        return None
    where = model.entry.where("evaluator")
    if table.kind == "top_k":
        if not labelled:
            raise UsageError(f"{where}: top_k needs each sample's class.", "Add a `dataset` with `labels`.")
    elif not all(any(expected.position == 0 for expected in step.expected) for step in steps):
        raise UsageError(
            f"{where}: {table.kind} needs the right value of the first output at every step.",
            "Add it to the `outputs` of each sequence.",
        )
    made = Evaluator(kind=table.kind, expected_top1=table.expected_top1)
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
