"""The recordings among a model's timed inputs, which `audio_secs` has to agree with."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dgcloud.schema.workloads import Step
from dgcloud.suite.config.data_tables import InputTable
from dgcloud.suite.data import binding, media, tensor_files
from dgcloud.suite.models.inspection import Inspected


@dataclass(frozen=True)
class TimedSound:
    name: str
    dimension: str
    """Its axis of time, as a sweep or a formula names it."""
    lengths: list[int]
    """In samples, sorted. Each that a timed step has, once."""
    rate_hz: int
    is_resampled: bool


def timed_sounds(inspected: Inspected, timed: Sequence[Step]) -> Iterator[TimedSound]:
    """Yields the timed recordings, except those that the model decodes itself, whose lengths are in bytes."""
    model, specs = inspected.model, inspected.inputs
    where = model.entry.where("inputs")
    first = next(iter(model.table.sequences), model.table.dataset)
    tables: dict[int, tuple[str, InputTable]] = {}
    for written in (model.table.inputs, first.inputs if first else {}):
        tables |= binding.bind(written, [spec.name for spec in specs], "input", lambda _: where, model.runtime)
    for position, (_, table) in tables.items():
        spec = specs[position]
        paths = tensor_files.expand(table.file, where)[:1] if table.file else []
        tensors = [tensor for step in timed for tensor in step.inputs if tensor.name == spec.name]
        if not tensors or media.kind_of(paths, where) != "sound":
            continue
        if tensors[0].dtype == "string" or media.takes_encoded_bytes(binding.slot(spec, table, where)):
            continue
        from dgcloud.suite.data.sounds import rate_hz_of

        longest = max((tensor.shape for tensor in tensors), key=max)
        axis = longest.index(max(longest))
        size = spec.shape[axis] if spec.shape else None
        yield TimedSound(
            name=spec.name,
            dimension=size if isinstance(size, str) and size.isidentifier() else f"{spec.name}:{axis}",
            lengths=sorted({tensor.shape[axis] for tensor in tensors}),
            rate_hz=table.sample_rate or rate_hz_of(paths[0]),
            is_resampled=table.sample_rate is not None,
        )
