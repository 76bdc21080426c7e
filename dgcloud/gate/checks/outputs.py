"""Whether a model's outputs are right: by their reference, by their labels, and by depending on the inputs."""

import math
from collections.abc import Iterator
from statistics import NormalDist

from dgcloud.gate import wording
from dgcloud.gate.baselines import Baseline
from dgcloud.gate.checks.findings import Evidence, Finding
from dgcloud.gate.rule import INTERVAL_RISK
from dgcloud.schema.metrics import TOP_1
from dgcloud.schema.summary import CellSummary

DEFAULT_TOP1_DROP = 0.01
_DOUBTFUL_TOP1_DROP = 0.1
"""A larger fall is not passed merely because the samples are too few to tell it from chance."""
_ROUNDING = 1e-5
_REFERENCES = {"golden": "the golden files", "host": "the host's", None: None}


def accuracy(evidence: Evidence) -> Iterator[Finding]:
    checked = evidence.cell.accuracy
    if checked is None or checked.undecided:
        return
    against = _REFERENCES[checked.reference]
    if checked.passed:
        yield Finding("pass", f"Outputs match {against}." if against else "Outputs hold no NaN.")
        return
    problem = checked.problem
    if problem is None and checked.max_abs_error is not None:
        problem = f"the largest error is {checked.max_abs_error:.3g}"
    message = f"Outputs differ from {against}" if against else "Outputs are wrong"
    if problem:
        message += f": {problem.rstrip('.')}"
    yield Finding("regression", f"{message}.")


def undecided(evidence: Evidence) -> Iterator[Finding]:
    """Holds a changed model whose outputs met a reference that wrong ones would have met too."""
    cell = evidence.cell
    doubt = wording.undecided(cell.accuracy)
    if doubt is None:
        return
    agreement = cell.pair.agreement if cell.pair else None
    is_as_before = agreement is not None and agreement.max_abs_error == 0 and not agreement.problem
    if evidence.is_changed and not is_as_before:
        yield Finding("inconclusive", f"{doubt}.")
    else:
        yield Finding("pass", f"{doubt}.", notes=[doubt])


def top1_drop(evidence: Evidence) -> Iterator[Finding]:
    """Compares the accuracy on the same labelled samples."""
    cell, written = evidence.cell, evidence.settings.max_top1_drop
    findings = [compare_top1(evidence, baseline) for baseline in evidence.baselines.compared]
    if any(findings):
        yield from filter(None, findings)
    elif written is not None and cell.pair:
        message = "max_top1_drop is set, but the two sides were not both scored on a `dataset` with `labels`."
        remedy = "Give the model one, or set the key only in the `gate` of the models that have one."
        yield Finding("incomplete", message, remedy=remedy)
    elif evidence.is_changed and (written is not None or _lost_its_score(evidence)):
        message = "Its accuracy was not compared, because no baseline was scored on the same labelled samples."
        yield Finding(
            "inconclusive",
            message,
            remedy="Name a baseline model that takes these samples, with --against REF or --baseline FILE.",
        )


def relabelling(evidence: Evidence) -> Iterator[Finding]:
    """Holds a leap in accuracy on labels of unknown history. Shuffling classes and labels alike looks just so."""
    cell, series = evidence.cell, evidence.cell.series_of(TOP_1)
    if cell.match is None or not cell.match.labels_not_in_git or not series.pairs:
        return
    before, after = series.pairs[0].baseline, series.pairs[0].candidate
    were_used_before = bool(cell.values_in(evidence.baselines.stored.runs, TOP_1))
    if after - before > _DOUBTFUL_TOP1_DROP + _ROUNDING and not were_used_before:
        message = (
            f"The baseline scores {before:.1%} against this model's {after:.1%}, and git does not hold the labels "
            "and samples, so they may have been changed to fit it."
        )
        yield Finding(
            "inconclusive",
            message,
            remedy="First submit the baseline model with these labels, so that a stored run has them.",
        )


