"""What is judged of a model's outputs: their accuracy, their agreement with the baseline's, and a collapse."""

import math
from collections.abc import Iterator, Sequence
from statistics import NormalDist

from dgcloud.gate import wording
from dgcloud.gate.reference import Reference
from dgcloud.gate.rule import PASS_RISK
from dgcloud.schema.plan import Undecided
from dgcloud.schema.policy import GateSettings
from dgcloud.schema.records import Accuracy, Pairs
from dgcloud.schema.results import Agreement, Result
from dgcloud.schema.samples import Sample
from dgcloud.schema.verdict import Check

COLLAPSE = "collapse"
TOP1_DROP = "top1_drop"

_DEFAULT_TOP1_DROP = 0.05
_ROUNDING = 1e-9

_REFERENCES = {"golden": "the golden files", "host": "the host's", None: None}
_UNDECIDED: dict[Undecided, str] = {
    "near_zero": "the outputs are near zero. Give the model real inputs",
    "noisy": (
        "rounding alone changes the outputs greatly. "
        "Give the model real inputs; for a detector, leave out its final selection of boxes"
    ),
    "shape_only": "only the shape of the integer outputs is checked. Give the model real inputs and golden outputs",
}
# Each key of [gate], with its check's name, the figure that it bounds, and what a sentence calls that.
_THRESHOLDS = {
    "max_output_difference": ("output_difference", "max_abs_error", "largest difference"),
    "min_snr_db": ("snr", "snr_db", "SNR in dB"),
    "min_cosine": ("cosine", "cosine", "cosine"),
    "min_top1_agreement": ("top1_agreement", "top1", "top-1 agreement"),
}


def undecided(checked: Accuracy | None) -> str | None:
    """The note for a check that passed, but would have passed wrong outputs too."""
    if checked is None or checked.undecided is None:
        return None
    return f"Accuracy is undecided, because {_UNDECIDED[checked.undecided]}"


def accuracy(checked: Accuracy | None) -> Iterator[Check]:
    if checked is None:
        return
    against = _REFERENCES[checked.reference]
    if checked.undecided:
        yield Check.of("accuracy", f"{undecided(checked)}.", failed=False)
        return
    if checked.passed:
        yield Check.of("accuracy", f"Outputs match {against}." if against else "Outputs hold no NaN.", failed=False)
        return
    problems = (f"{output.name}: {output.problem}" for output in checked.outputs if output.problem)
    problem = checked.problem or next(problems, None)
    if problem is None and checked.max_abs_error is not None:
        problem = f"the largest error is {checked.max_abs_error:.3g}"
    message = f"Outputs differ from {against}" if against else "Outputs are wrong"
    if problem:
        message += f": {problem.rstrip('.')}"
    yield Check.of("accuracy", f"{message}.", failed=True)


def agreement(measured: Agreement | None, settings: GateSettings) -> Iterator[Check]:
    """A retrained model answers differently by design, so a difference blocks only where a threshold is set."""
    if measured:
        yield Check(name="agreement", outcome="pass", message=wording.agreement(measured))
    if measured and measured.samples and settings.max_output_difference is None:
        message = f"Outputs differ from the baseline's by up to {measured.max_abs_error or 0:.3g}, and no limit is set."
        yield Check(name="output_difference", outcome="pass", message=measured.problem or message)
    yield from thresholds(measured, settings)


