"""Which side of a comparison to ship: the fastest of those that were seen to meet every floor and budget."""

import math
from collections.abc import Iterator, Sequence

from dgcloud.gate.checks.agreement import has_threshold
from dgcloud.gate.contenders import Contender
from dgcloud.gate.eligibility import against_reference, is_a_fault_in_a_rival
from dgcloud.gate.summary import summarise_cell
from dgcloud.gate.tiers import judge_on_sets, settings_of
from dgcloud.schema.comparison import ComparedSide
from dgcloud.schema.metrics import MEDIAN, PERPLEXITY, TOP_1
from dgcloud.schema.policy import GatePolicy, GateSettings
from dgcloud.schema.results import Result
from dgcloud.schema.summary import CellSummary
from dgcloud.schema.timing import MIN_BLOCKS

_FAULTS = {
    "wrong": "Its outputs are wrong.",
    "collapsed": "Its outputs do not depend on its inputs.",
    "infinite": "Its outputs are infinite.",
}


def recommend(
    results: Sequence[Result], sides: Sequence[ComparedSide], contenders: Sequence[Contender], policy: GatePolicy
) -> None:
    """Marks at most one of a device's sides as recommended, and says of each other one why it is not."""
    cells = [summarise_cell(result) for result in results]
    reference = next(((side, cell) for side, cell in zip(sides, cells, strict=True) if side.reference), None)
    for side, cell in zip(sides, cells, strict=True):
        all_settings = settings_of(cell, policy)
        findings = judge_on_sets(cell, against_reference(cell), all_settings).findings
        side.budgets = [finding.budget for _, finding in findings if finding.budget]
        failed = [
            finding.message if finding.more_jobs else f"{finding.message} {finding.remedy}".rstrip()
            for check, finding in findings
            if finding.outcome != "pass" and is_a_fault_in_a_rival(check)
        ]
        obstacles = [*_ruled_out(side, cell), *failed, *_unexamined(cell, cells), *_unvouched(cell, reference)]
        side.why_not = obstacles[0] if obstacles else None
        side.eligible = not obstacles
        if side.eligible and not side.reference:
            side.accuracy_checked = _is_accuracy_checked(cell, all_settings)
    _choose(sides, contenders)


def _ruled_out(side: ComparedSide, cell: CellSummary) -> Iterator[str]:
    if side.status != "ok":
        state = "It failed" if side.status == "failed" else f"It is {side.status}"
        yield f"{state}: {cell.error.rstrip('.')}." if cell.error else f"{state}."
    elif not side.is_ranked:
        yield side.note or _FAULTS[str(side.output_fault)]
    elif not side.reference and side.change_percent is None:
        yield "It did not take turns with the reference."


def _unexamined(cell: CellSummary, rivals: Sequence[CellSummary]) -> Iterator[str]:
    """Lists what was examined of its rivals, or should have been, and is unknown of this side."""
    if cell.pair and sum(job.blocks for job in cell.series_of(MEDIAN).pairs) < MIN_BLOCKS:
        yield f"Its time comes from under {MIN_BLOCKS} blocks, which is too few."
    if cell.figure(TOP_1) is None and any(rival.figure(TOP_1) is not None for rival in rivals):
        yield "Other sides were scored on labelled samples, and it was not."
    agreement = cell.pair.agreement if cell.pair else None
    was_compared = agreement is not None and agreement.samples != 0 and not agreement.problem
    if cell.pair and not (was_compared or _has_own_score(cell)):
        yield "Its outputs were not compared with the reference's, and it has neither labels nor golden outputs."


def _unvouched(cell: CellSummary, reference: tuple[ComparedSide, CellSummary] | None) -> Iterator[str]:
    """To agree with a faulty reference proves nothing."""
    if reference is None or reference[0].output_fault is None or _has_own_score(cell):
        return
    theirs = reference[1].accuracy
    failed_check = theirs.reference if theirs and not theirs.passed else None
    if failed_check is None or cell.accuracy is None or cell.accuracy.reference != failed_check:
        yield "Its outputs were compared only with the reference's, which are faulty. Put a correct model first."


def _has_own_score(cell: CellSummary) -> bool:
    has_goldens = cell.accuracy is not None and cell.accuracy.reference == "golden"
    return has_goldens or cell.figure(TOP_1) is not None


def _is_accuracy_checked(cell: CellSummary, all_settings: Sequence[GateSettings]) -> bool:
    """Whether anything bounds how much worse its answers are. By default, those of other weights may differ freely."""
    contrast = cell.match.contrast if cell.match else None
    has_same_weights = contrast is not None and contrast.weights not in ("trained", "unread")
    has_score = _has_own_score(cell) or bool(cell.series_of(PERPLEXITY).pairs)
    return has_same_weights or has_score or any(map(has_threshold, all_settings))


def _choose(sides: Sequence[ComparedSide], contenders: Sequence[Contender]) -> None:
    eligible = [each for each in contenders if each.side.eligible]
    for each in contenders:
        each.side.lost = not each.side.is_ranked or any(other.plainly_beats(each) for other in eligible)
    if any(side.status == "missing" for side in sides):
        for each in eligible:
            each.side.why_not = "A side that is missing may be faster."
        return
    unbeaten = [each for each in eligible if not any(other.beats(each) for other in eligible)]
    best = min(unbeaten, key=lambda each: each.level, default=None)
    for each in eligible:
        if each is best:
            each.side.recommended = True
        elif best:
            each.side.as_fast = not best.beats(each)
            each.side.why_not = _slower(each, best)


def _slower(other: Contender, best: Contender) -> str:
    ratio = math.exp(other.level - best.level)
    doubt = ", which may be chance" if other.side.as_fast else ""
    return f"It takes {ratio:.2f} times as long as the recommended side{doubt}."
