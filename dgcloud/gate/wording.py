"""How figures are written, in verdicts and reports alike."""

import math
from collections.abc import Sequence

from dgcloud.logs.agreement import LARGEST_SNR_DB
from dgcloud.schema.results import Agreement, LeftOut
from dgcloud.schema.verdict import Change

_MOST_DIGITS = 9
_MOST_CASES_NAMED = 20


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def some(names: Sequence[str], most: int = 3) -> str:
    shown = ", ".join(names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"


def left_out(unchanged: LeftOut) -> str:
    return f"Left out as unchanged since {unchanged.revision}: {some(unchanged.cases, _MOST_CASES_NAMED)}."


def nothing_changed(unchanged: LeftOut) -> str:
    return f"Nothing has changed since {unchanged.revision}, so nothing was measured."


def figure(value: float | None, digits: int = 3) -> str:
    """To that many significant digits, without an exponent."""
    if value is None or not math.isfinite(value):
        return ""
    if value == 0:
        return "0"
    decimals = digits - 1 - math.floor(math.log10(abs(value)))
    return f"{value:,.{min(_MOST_DIGITS, max(0, decimals))}f}"


def beside(value: float, bound: float) -> str:
    """With enough digits that a figure past its bound never reads as equal to it."""
    digits = 3
    while digits < _MOST_DIGITS and value != bound and figure(value, digits) == figure(bound, digits):
        digits += 1
    return figure(value, digits)


def side(failed: bool, is_maximum: bool) -> str:
    if not failed:
        return "within"
    return "over" if is_maximum else "under"


def interval(change: Change) -> str:
    """Such as `+15.2% (95% interval +13.9% to +16.5%)`."""
    if change.low_percent is None or change.high_percent is None:
        return f"{change.percent:+z.1f}%"
    return f"{change.percent:+z.1f}% (95% interval {change.low_percent:+z.1f}% to {change.high_percent:+z.1f}%)"


def agreement(measured: Agreement) -> str:
    """Such as `Outputs against the baseline's, over 8 samples: SNR 31.2 dB, cosine 0.9996, ...`."""
    figures = {
        "SNR {} dB": None if measured.snr_db is None else f"{measured.snr_db:z.1f}",
        "cosine {}": None if measured.cosine is None else f"{measured.cosine:z.4f}",
        "top-1 agreement {}": None if measured.top1 is None else f"{measured.top1:.1%}",
        "largest error {}": None if measured.max_abs_error is None else f"{measured.max_abs_error:.3g}",
    }
    stated = [text.format(value) for text, value in figures.items() if value]
    over = f"over {count(measured.samples or 1, 'sample')}"
    if measured.problem:
        return f"{measured.problem} The others, {over}: {', '.join(stated)}." if stated else measured.problem
    if not measured.max_abs_error and measured.snr_db in (None, LARGEST_SNR_DB):
        return f"Outputs equal the baseline's, {over}."
    return f"Outputs against the baseline's, {over}: {', '.join(stated)}."
