"""Turns cells' runs into the lines of a pin, and back."""

from collections.abc import Iterator, Sequence
from statistics import median_low

from dgcloud.gate.series import PEAK_RESET
from dgcloud.schema.cells import CellKey
from dgcloud.schema.contrast import ModelFacts
from dgcloud.schema.metrics import BYTES_PER_MB, METRICS, MODEL_SIZE, PEAK_MEMORY, STATISTICS, TOP_1, row_metrics
from dgcloud.schema.pin import PinnedCell, PinnedSet, rounded
from dgcloud.schema.records import Accuracy, Backend
from dgcloud.schema.summary import CellSummary, Series


def pinned_lines(runs: Sequence[CellSummary]) -> Iterator[PinnedCell]:
    """Pins one cell's runs, as far as they are like the latest."""
    latest = runs[-1]
    alike = [run for run in runs if run.is_like(latest)]
    steady = [run for run in alike if run.steady]
    bare = PinnedCell(**latest.names(), setup=latest.setup, subject=latest.version, work=latest.work)

    line = bare.model_copy()
    if stated := [name for name, metric in STATISTICS.items() if metric.name in latest.series]:
        line.statistic = stated[0]
    line.runs_ms = _rounded(latest.values_in(steady, STATISTICS[line.statistic]))
    line.memory_bytes = _bytes(latest.values_in(alike, PEAK_MEMORY))
    line.size_bytes = _bytes(latest.values_in([latest], MODEL_SIZE))
    line.backend, line.varies = latest.ran_on, latest.varies
    line.outputs = latest.outputs or None
    line.scored_samples = latest.accuracy.samples if latest.accuracy else None
    if latest.facts:
        line.fingerprint, line.known_acceptance = latest.fingerprint, latest.known_acceptance
        line.declared_outputs = latest.facts.outputs or None
        line.stated_settings = latest.facts.stated_settings or None

    figures = {TOP_1.name: _rounded(latest.values_in([latest], TOP_1))}
    for metric in METRICS:
        if metric.compared and not metric.row and metric not in (PEAK_MEMORY, MODEL_SIZE, *STATISTICS.values()):
            figures[metric.name] = _rounded(latest.values_in(steady, metric))
    line.figures = {name: values for name, values in figures.items() if values} or None
    pinned_names = {STATISTICS[line.statistic].name, PEAK_MEMORY.name, *(line.figures or ())}
    pinned_names |= {metric.name for metric in row_metrics()}
    methods = {name: series.method for name, series in latest.series.items() if name in pinned_names}
    line.methods = {name: method for name, method in methods.items() if method} or None
    line.peak_reset = PEAK_RESET in (methods.get(PEAK_MEMORY.name) or "") or None
    yield line

    for metric in row_metrics():
        if metric.name in latest.series:
            yield bare.model_copy(update={"metric": metric.row, "runs_ms": _rounded(latest.values_in(steady, metric))})


def pinned_runs(pinned: PinnedSet) -> list[list[CellSummary]]:
    """Each cell's runs. There is at least one, so that a cell with no steady run still holds its other figures."""
    rows: dict[CellKey, list[PinnedCell]] = {}
    for line in pinned.cells:
        if line.row_metric:
            rows.setdefault(line.key._replace(metric=None), []).append(line)
    return [_runs_of(line, rows.get(line.key, [])) for line in pinned.cells if not line.row_metric]


def _runs_of(line: PinnedCell, rows: Sequence[PinnedCell]) -> list[CellSummary]:
    by_run = dict(line.figures or {})
    by_run[STATISTICS[line.statistic].name] = line.runs_ms
    by_run |= {row.row_metric.name: row.runs_ms for row in rows if row.row_metric}
    count = max(1, len(line.runs_ms))
    for metric, size_bytes in ((PEAK_MEMORY, line.memory_bytes), (MODEL_SIZE, line.size_bytes)):
        if size_bytes is not None:
            by_run[metric.name] = [size_bytes / BYTES_PER_MB] * count
    if TOP_1.name in by_run:  # One score stands for all the runs.
        by_run[TOP_1.name] = by_run[TOP_1.name][:1] * count
    methods = ({PEAK_MEMORY.name: PEAK_RESET} if line.peak_reset else {}) | (line.methods or {})

    shared = CellSummary(
        **line.names(),
        backend=Backend(observed=line.backend) if line.backend else None,
        accuracy=Accuracy(passed=True, varies=line.varies, samples=line.scored_samples),
        setup=line.setup,
        version=line.subject,
        work=line.work,
        outputs=line.outputs or {},
        facts=ModelFacts(
            argument=line.model,
            fingerprint=line.fingerprint,
            known_acceptance=line.known_acceptance,
            outputs=line.declared_outputs or {},
            stated_settings=line.stated_settings or {},
        ),
    )
    runs = []
    for place in range(count):
        series = {
            name: Series(values=[values[place]], method=methods.get(name))
            for name, values in by_run.items()
            if place < len(values)
        }
        runs.append(shared.model_copy(update={"series": series}))
    return runs


def _rounded(values: Sequence[float]) -> list[float]:
    return list(map(rounded, values))


def _bytes(figures_mb: Sequence[float]) -> int | None:
    return round(median_low(figures_mb) * BYTES_PER_MB) if figures_mb else None
