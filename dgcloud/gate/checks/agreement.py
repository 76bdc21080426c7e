"""A model's outputs against those of its baseline model, on the same samples."""

from collections.abc import Iterator
from dataclasses import dataclass

from dgcloud.gate import wording
from dgcloud.gate.checks.findings import Evidence, Finding
from dgcloud.schema.metrics import TOP_1
from dgcloud.schema.policy import GateSettings
from dgcloud.schema.results import Agreement, Contrast
from dgcloud.schema.summary import CellSummary

# docs/checks.md gives the measurements behind these.
LEAST_SNR_DB = 40
"""For weights that were not trained, and are equal to within fp16."""
_LEAST_QUANTISED_SNR_DB = 30
_LEAST_CORRELATION = 0.5
_FEWEST_SAMPLES = 4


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


def agreement(evidence: Evidence) -> Iterator[Finding]:
    """Checks that a model which was not retrained gives the outputs that it gave. A user's threshold replaces this."""
    cell = evidence.cell
    if cell.pair is None or cell.pair.agreement is None:
        return
    measured = cell.pair.agreement
    stated = wording.agreement(measured)
    contrast = cell.match.contrast if cell.match else None
    if contrast is None or cell.pair.is_self or _has_threshold(evidence.settings):
        yield Finding("pass", stated)
    elif contrast.weights in ("trained", "unread"):
        yield Finding("pass", f"{stated} {_retrained(cell, contrast)}")
    elif finding := _judge_untrained(cell, measured, contrast):
        finding.message = f"{stated} {finding.message}"
        yield finding
    else:
        yield Finding("pass", stated)


def threshold(spec: Threshold, evidence: Evidence) -> Iterator[Finding]:
    cell, bound = evidence.cell, getattr(evidence.settings, spec.key)
    if bound is None:
        return
    yield from evidence.needing_a_baseline_model(spec.key)
    measured = cell.pair.agreement if cell.pair else None
    if measured is None:
        return
    value = getattr(measured, spec.figure)
    if measured.problem and measured.samples:
        yield Finding("regression", measured.problem)
    elif value is None:
        cause = measured.problem or f"No output has a {spec.title}."
        yield Finding("incomplete", f"{spec.key} is set, but cannot be checked. {cause}")
    else:
        is_maximum = spec.key.startswith("max_")
        failed = value > bound if is_maximum else value < bound
        message = (
            f"Over {wording.count(measured.samples or 1, 'sample')}, the outputs' {spec.title} against the baseline's "
            f"is {wording.beside(value, bound)}, {wording.side(failed, is_maximum)} {spec.key} = {bound:g}."
        )
        yield Finding.of(message, failed=failed)


def _has_threshold(settings: GateSettings) -> bool:
    return any(getattr(settings, spec.key) is not None for spec in THRESHOLDS)


def _retrained(cell: CellSummary, contrast: Contrast) -> str:
    what = "Retrained" if contrast.weights == "trained" else "Its weights cannot be read, so it counts as retrained"
    return f"{what}." if cell.series_of(TOP_1).pairs else f"{what}, accuracy not checked."


def _judge_untrained(cell: CellSummary, measured: Agreement, contrast: Contrast) -> Finding | None:
    """None for outputs that are as close as they should be."""
    if not measured.samples:
        if contrast.weights == "same" and cell.pair and all(each.is_of_inputs for each in cell.pair.differences):
            return None  # The very same model, only given something else.
        return Finding("inconclusive", "No weight was trained, so they should be the same.")
    if cell.accuracy and cell.varies is None and measured.max_abs_error and _is_far(measured, contrast):
        remedy = "A fixed seed in the model would settle it."
        return Finding("inconclusive", "Its outputs may be random, so a difference proves nothing.", remedy=remedy)
    if not measured.problem and not _is_far(measured, contrast):
        return None
    if not contrast.rounds_differently:
        return Finding("regression", f"No weight was trained, so they should agree to {LEAST_SNR_DB} dB.")

    has_samples = cell.facts is not None and cell.facts.real_inputs and measured.samples >= _FEWEST_SAMPLES
    if not has_samples or measured.correlation is None or measured.problem:
        remedy = f"A `dataset` of {_FEWEST_SAMPLES} or more real samples would settle it."
        return Finding("inconclusive", "On these inputs, a sound quantisation looks like a broken one.", remedy=remedy)
    is_broken = measured.correlation < _LEAST_CORRELATION
    side = "under" if is_broken else "at least"
    message = f"From sample to sample, they correlate by {measured.correlation:z.2f}, {side} {_LEAST_CORRELATION}."
    return Finding.of(message, failed=is_broken)


def _is_far(measured: Agreement, contrast: Contrast) -> bool:
    least_db = _LEAST_QUANTISED_SNR_DB if contrast.rounds_differently else LEAST_SNR_DB
    return measured.snr_db is not None and measured.snr_db < least_db
