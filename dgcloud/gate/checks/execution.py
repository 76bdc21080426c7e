"""Whether a cell ran at all, on the back end that was asked for, and with a clock that covers its work."""

from collections.abc import Iterator

from dgcloud.gate.baselines import Baseline
from dgcloud.gate.checks.findings import Evidence, Finding
from dgcloud.schema.metrics import SLOWDOWN, STATISTICS, STEADY_TIME
from dgcloud.schema.summary import CellSummary

UNLIKE_USERS = {
    "emulator": "Measured on an emulator, not a phone",
    "debuggable": "Measured in a debuggable build",
}
"""The flags that a verdict notes."""

_UNVERIFIED = "unverified"
_BACKEND_RANKS = {_UNVERIFIED: 0, "cpu": 0, "xnnpack": 1}
_ACCELERATOR_RANK = 2


def is_measured(cell: CellSummary) -> bool:
    return cell.status == "ok" and any(metric.name in cell.series for metric in STATISTICS.values())


def measured(evidence: Evidence) -> Iterator[Finding]:
    cell = evidence.cell
    if is_measured(cell):
        return
    if cell.status == "ok":
        yield Finding("incomplete", "The results state no latency.")
    elif cell.status == "failed":
        yield Finding("incomplete", f"It failed{_cause(cell)}")
    elif cell.status == "missing":
        yield Finding("incomplete", f"It is missing{_cause(cell)}")
    elif evidence.settings.allow_unsupported:
        yield Finding("pass", f"It is unsupported, which is allowed{_cause(cell)}")
    else:
        remedy = "Drop the scenario, or set allow_unsupported = true in [gate]."
        yield Finding("incomplete", f"It is unsupported{_cause(cell)}", remedy=remedy)


def fall_back(evidence: Evidence) -> Iterator[Finding]:
    """Checks that the cell ran where it was asked to."""
    cell = evidence.cell
    stated, observed = cell.backend, cell.ran_on
    if stated is None or observed is None or stated.requested == "cpu":
        return
    if stated.precision == "fp32":
        yield Finding.note("fp16 was allowed, but the outputs are fp32's: the GPU lacks it, or the CPU computed them")
    if observed == _UNVERIFIED:
        if stated.requested:
            yield Finding.note(f"The runtime gave no evidence that {stated.requested} was used")
    elif _fell_back(cell):
        yield Finding("regression", f"Asked for {stated.requested}, it fell back to {observed}{_nodes(cell)}.")
    else:
        yield Finding("pass", f"It ran on {observed}{_nodes(cell)}.")


def lost_backend(evidence: Evidence) -> Iterator[Finding]:
    """Checks that the cell still runs where its baselines did."""
    cell = evidence.cell
    for baseline in evidence.baselines.compared:
        if message := _loss(cell, baseline):
            yield Finding("regression", message, baseline=baseline)
            return
    if not evidence.is_changed or cell.status != "ok" or cell.ran_on != _UNVERIFIED:
        return
    for baseline in evidence.baselines.compared:
        usual = _usual_backend(cell, baseline)
        if usual and _rank(usual) > 0:
            message = f"The runtime gave no evidence that it still runs on {usual}, as it did in {baseline.title}."
            yield Finding("inconclusive", message, baseline=baseline)
            return


def timing(evidence: Evidence) -> Iterator[Finding]:
    flags = evidence.cell.flags
    if "unfinished" in flags:
        message = "The outputs were ready only well after the clock stopped, so its times do not cover the work."
        yield Finding("inconclusive", f"{message} Please report this device.")
    for flag, note in UNLIKE_USERS.items():
        if flag in flags:
            yield Finding.note(note)
    yield from map(Finding.note, evidence.cell.caveats)


def cool_start(evidence: Evidence) -> Iterator[Finding]:
    """Holds a feature whose loss of speed is bounded, if the device had lost some before the run began."""
    keys = [metric.budget for metric in evidence.settings.budgets() if metric in (SLOWDOWN, STEADY_TIME)]
    if keys and "warm_start" in evidence.cell.flags:
        message = f"The device had not cooled when the run began, so {keys[0]} could not be checked."
        yield Finding(
            "inconclusive", message, remedy="Let it cool for longer: raise `rest_secs` or timing.cool_down_max_secs."
        )


def _loss(cell: CellSummary, baseline: Baseline) -> str | None:
    if cell.status == "unsupported" and _usually_ran(cell, baseline):
        return f"The back end is lost. It ran in {baseline.title}, and is now unsupported{_cause(cell)}"
    observed = cell.ran_on
    if cell.status != "ok" or observed is None or observed == _UNVERIFIED or _fell_back(cell):
        return None
    if cell.backend and cell.backend.requested == "cpu":
        return None
    usual = _usual_backend(cell, baseline)
    if usual and _rank(usual) > _rank(observed):
        return f"The {usual} back end is lost: it ran on {observed}{_nodes(cell)}, unlike {baseline.title}."
    return None


def _usually_ran(cell: CellSummary, baseline: Baseline) -> bool:
    if baseline.kind == "paired":
        return cell.backend is not None and _usual_backend(cell, baseline) == cell.backend.requested
    statuses = [run.status for run in baseline.runs]
    return "ok" in statuses and statuses.count("ok") >= statuses.count("unsupported")


def _usual_backend(cell: CellSummary, baseline: Baseline) -> str | None:
    """Leaves out runs that were asked for another back end, which is then no loss."""
    requested = cell.backend.requested if cell.backend else None
    seen = []
    for run in baseline.runs:
        if run.status != "ok" or run.backend is None or run.ran_on == _UNVERIFIED or cell.work_changes_since(run):
            continue
        if requested is None or run.backend.requested in (None, requested):
            seen.append(run.ran_on)
    return max(seen, key=seen.count, default=None)


def _fell_back(cell: CellSummary) -> bool:
    requested = cell.backend.requested if cell.backend else None
    return requested is not None and _rank(requested) > _rank(str(cell.ran_on))


def _nodes(cell: CellSummary) -> str:
    stated = cell.backend
    if stated is None or stated.delegated_nodes is None or not stated.total_nodes:
        return ""
    return f" ({stated.delegated_nodes} of {stated.total_nodes} nodes delegated)"


def _cause(cell: CellSummary) -> str:
    return f": {cell.error.rstrip('.')}." if cell.error else "."


def _rank(name: str) -> int:
    return _BACKEND_RANKS.get(name, _ACCELERATOR_RANK)
