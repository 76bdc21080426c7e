"""The candidate's outputs against the baseline's, over any number of steps."""

from collections.abc import Mapping, Sequence

import numpy as np

from dgcloud.host.engines.port import Output
from dgcloud.host.measure.centred_sums import CentredSums, values_to_follow
from dgcloud.host.measure.comparison import Comparison, finite, is_text, readable
from dgcloud.schema.naming import matched_names
from dgcloud.schema.records import FractionSums, OutputError, OutputSums
from dgcloud.schema.tensors import Array, plan_dtype
from dgcloud.schema.work import LABEL_TYPES
from dgcloud.schema.workloads import Quantisation


class Agreements:
    """Compares each of the baseline's outputs with the one of the candidate's that stands for it."""

    def __init__(self, steps: int) -> None:
        self._steps = steps
        self._by_name: dict[str, Agreement] = {}

    def add(self, candidate: Mapping[str, Array], baseline: Mapping[str, Array]) -> None:
        matched = matched_names(list(baseline), list(candidate))
        for name, wanted in baseline.items():
            if name not in self._by_name:
                self._by_name[name] = Agreement(name, values_to_follow(len(baseline), self._steps))
            self._by_name[name].add(candidate[matched[name]] if name in matched else None, wanted)

    def results(self) -> list[OutputError]:
        return [agreement.result() for agreement in self._by_name.values()]


class Agreement:
    def __init__(self, name: str, max_centred_values: int) -> None:
        self._comparison = Comparison(name, allows_lost_infinity=True)
        self._max_centred_values = max_centred_values
        self._centred: CentredSums | None = None
        self._baseline_squares = self._candidate_squares = self._products = self._error_squares = 0.0
        self._rows = self._matching_rows = 0
        self._has_numbers = False
        self._fractions = _Fractions()

    def add(self, candidate: Array | None, baseline: Array) -> None:
        self._comparison.compare(candidate, baseline, tolerance=None)
        if candidate is None or is_text(baseline) or not self._comparison.sound:
            return
        if _is_float(candidate) != _is_float(baseline):  # Quantised values mean nothing without their scale.
            self._comparison.spoil(f"is {plan_dtype(candidate.dtype)}, expected {plan_dtype(baseline.dtype)}")
            return
        with np.errstate(all="ignore"):
            self._add_sums(candidate.astype(np.float64).ravel(), baseline.astype(np.float64).ravel())
            if self._max_centred_values:
                self._centred = self._centred or CentredSums(baseline.shape, self._max_centred_values)
                self._centred.add(candidate, baseline)
        self._add_rows(np.squeeze(candidate), np.squeeze(baseline))

    def result(self) -> OutputError:
        error = self._comparison.result()
        if self._has_numbers and self._comparison.sound:
            error.sums = OutputSums(
                baseline_squares=finite(self._baseline_squares),
                candidate_squares=finite(self._candidate_squares),
                products=finite(self._products),
                error_squares=finite(self._error_squares),
                rows=self._rows,
                matching_rows=self._matching_rows,
                fractions=self._fractions.result(),
            )
            if self._centred:
                self._centred.report(error.sums)
        return error

    def _add_sums(self, candidate: Array, baseline: Array) -> None:
        kept = np.isfinite(baseline)  # The baseline's infinities, as in masked logits, are no error.
        self._has_numbers |= bool(kept.any()) or np.array_equal(candidate, baseline)
        candidate, baseline = candidate[kept], baseline[kept]
        self._baseline_squares += float(np.sum(baseline * baseline))
        self._candidate_squares += float(np.sum(candidate * candidate))
        self._products += float(np.sum(candidate * baseline))
        self._error_squares += float(np.sum(np.square(candidate - baseline)))
        self._fractions.add(candidate, baseline)

    def _add_rows(self, candidate: Array, baseline: Array) -> None:
        if plan_dtype(baseline.dtype) in LABEL_TYPES:
            matches = candidate == baseline
        elif baseline.size > 1:
            matches = candidate.astype(np.float64).argmax(axis=-1) == baseline.astype(np.float64).argmax(axis=-1)
        else:
            return
        self._rows += int(np.size(matches))
        self._matching_rows += int(np.count_nonzero(matches))


class _Fractions:
    def __init__(self) -> None:
        self._values = self._surplus = 0
        self._baseline_squares = self._candidate_squares = self._products = self._error_squares = 0.0
        self._max_abs_error = 0.0

    def add(self, candidate: Array, baseline: Array) -> None:
        kept = (baseline > 0) & (baseline <= 1)
        self._values += baseline.size
        self._surplus += int(np.count_nonzero(kept)) - int(np.count_nonzero((baseline < 0) & (baseline >= -1)))
        candidate, baseline = candidate[kept], baseline[kept]
        errors = np.abs(candidate - baseline)
        self._baseline_squares += float(np.sum(baseline * baseline))
        self._candidate_squares += float(np.sum(candidate * candidate))
        self._products += float(np.sum(candidate * baseline))
        self._error_squares += float(np.sum(errors * errors))
        self._max_abs_error = max(self._max_abs_error, float(errors.max(initial=0)))

    def result(self) -> FractionSums | None:
        if self._surplus <= 0:
            return None
        return FractionSums(
            share=self._surplus / self._values,
            all_values=self._values,
            baseline_squares=self._baseline_squares,
            candidate_squares=finite(self._candidate_squares),
            products=finite(self._products),
            error_squares=finite(self._error_squares),
            max_abs_error=finite(self._max_abs_error),
        )


def real_values(outputs: Sequence[Output], scales: Mapping[str, Quantisation]) -> dict[str, Array]:
    """The outputs that can be read, by name, with each quantised one as what it stands for."""
    arrays = readable(outputs)
    for name in arrays.keys() & scales.keys():
        arrays[name] = (arrays[name].astype(np.float64) - scales[name].zero_point) * scales[name].scale
    return arrays


def _is_float(array: Array) -> bool:
    return "float" in str(plan_dtype(array.dtype))
