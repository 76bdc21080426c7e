"""Which sides of a comparison may win it. The gate's own checks decide, whether or not a verdict was asked for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dgcloud.gate.baselines import Baseline, Baselines
from dgcloud.gate.checks.findings import Evidence
from dgcloud.gate.checks.outputs import compare_top1
from dgcloud.gate.checks.table import CheckSpec
from dgcloud.gate.judge import judge_cell
from dgcloud.gate.summary import summarise_cell
from dgcloud.gate.tiers import settings_of
from dgcloud.schema.comparison import OutputFault
from dgcloud.schema.metrics import TOP_1
from dgcloud.schema.policy import GatePolicy, GateSettings
from dgcloud.schema.results import Result
from dgcloud.schema.summary import CellSummary

_JUDGED_AMONG_RIVALS = ("accuracy", "infinite", "collapse", "top1_drop")
_NO_FAULT_IN_A_RIVAL = ("interface",)
"""Another model may well have other outputs."""


@dataclass(frozen=True)
class Flaw:
    output_fault: OutputFault | None
    """None for a side that is over a budget."""
    note: str | None = None


def flaws_of(results: Sequence[Result], policy: GatePolicy) -> list[Flaw | None]:
    """The first flaw of each side on one device."""
    cells = [summarise_cell(result) for result in results]
    flaws: list[Flaw | None] = []
    for result, cell in zip(results, cells, strict=True):
        if fault := output_fault(result, results):
            flaws.append(Flaw(fault))
        else:
            failed = (flaw for settings in settings_of(cell, policy) for flaw in _failed_floors(cell, cells, settings))
            flaws.append(next(failed, None))
    return flaws


def output_fault(result: Result, rivals: Sequence[Result] = ()) -> OutputFault | None:
    """Constant or partly infinite outputs are a fault only where those of its baseline, or of a rival, are not."""
    if result.accuracy is None:
        return None
    if not result.accuracy.passed:
        return "wrong"
    has_finite_rival = any(rival.work and rival.work.outputs and not _infinite(rival) for rival in rivals)
    if "all" in _infinite(result) or (_infinite(result) and has_finite_rival):
        return "infinite"
    baseline_varies = any(job.baseline_varies for job in result.pairs)
    others_vary = baseline_varies or any(rival.accuracy and rival.accuracy.varies for rival in rivals)
    return "collapsed" if result.accuracy.varies is False and others_vary else None


def against_reference(cell: CellSummary) -> Baselines:
    paired = [Baseline("paired", [cell.pair.baseline], [cell.pair.baseline])] if cell.pair else []
    return Baselines(compared=paired)


def is_a_fault_in_a_rival(check: CheckSpec) -> bool:
    """Whether a side that does not pass the check may not ship. It may well be larger or slower than the reference."""
    if check.name in (*_NO_FAULT_IN_A_RIVAL, "settings", "equal_work"):
        return False
    return check.topic in ("outputs", "budget", "execution")


def _infinite(result: Result) -> set[str]:
    outputs = result.work.outputs.values() if result.work else ()
    return {output.infinite for output in outputs if output.infinite}


def _failed_floors(cell: CellSummary, rivals: Sequence[CellSummary], settings: GateSettings) -> Iterator[Flaw]:
    baselines = against_reference(cell)
    for baseline in [*baselines.compared, *_most_accurate(cell, rivals)]:
        finding = compare_top1(Evidence(cell, baselines, settings), baseline)
        if finding and finding.outcome != "pass":
            yield Flaw("inaccurate", finding.message)
    for check, finding in judge_cell(cell, baselines, settings).findings:
        if finding.outcome != "regression" or check.name in (*_JUDGED_AMONG_RIVALS, *_NO_FAULT_IN_A_RIVAL):
            continue
        if check.topic in ("outputs", "budget"):
            yield Flaw("differs" if check.topic == "outputs" else None, finding.message)


def _most_accurate(cell: CellSummary, rivals: Sequence[CellSummary]) -> list[Baseline]:
    scored = [rival for rival in rivals if rival.status == "ok" and cell.values_in([rival], TOP_1)]
    best = max(scored, key=lambda rival: rival.figure(TOP_1) or 0, default=None)
    return [Baseline("rival", [best], [best])] if best else []
