"""How close a candidate's outputs are to its baseline's, from the sums that the harness recorded."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

from dgcloud.schema.contrast import Agreement, OutputAgreement
from dgcloud.schema.records import OutputError, OutputSums, Pairs
from dgcloud.schema.work import TEXT

LARGEST_SNR_DB = 300.0
SCORES = " (scores)"
"""Ends the name of an output's values from 0 to 1, where they are judged apart."""
_LEAST_SHARE_OF_SCORES = 0.1
_LEAST_OUTWEIGHING_RMS = 10


def agreement_of(jobs: Sequence[Pairs]) -> Agreement | None:
    """The worst output of the worst job, figure by figure. None without a baseline, or if the candidate never ran."""
    if not any(job.blocks or job.output_difference for job in jobs):
        return None
    if any(block.order == "apart" for job in jobs for block in job.blocks):
        return None  # A feature's outputs are compared in its models' own cells.
    outputs = [output for job in jobs for output in job.output_difference]
    samples = min(1 if job.compared_steps is None else job.compared_steps for job in jobs)
    divergence = max((job.kl_divergence for job in jobs if job.kl_divergence is not None), default=None)
    if not outputs:
        cause = "no output can be read" if samples else "the baseline cannot take the candidate's inputs"
        if any(TEXT in (job.baseline_outputs or ()) for job in jobs):
            cause = "the baseline gives no logits, and the texts are not the same"
        return Agreement(samples=0, kl_divergence=divergence, problem=f"Outputs were not compared: {cause}.")
    outputs += filter(None, map(_scores_in, list(outputs)))
    by_name: dict[str, list[OutputError]] = defaultdict(list)
    for output in outputs:
        by_name[output.name].append(output)
    each = {name: _worst_of(errors) for name, errors in by_name.items()}
    return Agreement(**_worst_of(outputs).model_dump(), samples=samples, kl_divergence=divergence, outputs=each)


def _scores_in(output: OutputError) -> OutputError | None:
    """Makes an output of its own of the scores that a detector joins to its boxes, whose pixels would outweigh them."""
    fractions = output.sums.fractions if output.sums else None
    if output.sums is None or fractions is None or fractions.share < _LEAST_SHARE_OF_SCORES:
        return None
    if (output.sums.baseline_squares or math.inf) / fractions.all_values < _LEAST_OUTWEIGHING_RMS**2:
        return None
    # Most scores are near 0, so their cosine serves as their correlation.
    sums = OutputSums(
        baseline_squares=fractions.baseline_squares,
        candidate_squares=fractions.candidate_squares,
        products=fractions.products,
        error_squares=fractions.error_squares,
        rows=0,
        matching_rows=0,
        centred_baseline_squares=fractions.baseline_squares,
        centred_candidate_squares=fractions.candidate_squares,
        centred_products=fractions.products,
    )
    return OutputError(name=output.name + SCORES, passed=True, max_abs_error=fractions.max_abs_error, sums=sums)


def _worst_of(outputs: Sequence[OutputError]) -> OutputAgreement:
    sums = [output.sums for output in outputs if output.sums]
    errors = [output.max_abs_error for output in outputs if output.max_abs_error is not None]
    agreement = OutputAgreement(
        snr_db=_lowest(map(_snr_db, sums)),
        cosine=_lowest(map(_cosine, sums)),
        top1=_lowest(each.matching_rows / each.rows for each in sums if each.rows),
        correlation=_lowest(value for value in map(_correlation, sums) if value is not None),
        max_abs_error=max(errors, default=None),
    )
    if broken := next((output for output in outputs if not output.passed), None):
        cause = (broken.problem or "no reason was given").rstrip(".")
        agreement.problem = f"Output '{broken.name}' cannot be compared with the baseline's: {cause}."
    return agreement


def _snr_db(sums: OutputSums) -> float:
    if sums.error_squares == 0:
        return LARGEST_SNR_DB
    if not sums.error_squares or not sums.baseline_squares:  # A sum that overflowed is null.
        return -LARGEST_SNR_DB
    snr_db = 10 * (math.log10(sums.baseline_squares) - math.log10(sums.error_squares))
    return max(-LARGEST_SNR_DB, min(LARGEST_SNR_DB, snr_db))


def _cosine(sums: OutputSums) -> float:
    if sums.error_squares == 0:
        return 1.0
    if not (sums.products and sums.baseline_squares and sums.candidate_squares):
        return 0.0
    cosine = sums.products / math.sqrt(sums.baseline_squares) / math.sqrt(sums.candidate_squares)
    return max(-1.0, min(1.0, cosine))


def _correlation(sums: OutputSums) -> float | None:
    """Computes the correlation from the centred sums. None for an output that the baseline's samples do not move."""
    if not sums.centred_baseline_squares or sums.centred_baseline_squares < 0:
        return None
    if not sums.centred_products or not sums.centred_candidate_squares or sums.centred_candidate_squares < 0:
        return 0.0
    spreads = math.sqrt(sums.centred_baseline_squares) * math.sqrt(sums.centred_candidate_squares)
    return max(-1.0, min(1.0, sums.centred_products / spreads))


def _lowest(figures: Iterable[float]) -> float | None:
    return min(figures, default=None)
