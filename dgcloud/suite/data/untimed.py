"""Only the first sample or sequence is timed. Where a later one is larger, the figures flatter the model."""

import math
from collections.abc import Iterator
from pathlib import Path

from dgcloud.progress import Progress
from dgcloud.schema.plan import Step, Workload
from dgcloud.suite.config.paths import shown
from dgcloud.suite.config.places import toml_key, toml_value
from dgcloud.suite.config.tables import DatasetTable, InputTable
from dgcloud.suite.data import tensor_files
from dgcloud.suite.loading import Model


def caveats_of(model: Model, workload: Workload, progress: Progress) -> list[str]:
    """Warns now, and returns what its results should go on saying."""
    dataset = model.table.dataset
    if not (dataset or model.table.sequences):
        return []
    steps = [max(sequence, key=_values) for sequence in workload.sequences]
    place = max(range(len(steps)), key=lambda place: _values(steps[place]))
    if place == 0:
        return []
    timed, largest = _shapes(steps[0], steps[place]), _shapes(steps[place], steps[0])
    if dataset:
        files = list(_files(dataset, len(steps), model.entry.where("dataset")))
        first, other = (shown(files[0][2][at]) if files else f"sample {at + 1}" for at in (0, place))
        caveat = f"Of the data set, only {first} ({timed}) is timed, and {other} ({largest}) is the largest"
        lines = "".join(f"\n  {_input_line(key, table, paths[place])}" for key, table, paths in files)
        remedy = (
            "To time all in turn, give a second entry for the model the same inputs under [[models.sequences]]. "
            f"To time the largest, give it that sample alone{f':{lines}' if lines else ', under `inputs`.'}"
        )
    else:
        caveat = f"Only the first sequence ({timed}) is timed, and sequence {place + 1} ({largest}) is the largest"
        remedy = "To time that one, put it first."
    progress.warning(f"{model.name}: {caveat}. Its figures and budgets may not hold for that. {remedy}")
    return [caveat]


def _values(step: Step) -> int:
    return sum(math.prod(tensor.shape) for tensor in step.inputs)


def _shapes(step: Step, other: Step) -> str:
    """Of the inputs in which the two differ."""
    others = {tensor.name: tensor.shape for tensor in other.inputs}
    differing = [tensor for tensor in step.inputs if tensor.shape != others.get(tensor.name)]
    return ", ".join(f"'{tensor.name}' {tensor.shape}" for tensor in differing or step.inputs)


def _files(dataset: DatasetTable, samples: int, where: str) -> Iterator[tuple[str, InputTable, list[Path]]]:
    """Each input that has one file a sample."""
    for key, table in dataset.inputs.items():
        if table.file and len(paths := tensor_files.expand(table.file, where)[: dataset.steps]) == samples:
            yield key, table, paths


def _input_line(key: str, table: InputTable, path: Path) -> str:
    other_keys = table.model_dump(exclude={"file"}, exclude_unset=True)
    return f"inputs.{toml_key(key)} = {toml_value({'file': Path(shown(path)).as_posix()} | other_keys)}"