def collapse(evidence: Evidence) -> Iterator[Finding]:
    """Checks that the outputs depend on the inputs, in a new model and wherever a baseline's did."""
    cell, baselines = evidence.cell, list(evidence.baselines.compared)
    if cell.varies or cell.accuracy is None or evidence.settings.allow_collapse:
        return
    # An unchanged baseline says nothing of a collapse that came before it.
    if cell.pair is None:
        baselines.append(evidence.baselines.stored)
    varied = next(filter(_varied, baselines), None)
    if varied is None and not evidence.baselines.is_new:
        return
    unlike = f", unlike in {varied.title}" if varied else ""
    if cell.varies is False:
        what = "no longer depend" if varied else "do not depend"
        message = f"The outputs {what} on the input: every one is the same for different inputs{unlike}."
        remedy = "Check the weights and the export. If this is intended, set allow_collapse = true in [gate]."
        yield Finding("regression", message, baseline=varied, remedy=remedy)
    elif evidence.is_changed or evidence.baselines.is_new:
        message = f"Whether the outputs depend on the input is not known{unlike}: they are random or cannot be read."
        yield Finding("inconclusive", message, baseline=varied)


def compare_top1(evidence: Evidence, baseline: Baseline) -> Finding | None:
    cell, written = evidence.cell, evidence.settings.max_top1_drop
    scores = _scores(cell, baseline)
    if scores is None:
        return None
    before, after = scores
    samples = _scored_samples(cell)
    allowed = written
    if allowed is None:
        allowed = max(DEFAULT_TOP1_DROP, _by_chance(cell, baseline, before, after))
    over = f", over {wording.count(samples, 'labelled sample')}" if samples else ""
    theirs = f"the baseline's {before:.1%}" if baseline.kind == "paired" else f"{before:.1%} in {baseline.title}"
    finding = Finding("pass", f"Top-1 accuracy is {after:.1%} against {theirs}{over}.", baseline=baseline)
    if before - after > allowed + _ROUNDING:
        finding.outcome = "regression"
        finding.message += f" The largest allowed fall is {100 * allowed:.3g} points."
    elif written is None and before - after > _DOUBTFUL_TOP1_DROP + _ROUNDING:
        finding.outcome = "inconclusive"
        finding.message += " So few samples cannot tell that from chance."
        finding.remedy = "Add more labelled samples."
    return finding


def _scores(cell: CellSummary, baseline: Baseline) -> tuple[float, float] | None:
    series = cell.series_of(TOP_1)
    if baseline.kind == "paired":
        return (series.pairs[0].baseline, series.pairs[0].candidate) if series.pairs else None
    # Accuracy does not depend on the phone's set-up. A run that names no samples is taken to have had these.
    earlier = [run.series_of(TOP_1) for run in baseline.runs if run.status == "ok"]
    earlier = [each for each in earlier if each.values and (each.method == series.method or each.method is None)]
    return (earlier[-1].values[0], series.values[0]) if earlier and series.values else None


def _scored_samples(cell: CellSummary) -> int | None:
    if cell.accuracy and cell.accuracy.samples:
        return cell.accuracy.samples
    return cell.pair.agreement.samples if cell.pair and cell.pair.agreement else None


def _by_chance(cell: CellSummary, baseline: Baseline, before: float, after: float) -> float:
    """The fall that chance explains. Between equally good models, each sample that only one gets right is a toss."""
    samples = _scored_samples(cell)
    if not samples:
        return 0
    # Where they were not counted, the most that the two scores allow.
    disputed = samples * min(before + after, 2 - before - after)
    if baseline.kind == "paired" and cell.pair and cell.pair.disputed_samples is not None:
        disputed = cell.pair.disputed_samples
    return NormalDist().inv_cdf(1 - INTERVAL_RISK) * math.sqrt(disputed) / samples


def _lost_its_score(evidence: Evidence) -> bool:
    """Whether the model has labels, or had them, so that its accuracy could have been compared."""
    if evidence.cell.pair:
        return evidence.cell.figure(TOP_1) is not None
    latest = (baseline.latest for baseline in evidence.baselines.compared)
    return any(run.figure(TOP_1) is not None for run in latest if run)


def _varied(baseline: Baseline) -> bool:
    known = [run.varies for run in baseline.runs if run.varies is not None]
    return bool(known) and known[-1]
