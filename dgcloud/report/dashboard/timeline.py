"""Every cell's figures and changes from run to run. It takes one run at a time, since a thousand would fill memory."""

from collections import defaultdict
from dataclasses import dataclass, field

from dgcloud.gate.steps import changes_between
from dgcloud.schema.cells import Cell, CellKey, device_title
from dgcloud.schema.metrics import RECORDED
from dgcloud.schema.summary import CellSummary, RunSummary
from dgcloud.schema.verdict import RunMark

_METRICS = {metric.name: metric for metric in RECORDED}


@dataclass
class Line:
    """One metric of one cell. A run is given by its place in the timeline."""

    runs: list[int] = field(default_factory=list)
    values: list[float] = field(default_factory=list)
    breaks: list[int] = field(default_factory=list)
    """The runs that did other work than the one before, or took the figure in another way."""
    terms: tuple[int, str | None] | None = None
    """The last run's kind of work, and its method."""


@dataclass
class Track:
    """One cell."""

    latest: CellSummary
    """As last measured."""
    lines: dict[str, Line] = field(default_factory=lambda: defaultdict(Line))
    changes: dict[int, str] = field(default_factory=dict)
    """By run: what differs from the one before."""
    acceptances: dict[int, str] = field(default_factory=dict)
    """By run: the id of the acceptance that it was the first to run under."""
    unsteady: list[int] = field(default_factory=list)
    last_run: int = -1
    work_changes: int = 0

    def add(self, cell: CellSummary, run: int) -> None:
        if run == self.last_run:  # An import's repeats.
            return
        if changes := changes_between(self.latest, cell):
            self.changes[run] = "; ".join(changes)
            self.work_changes += bool(cell.work_changes_since(self.latest))
        if cell.known_acceptance and (self.last_run < 0 or cell.known_acceptance != self.latest.known_acceptance):
            self.acceptances[run] = cell.known_acceptance
        if not cell.steady:
            self.unsteady.append(run)
        for name in (*cell.series, cell.metric):
            if name in _METRICS and (series := cell.stated_series(_METRICS[name])).values:
                self._extend(self.lines[name], run, series.values[0], series.method)
        self.latest, self.last_run = cell, run

    def _extend(self, line: Line, run: int, value: float, method: str | None) -> None:
        terms = self.work_changes, method
        if line.terms not in (None, terms):
            line.breaks.append(run)
        line.terms = terms
        line.runs.append(run)
        line.values.append(value)


@dataclass
class Timeline:
    runs: list[RunMark] = field(default_factory=list)
    """Oldest first."""
    places: dict[str, int] = field(default_factory=dict)
    """By the run's id."""
    tracks: dict[tuple[CellKey, str | None], Track] = field(default_factory=dict)
    arrivals: dict[str, tuple[RunMark | None, RunMark]] = field(default_factory=dict)
    """By a model's fingerprint: the run of its cell before the first that had it, and that first run."""
    device_names: dict[str | None, str] = field(default_factory=dict)

    def add(self, run: RunSummary) -> None:
        place = self.places[run.name] = len(self.runs)
        self.runs.append(run.mark)
        self.device_names |= run.device_names
        for cell in run.measured:
            name = cell.key, cell.variant
            if name not in self.tracks:
                self.tracks[name] = Track(cell)
            track = self.tracks[name]
            if cell.fingerprint and cell.fingerprint not in self.arrivals:
                self.arrivals[cell.fingerprint] = self.runs[track.last_run] if track.last_run >= 0 else None, run.mark
            track.add(cell, place)

    def device_title(self, cell: Cell) -> str:
        return device_title(cell.device, self.device_names.get(cell.device))

    def track_of(self, cell: Cell) -> Track | None:
        return self.tracks.get((cell.key, cell.variant))
