"""How far an output may be from its reference. docs/configuration.md has the table."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from dgcloud.schema.stored_tensors import DType
from dgcloud.schema.tensors import Array
from dgcloud.schema.workloads import Tolerance
from dgcloud.suite.config.data_tables import Tolerances
from dgcloud.suite.data.values import is_float
from dgcloud.suite.models.formats.port import Precision

_EXACT = Tolerance(atol=0, rtol=0)
_ANY = Tolerance(atol=1e30, rtol=0, undecided="shape_only")


@dataclass(frozen=True)
class _Allowance:
    share: float
    """Of the output's largest magnitude: a sum's rounding error follows its terms, not its result."""
    floor: float
    rtol: float

    def at(self, scale: float) -> Tolerance:
        return Tolerance(atol=_rounded(max(self.share * scale, self.floor)), rtol=self.rtol)


@dataclass(frozen=True)
class _Signal:
    """The size of an output's finite expected values."""

    peak: float
    rms: float
    count: int

    @classmethod
    def of(cls, arrays: Iterable[Array], zero_point: int) -> Self:
        peak, squares, count = 0.0, 0.0, 0
        for array in arrays:
            magnitudes = np.abs(array[np.isfinite(array)].astype(np.float64) - zero_point)
            peak = max(peak, float(magnitudes.max(initial=0)))
            with np.errstate(over="ignore"):
                squares += float(np.square(magnitudes).sum())
            count += magnitudes.size
        return cls(peak, math.sqrt(squares / max(count, 1)), count)


# float32 kernels differ by about 1e-6 of the scale, in their order of summing. float16 keeps 3 digits a layer. In a
# quantised model one value rounded the other way grows by a step at every later layer.
_FLOATS: dict[Precision, _Allowance] = {
    "float32": _Allowance(share=1e-4, floor=1e-5, rtol=1e-3),
    "float16": _Allowance(share=3e-2, floor=1e-3, rtol=3e-2),
    "quantised": _Allowance(share=1e-1, floor=1e-3, rtol=1e-1),
}
_GOLDEN_STEPS, _HOST_STEPS = 2, 8
# These three were chosen on the tuning set of benchmarks/accuracy_defaults.py.
_NOISE_MARGIN = 1.4
_LEAST_RMS_SHARE = 0.04
_UNDECIDED_SHARE = 0.5


def chosen(*tables: Tolerances) -> dict[str, float]:
    """The tolerances that the user wrote; a later table wins."""
    keys = set(Tolerances.model_fields)
    return {key: value for table in tables for key, value in table.model_dump(include=keys, exclude_none=True).items()}


def tolerances(
    written: dict[str, float],
    dtype: DType,
    arrays: Iterable[Array],
    precision: Precision,
    *,
    golden: bool,
    noise_rms: float | None = None,
    zero_point: int = 0,
) -> tuple[Tolerance, Tolerance]:
    """The ordinary one, and the one for `allow_fp16`. What the user wrote holds for both, unless they say otherwise."""
    if "atol" in written or "rtol" in written:
        plain = half = Tolerance(atol=written.get("atol", 0), rtol=written.get("rtol", 0))
    elif is_float(dtype) or (precision == "quantised" and dtype.endswith(("int8", "int16"))):
        plain, half = _for_amounts(dtype, _Signal.of(arrays, zero_point), precision, golden, noise_rms)
    else:
        plain, half = _for_indexes(precision, golden)
    if has_fp16(written):
        half = Tolerance(atol=written.get("fp16_atol", 0), rtol=written.get("fp16_rtol", 0))
    return plain, half


def has_fp16(written: dict[str, float]) -> bool:
    return "fp16_atol" in written or "fp16_rtol" in written


def _for_indexes(precision: Precision, golden: bool) -> tuple[Tolerance, Tolerance]:
    if golden:
        return _EXACT, _EXACT
    # An index or a flag flips on a near tie, and random inputs give many. At low precision that proves nothing.
    return _EXACT if precision == "float32" else _ANY, _ANY


def _for_amounts(
    dtype: DType, signal: _Signal, precision: Precision, golden: bool, noise_rms: float | None
) -> tuple[Tolerance, Tolerance]:
    if precision == "quantised":
        tolerance = _marked(_quantised(dtype, signal, golden, noise_rms), signal)
        return tolerance, tolerance
    half = _marked(_FLOATS["float16"].at(signal.peak), signal)
    if precision == "float16" or dtype.endswith("16"):
        return half, half
    return _marked(_FLOATS["float32"].at(signal.peak), signal), half


def _quantised(dtype: DType, signal: _Signal, golden: bool, noise_rms: float | None) -> Tolerance:
    if is_float(dtype):
        fixed = _FLOATS["quantised"].at(signal.peak)
        least_atol = _FLOATS["quantised"].floor
    else:
        step = 256 if dtype.endswith("16") else 1
        fixed = Tolerance(atol=(_GOLDEN_STEPS if golden else _HOST_STEPS) * step, rtol=0)
        least_atol = _GOLDEN_STEPS * step
    if not noise_rms:  # An output that no nudge moved may yet move on a phone, by an amount that is unknown.
        return fixed
    # The RMS of a few values varies more from one run to the next than that of many.
    max_rms_error = _NOISE_MARGIN * (1 + 1 / math.sqrt(max(signal.count, 1))) * noise_rms
    if golden:
        # Golden values may come from the float original, whose distance is no part of the noise.
        return Tolerance(atol=fixed.atol, rtol=fixed.rtol, max_rms_error=_rounded(max_rms_error))
    max_rms_error = max(max_rms_error, _LEAST_RMS_SHARE * signal.rms)
    return Tolerance(atol=least_atol, rtol=0, max_rms_error=_rounded(max_rms_error))


def _marked(tolerance: Tolerance, signal: _Signal) -> Tolerance:
    """Says so where the tolerance is too wide, beside the values themselves, for a pass to prove much."""
    if tolerance.atol >= _UNDECIDED_SHARE * signal.peak:
        return tolerance.model_copy(update={"undecided": "near_zero"})
    if tolerance.max_rms_error and tolerance.max_rms_error >= _UNDECIDED_SHARE * signal.rms:
        return tolerance.model_copy(update={"undecided": "noisy"})
    return tolerance


def _rounded(limit: float) -> float:
    return float(f"{limit:.3g}")
