"""How far an output may be from its reference. docs/configuration.md has the table."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from dgcloud.schema.plan import DType, Tolerance
from dgcloud.schema.tensors import Array
from dgcloud.suite.config.tables import Tolerances
from dgcloud.suite.data.values import is_float

Precision = Literal["float32", "float16", "quantised"]

_EXACT = Tolerance(atol=0, rtol=0)
_ANY = Tolerance(atol=1e30, rtol=0)


@dataclass(frozen=True)
class _Allowance:
    share: float
    """Of the output's largest magnitude: a sum's rounding error follows its terms, not its result."""
    floor: float
    rtol: float

    def at(self, scale: float) -> Tolerance:
        return Tolerance(atol=float(f"{max(self.share * scale, self.floor):.3g}"), rtol=self.rtol)


# float32 kernels differ by about 1e-6 of the scale, in their order of summing. float16 keeps 3 digits a layer. In a
# quantised model one value rounded the other way grows by a step at every later layer.
_FLOATS: dict[Precision, _Allowance] = {
    "float32": _Allowance(share=1e-4, floor=1e-5, rtol=1e-3),
    "float16": _Allowance(share=3e-2, floor=1e-3, rtol=3e-2),
    "quantised": _Allowance(share=1e-1, floor=1e-3, rtol=1e-1),
}
_GOLDEN_STEPS, _HOST_STEPS = 2, 8


def chosen(*tables: Tolerances) -> dict[str, float]:
    """The tolerances that the user wrote; a later table wins."""
    keys = set(Tolerances.model_fields)
    return {key: value for table in tables for key, value in table.model_dump(include=keys, exclude_none=True).items()}


def tolerances(
    written: dict[str, float], dtype: DType, arrays: Iterable[Array], precision: Precision, *, golden: bool
) -> tuple[Tolerance, Tolerance]:
    """The ordinary one, and the one for `allow_fp16`. What the user wrote holds for both, unless they say otherwise."""
    if "atol" in written or "rtol" in written:
        plain = half = Tolerance(atol=written.get("atol", 0), rtol=written.get("rtol", 0))
    else:
        plain, half = _defaults(dtype, arrays, precision, golden)
    if "fp16_atol" in written or "fp16_rtol" in written:
        half = Tolerance(atol=written.get("fp16_atol", 0), rtol=written.get("fp16_rtol", 0))
    return plain, half


def _defaults(dtype: DType, arrays: Iterable[Array], precision: Precision, golden: bool) -> tuple[Tolerance, Tolerance]:
    if is_float(dtype):
        scale = max((float(np.abs(array[np.isfinite(array)]).max(initial=0)) for array in arrays), default=0)
        if precision == "float32" and dtype.endswith("16"):
            precision = "float16"
        return _FLOATS[precision].at(scale), _FLOATS["float16" if precision == "float32" else precision].at(scale)
    if precision == "quantised" and dtype.endswith(("int8", "int16")):
        steps = (_GOLDEN_STEPS if golden else _HOST_STEPS) * (256 if dtype.endswith("16") else 1)
        return Tolerance(atol=steps, rtol=0), Tolerance(atol=steps, rtol=0)
    if golden:
        return _EXACT, _EXACT
    # An index or a flag flips on a near tie, and random inputs give many. At low precision that proves nothing.
    return _EXACT if precision == "float32" else _ANY, _ANY
