"""A model's outputs: against what they should be, against the baseline's, and whether they depend on the inputs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import NormalDist

from dgcloud.gate import wording
from dgcloud.gate.baselines import Baseline
from dgcloud.gate.checks.findings import Evidence, Finding
from dgcloud.gate.rule import INTERVAL_RISK
from dgcloud.schema.metrics import TOP_1
from dgcloud.schema.results import Agreement

_DEFAULT_TOP1_DROP = 0.05
_ROUNDING = 1e-9
_REFERENCES = {"golden": "the golden files", "host": "the host's", None: None}


@dataclass(frozen=True)
class Threshold:
    """A key of [gate] that bounds a figure of `Agreement`."""

    check: str
    key: str
    figure: str
    title: str


THRESHOLDS = (
    Threshold("output_difference", "max_output_difference", "max_abs_error", "largest difference"),
    Threshold("snr", "min_snr_db", "snr_db", "SNR in dB"),
    Threshold("cosine", "min_cosine", "cosine", "cosine"),
    Threshold("top1_agreement", "min_top1_agreement", "top1", "top-1 agreement"),
)


def accuracy(evidence: Evidence) -> Iterator[Finding]:
    checked = evidence.cell.accuracy
    if checked is None:
        return
    against = _REFERENCES[checked.reference]
    if doubt := wording.undecided(checked):
        yield Finding("pass", f"{doubt}.", notes=[doubt])
        return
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


def agreement(evidence: Evidence) -> Iterator[Finding]:
    """States how close the outputs are. A retrained model differs by design, so only a threshold blocks."""
    pair = evidence.cell.pair
    if pair and pair.agreement:
        yield Finding("pass", wording.agreement(pair.agreement))


def threshold(spec: Threshold, evidence: Evidence) -> Iterator[Finding]:
    cell, bound = evidence.cell, getattr(evidence.settings, spec.key)
    if bound is None:
        return
    if not cell.has_baseline_model:
        yield Finding.note(f"{spec.key} was not checked, for want of a baseline model")
    measured = cell.pair.agreement if cell.pair else None
    if measured is None:
        return
    value = getattr(measured, spec.figure)
    if measured.problem and measured.samples:
        yield Finding("regression", measured.problem)
    elif value is None:
        cause = measured.problem or f"No output has a {spec.title}."
        if measured.samples == 0:
            cause += " For a change of the inputs' sizes or of a generation's lengths, unset it for that one change."
        yield Finding("incomplete", f"{spec.key} is set, but cannot be checked. {cause}")
    else:
        is_maximum = spec.key.startswith("max_")
        failed = value > bound if is_maximum else value < bound
        message = (
            f"Over {wording.count(measured.samples or 1, 'sample')}, the outputs' {spec.title} against the baseline's "
            f"is {wording.beside(value, bound)}, {wording.side(failed, is_maximum)} {spec.key} = {bound:g}."
        )
        yield Finding.of(message, failed=failed)


def top1_drop(evidence: Evidence) -> Iterator[Finding]:
    """Compares both sides' accuracy on the same labelled samples."""
    cell, written = evidence.cell, evidence.settings.max_top1_drop
    if written is not None and not cell.has_baseline_model:
        yield Finding.note("max_top1_drop was not checked, for want of a baseline model")
    if cell.pair is None:
        return
    scores, measured = cell.series_of(TOP_1).pairs, cell.pair.agreement
    if not scores or measured is None:
        if written is not None:
            message = (
                "max_top1_drop is set, but the two sides were not both scored on a `dataset` with `labels`. "
                "Give the model one, or set the key only in the `gate` of the models that have one."
            )
            yield Finding("incomplete", message)
        return
    before, after = scores[0].baseline, scores[0].candidate
    allowed = _default_drop(measured) if written is None else written
    failed = before - after > allowed + _ROUNDING
    samples = wording.count(measured.samples or 1, "labelled sample")
    message = f"Top-1 accuracy is {after:.1%} against the baseline's {before:.1%}, over {samples}."
    if failed:
        message += (
            f" It may fall by {100 * allowed:.3g} points; if more is intended, set max_top1_drop in the model's `gate`."
        )
    yield Finding.of(message, failed=failed)
    if written is None and not failed and before - after > _DEFAULT_TOP1_DROP + _ROUNDING:
        yield Finding.note(
            f"Top-1 accuracy fell from {before:.1%} to {after:.1%}, which so few samples cannot tell from chance. "
            "Add samples, or set max_top1_drop"
        )


def collapse(evidence: Evidence) -> Iterator[Finding]:
    cell, baselines = evidence.cell, list(evidence.baselines.compared)
    if cell.pair and cell.pair.baseline.varies and cell.accuracy and cell.varies is None:
        yield Finding.note("A collapse could not be checked: the outputs are random, or cannot all be read")
    if cell.varies is not False or evidence.settings.allow_collapse:
        return
    # An unchanged baseline says nothing of a collapse that came before it.
    if cell.pair is None and evidence.baselines.stored:
        baselines.append(evidence.baselines.stored)
    if varied := next(filter(_varied, baselines), None):
        message = (
            f"The outputs no longer depend on the input: every one is the same for different inputs, unlike in "
            f"{varied.title}. Check the weights and the export. "
            "If this is intended, set allow_collapse = true in [gate]."
        )
        yield Finding("regression", message, baseline=varied)


def _varied(baseline: Baseline) -> bool:
    known = [run.varies for run in baseline.runs if run.varies is not None]
    return bool(known) and known[-1]


def _default_drop(measured: Agreement) -> float:
    """Between equally good models, each sample on which they disagree is a coin's toss."""
    samples = measured.samples or 1
    disagreements = samples * (1 - (measured.top1 or 0))
    return max(_DEFAULT_TOP1_DROP, NormalDist().inv_cdf(1 - INTERVAL_RISK) * math.sqrt(disagreements) / samples)
