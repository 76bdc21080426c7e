"""A model's outputs against those of its baseline model, on the same samples."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from dgcloud.gate import wording
from dgcloud.gate.checks.findings import Evidence, Finding
from dgcloud.logs.agreement import SCORES
from dgcloud.schema.contrast import AGREEMENT_FIGURES, Agreement, AgreementFigure, Contrast, OutputAgreement
from dgcloud.schema.metrics import ENCODER, PERPLEXITY, TOP_1
from dgcloud.schema.policy import GateSettings
from dgcloud.schema.summary import CellSummary
from dgcloud.schema.work import LABEL_TYPES, TEXT

# docs/outputs.md gives the measurements behind these.
LEAST_SNR_DB = 40
"""For weights that were not trained, and are equal to within fp16."""
_LEAST_QUANTISED_SNR_DB = 30
_LEAST_SCORES_SNR_DB = 20
"""In a sigmoid's tail, fp16 alone moves a score by a few percent."""
_LEAST_CORRELATION = 0.5
_LEAST_REARRANGED_CORRELATION = 0.99
_MOST_UNEXPLAINED_DIVERGENCE = 0.02
"""SmolLM2-135M diverges by 0.004 in Q8_0, and by 0.11 with one matrix zeroed."""
_FEWEST_SAMPLES = 4
_FEWEST_VALUES = 50
"""The correlation of fewer may be low by chance."""
_LEAST_HALF_SNR_DB = 20
_LEAST_EQUAL_LABELS = 0.99
_LEAST_ROUNDED_LABELS = 0.25
_OUTCOMES = ("pass", "inconclusive", "regression")


def agreement(evidence: Evidence) -> Iterator[Finding]:
    """Checks that a model which was not retrained gives the outputs that it gave. A user's threshold replaces this."""
    cell = evidence.cell
    if cell.work and cell.work.generates and TEXT in cell.outputs:
        yield from _judge_text(evidence)
        return
    if cell.pair is None or cell.pair.agreement is None:
        return
    measured = cell.pair.agreement
    stated = wording.agreement(measured)
    contrast = cell.match.contrast if cell.match else None
    if contrast is None or cell.pair.is_self or has_threshold(evidence.settings):
        yield Finding("pass", stated)
    elif contrast.weights in ("trained", "unread"):
        finding = _judge_retrained(cell, measured, contrast)
        yield replace(finding, message=f"{stated} {finding.message}")
    elif _is_the_same_call(cell, contrast):
        yield Finding("pass", stated)
    else:
        finding = _judge_untrained(cell, measured, contrast)
        finding.message = f"{stated} {finding.message}".strip()
        yield finding


def unseen_outputs(evidence: Evidence) -> Iterator[Finding]:
    """Holds a changed file that had no baseline model, unless golden outputs or a score vouch for it."""
    cell = evidence.cell
    if cell.facts is None or cell.has_baseline_model or not evidence.has_another_model_file:
        return
    runs = [run for baseline in evidence.baselines.compared for run in baseline.comparable]
    is_scored = any(cell.figure(score) is not None and cell.values_in(runs, score) for score in (TOP_1, PERPLEXITY))
    if not (is_scored or (cell.accuracy and cell.accuracy.reference == "golden")):
        message = "Its file has changed, but the earlier file was not found, so their outputs were not compared."
        remedy = "Name it with `dgcloud submit --gate --baseline FILE`, or clone with the whole git history."
        yield Finding("inconclusive", message, remedy=remedy)


def threshold(spec: AgreementFigure, evidence: Evidence) -> Iterator[Finding]:
    cell, bound = evidence.cell, getattr(evidence.settings, spec.key)
    if bound is None:
        return
    yield from evidence.needing_a_baseline_model(spec.key)
    measured = cell.pair.agreement if cell.pair else None
    if measured is None:
        return
    value = getattr(measured, spec.name)
    if measured.problem and measured.samples:
        yield Finding("regression", measured.problem)
    elif value is None:
        cause = measured.problem or f"No output has a {spec.title}."
        yield Finding("incomplete", f"{spec.key} is set, but cannot be checked. {cause}")
    else:
        is_maximum = spec.key.startswith("max_")
        failed = value > bound if is_maximum else value < bound
        opening = f"Over {wording.count(measured.samples or 1, 'sample')}, the" if spec.is_over_samples else "The"
        message = (
            f"{opening} outputs' {spec.title} against the baseline's "
            f"is {wording.beside(value, bound)}, {wording.side(failed, is_maximum)} {spec.key} = {bound:g}."
        )
        yield Finding.of(message, failed=failed)