def thresholds(measured: Agreement | None, settings: GateSettings) -> Iterator[Check]:
    if measured is None:
        return
    for key in thresholds_set(settings):
        name, field, title = _THRESHOLDS[key]
        bound, value = getattr(settings, key), getattr(measured, field)
        if measured.problem and measured.samples:
            yield Check.of(name, measured.problem, failed=True)
        elif value is None:
            cause = measured.problem or f"No output has a {title}."
            if measured.samples == 0:
                cause += (
                    " For a change of the inputs' sizes or of a generation's lengths, unset it for that one change."
                )
            yield Check(name=name, outcome="incomplete", message=f"{key} is set, but cannot be checked. {cause}")
        else:
            is_maximum = key.startswith("max_")
            failed = value > bound if is_maximum else value < bound
            message = (
                f"Over {wording.count(measured.samples or 1, 'sample')}, the outputs' {title} against the baseline's "
                f"is {wording.beside(value, bound)}, {wording.side(failed, is_maximum)} {key} = {bound:g}."
            )
            yield Check.of(name, message, failed=failed)


def thresholds_set(settings: GateSettings) -> list[str]:
    return [key for key in _THRESHOLDS if getattr(settings, key) is not None]


def top1_drop(result: Result, settings: GateSettings) -> Iterator[Check]:
    """Both sides' accuracy on the same labelled samples."""
    if not result.pairs:
        return
    before, after = _accuracies(result)
    if before is None or after is None or result.agreement is None:
        if settings.max_top1_drop is not None:
            message = (
                "max_top1_drop is set, but the two sides were not both scored on a `dataset` with `labels`. "
                "Give the model one, or set the key only in the `gate` of the models that have one."
            )
            yield Check(name=TOP1_DROP, outcome="incomplete", message=message)
        return
    allowed = _default_drop(result.agreement) if settings.max_top1_drop is None else settings.max_top1_drop
    failed = before - after > allowed + _ROUNDING
    samples = wording.count(result.agreement.samples or 1, "labelled sample")
    message = f"Top-1 accuracy is {after:.1%} against the baseline's {before:.1%}, over {samples}."
    if failed:
        message += (
            f" It may fall by {100 * allowed:.3g} points; if more is intended, set max_top1_drop in the model's `gate`."
        )
    yield Check.of(TOP1_DROP, message, failed=failed)


def excused_drop(result: Result, settings: GateSettings) -> str | None:
    """The note for a fall in accuracy that passes only because the samples are few."""
    before, after = _accuracies(result)
    if before is None or after is None or result.agreement is None or settings.max_top1_drop is not None:
        return None
    if not _DEFAULT_TOP1_DROP + _ROUNDING < before - after <= _default_drop(result.agreement):
        return None
    return (
        f"Top-1 accuracy fell from {before:.1%} to {after:.1%}, which so few samples cannot tell from chance. "
        "Add samples, or set max_top1_drop"
    )


def _accuracies(result: Result) -> tuple[float | None, float | None]:
    before = result.pairs[0].baseline_top1 if result.pairs else None
    return before, result.accuracy.metrics.get("top_1") if result.accuracy else None


def _default_drop(measured: Agreement) -> float:
    """Between equally good models, each sample on which they disagree is a coin's toss."""
    samples = measured.samples or 1
    disagreements = samples * (1 - (measured.top1 or 0))
    return max(_DEFAULT_TOP1_DROP, NormalDist().inv_cdf(1 - PASS_RISK) * math.sqrt(disagreements) / samples)


def baseline_varies(pairs: Sequence[Pairs]) -> bool:
    return any(job.baseline_varies for job in pairs)


def collapse(
    candidate: Sample, paired_varies: bool, references: Sequence[Reference], settings: GateSettings
) -> Iterator[Check]:
    if candidate.varies is not False or settings.allow_collapse:
        return
    titles = ["the baseline"] if paired_varies else []
    titles += [reference.title for reference in references if _varied(reference)]
    if titles:
        message = (
            f"The outputs no longer depend on the input: every one is the same for different inputs, unlike in "
            f"{titles[0]}. Check the weights and the export. If this is intended, set allow_collapse = true in [gate]."
        )
        yield Check.of(COLLAPSE, message, failed=True)


def _varied(reference: Reference) -> bool:
    known = [sample.varies for sample in reference.samples if sample.varies is not None]
    return bool(known) and known[-1]
