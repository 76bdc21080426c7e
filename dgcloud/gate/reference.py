"""The runs that one cell is compared with."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from dgcloud.schema.samples import Sample

MIN_RUNS = 5
"""Fewer say too little about how far runs differ by chance."""
WINDOW_RUNS = 10
"""The stored runs that make a baseline."""

Origin = Literal["named", "stored", "pinned"]
_TITLES: dict[Origin, str] = {"named": "the baseline runs", "stored": "earlier runs", "pinned": "the pinned baseline"}


@dataclass(frozen=True)
class Reference:
    origin: Origin
    samples: Sequence[Sample]
    """Oldest first. Some may not be comparable, so that a verdict can say why they did not count."""
    held_out: Sequence[str] = ()
    """Why each of the latest runs that are in no baseline is not."""
    rejected_before: bool = False
    """The candidate's model file and library have failed the gate, and have not passed it since."""

    @property
    def title(self) -> str:
        return _TITLES[self.origin]

    def like(self, candidate: Sample) -> list[Sample]:
        return alike(self.samples, candidate)

    def work_changes(self, candidate: Sample) -> list[str]:
        """Since the latest run that did other work. An import's other variants are cells of their own."""
        if candidate.variant and self.like(candidate):
            return []
        measured = [sample for sample in reversed(self.samples) if sample.status == "ok"]
        return next(filter(None, map(candidate.work_changes_since, measured)), [])


def alike(samples: Iterable[Sample], candidate: Sample) -> list[Sample]:
    return [sample for sample in samples if sample.status == "ok" and sample.is_like(candidate)]


def repeats(samples: Sequence[Sample], candidate: Sample) -> list[Sample]:
    """The latest samples, as far back as they measured the candidate's own model file and library."""
    start = len(samples)
    while start and samples[start - 1].has_subject_of(candidate):
        start -= 1
    return list(samples[start:])


def window(samples: Sequence[Sample], candidate: Sample) -> list[Sample]:
    """A new model file or library is held against the old one until it has a history of its own."""
    comparable = alike(samples, candidate)
    own = repeats(comparable, candidate)
    older = comparable[: len(comparable) - len(own)]
    for group in (own, older, comparable):
        steady = [sample for sample in group if sample.steady]
        if len(steady) >= MIN_RUNS:
            return steady[-WINDOW_RUNS:]
    return list(samples)