def _judge_text(evidence: Evidence) -> Iterator[Finding]:
    """Without logits, only an equal text shows that a changed model is sound, whatever became of its weights."""
    cell, pair = evidence.cell, evidence.cell.pair
    contrast = cell.match.contrast if cell.match else None
    if pair and pair.agreement and pair.agreement.samples:
        yield Finding("pass", f"It writes the baseline's text, for {wording.count(pair.agreement.samples, 'token')}.")
    elif pair and contrast and _is_the_same_call(cell, contrast):
        yield Finding("pass", "The same model was given another prompt, or other lengths.")
    elif evidence.is_changed:
        weights = " No weight was trained." if contrast and contrast.weights not in ("trained", "unread") else ""
        message = "Its outputs were not compared: its engine gives no logits, and no baseline wrote the same text."
        yield Finding(
            "inconclusive", message + weights, remedy="Read some of its answers yourself before you accept it."
        )


def has_threshold(settings: GateSettings) -> bool:
    return any(getattr(settings, spec.key) is not None for spec in AGREEMENT_FIGURES)


def _judge_retrained(cell: CellSummary, measured: Agreement, contrast: Contrast) -> Finding:
    """Corrupt weights look trained too. A language model needs no labels to tell the two apart, only its tokeniser."""
    what = "Retrained" if contrast.weights == "trained" else "Its weights cannot be read, so it counts as retrained"
    if cell.series_of(TOP_1).pairs or cell.series_of(PERPLEXITY).pairs:
        return Finding("pass", f"{what}.")
    if (measured.kl_divergence or 0) > _MOST_UNEXPLAINED_DIVERGENCE and cell.figure(ENCODER) is None:
        message = f"{what}, and the next tokens' probabilities have moved. Without a tokeniser, its quality is unknown."
        return Finding(
            "inconclusive", message, remedy="Put its tokenizer.json beside it, so that its perplexity can be measured."
        )
    return Finding("pass", f"{what}, accuracy not checked.")


def _is_the_same_call(cell: CellSummary, contrast: Contrast) -> bool:
    """Whether the very same model was merely given other data, other sizes or other arguments."""
    assert cell.pair
    are_of_inputs = all(each.is_of_inputs or each.kind == "name" for each in cell.pair.differences)
    return contrast.weights == "same" and contrast.inputs != "prepared" and are_of_inputs


def _judge_untrained(cell: CellSummary, measured: Agreement, contrast: Contrast) -> Finding:
    """Returns the finding for the worst output."""
    if not measured.samples:
        return Finding("inconclusive", "No weight was trained, so the outputs should be the same.")
    by_name = measured.outputs or {"": measured}
    names = sorted(by_name, key=lambda name: by_name[name].correlation or 0)
    outputs = [_Output(cell, contrast, name, by_name[name], measured.samples) for name in names]
    if not all(output.is_chosen for output in outputs):  # The scores show more than the classes chosen from them.
        outputs = [output for output in outputs if not output.is_tipped_by_rounding]
    findings = [output.judge() for output in outputs]
    finding = max(findings, key=lambda each: (_OUTCOMES.index(each.outcome), bool(each.message)))
    if finding.outcome == "pass":
        doubt = _why_rounding_is_no_excuse(contrast)
        if doubt and (measured.kl_divergence or 0) > _MOST_UNEXPLAINED_DIVERGENCE:
            message = f"{doubt}, and the next tokens' probabilities have moved."
            return Finding("inconclusive", message, remedy="To allow that, set max_kl_divergence in its `gate`.")
        return finding
    if cell.accuracy and cell.varies is None and measured.max_abs_error:
        remedy = "Export the model with a fixed random seed."
        return Finding("inconclusive", "Its outputs may be random, so a difference proves nothing.", remedy=remedy)
    if contrast.inputs == "other":
        message = "No weight was trained, but the inputs changed too, and that may explain the difference."
        return Finding("inconclusive", message, remedy="Change the model and its inputs in separate pull requests.")
    return finding


def _why_rounding_is_no_excuse(contrast: Contrast) -> str | None:
    if contrast.weights == "rearranged":
        return "A layer's weights were reordered or zeroed"
    if contrast.weights == "same" or contrast.is_copied:
        return "The weights are unchanged"
    return None


@dataclass(frozen=True)
class _Output:
    """One output of a model that was not trained."""

    cell: CellSummary
    contrast: Contrast
    name: str
    figures: OutputAgreement
    samples: int

    def judge(self) -> Finding:
        if self._is_close:
            return Finding("pass", "")
        finding = self._judge_rounded() if self.contrast.rounds_differently else self._judge_precise()
        if finding.outcome == "regression" and (doubt := self._doubt):
            return Finding("inconclusive", f"{finding.message} But {doubt}.", remedy=self._remedy)
        return finding

    @property
    def is_tipped_by_rounding(self) -> bool:
        """Whether it holds labels, of which a coarser arithmetic has left a fair share as they were."""
        return self._holds_labels and self._is_rounded and (self.figures.top1 or 0) >= _LEAST_ROUNDED_LABELS

    @property
    def _is_close(self) -> bool:
        figures = self.figures
        least_db = _LEAST_QUANTISED_SNR_DB if self.contrast.rounds_differently else LEAST_SNR_DB
        if self.name.endswith(SCORES):
            least_db = _LEAST_SCORES_SNR_DB
        if figures.problem:
            return False
        if figures.snr_db is None or figures.snr_db >= least_db:
            return True
        return self._holds_labels and figures.top1 is not None and figures.top1 >= _LEAST_EQUAL_LABELS

    def _judge_precise(self) -> Finding:
        if self.name.endswith(SCORES):
            return Finding(
                "regression", f"No weight was trained, so '{self.name}' should agree to {_LEAST_SCORES_SNR_DB} dB."
            )
        return Finding("regression", f"No weight was trained, so the outputs should agree to {LEAST_SNR_DB} dB.")

    def _judge_rounded(self) -> Finding:
        correlation = self.figures.correlation
        if not self._has_samples or correlation is None or self.figures.problem:
            message = "These inputs cannot tell a good quantisation from a broken one."
            return Finding("inconclusive", message, remedy=self._remedy)
        is_broken = correlation < _LEAST_CORRELATION
        side = "under" if is_broken else "at least"
        what = f"'{self.name}' correlates" if self.name else "they correlate"
        message = f"From sample to sample, {what} by {correlation:z.2f}, {side} {_LEAST_CORRELATION}."
        if self.contrast.weights == "rearranged" and not is_broken and correlation < _LEAST_REARRANGED_CORRELATION:
            message += " But a layer's weights were also reordered or zeroed, which may be a fault."
            return Finding("inconclusive", message, remedy="Quantise it in a separate pull request.")
        return Finding.of(message, failed=is_broken)

    @property
    def _doubt(self) -> str | None:
        """Why a sound model's output might be this far off."""
        contrast, figures = self.contrast, self.figures
        if contrast.weights == "same" and contrast.inputs == "prepared" and not self._is_rounded:
            return None
        if self.is_chosen:
            return f"'{self.name}' comes from a selection, such as of the best boxes, which rounding alone can change"
        if figures.max_abs_error and figures.max_abs_error < self._smallest_telling_error:
            return f"'{self.name}' is too near zero to tell"
        if contrast.rounds_differently:
            return f"'{self.name}' has too few values to tell" if self._values < _FEWEST_VALUES else None
        if contrast.in_half_precision and figures.snr_db is not None and figures.snr_db >= _LEAST_HALF_SNR_DB:
            return "fp16 alone can cause such a difference"
        return None

    @property
    def _is_rounded(self) -> bool:
        return self.contrast.rounds_differently or self.contrast.in_half_precision

    @property
    def _smallest_telling_error(self) -> float:
        """A few steps of a probability, at the coarser side's precision."""
        if self.contrast.rounds_differently:
            return 0.02
        return 1e-3 if self.contrast.in_half_precision else 1e-6

    @property
    def _has_samples(self) -> bool:
        return self.cell.facts is not None and self.cell.facts.real_inputs and self.samples >= _FEWEST_SAMPLES

    @property
    def _remedy(self) -> str:
        if self._has_samples:
            return "Give it more varied samples, or set your own threshold, such as min_snr_db in [gate]."
        if self.cell.work and self.cell.work.generates:
            return "Put its tokenizer.json beside it, or give it a real `prompt`."
        return f"Give it a `dataset` of {_FEWEST_SAMPLES} or more real samples."

    @property
    def _baseline(self) -> CellSummary:
        assert self.cell.pair
        return self.cell.pair.baseline

    @property
    def _values(self) -> float:
        """How many were compared."""
        output = self._baseline.outputs.get(self.name)
        return math.inf if output is None or output.shape is None else self.samples * math.prod(output.shape)

    @property
    def _holds_labels(self) -> bool:
        output = self._baseline.outputs.get(self.name)
        return output is not None and output.dtype in LABEL_TYPES

    @property
    def is_chosen(self) -> bool:
        declared = self._baseline.facts.outputs.get(self.name.removesuffix(SCORES)) if self._baseline.facts else None
        return self._holds_labels or (declared is not None and declared.chosen)
