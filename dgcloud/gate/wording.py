"""How figures are written, in verdicts and reports alike."""

import math
from collections.abc import Sequence

from dgcloud.gate.rule import Reason, Schedule
from dgcloud.logs.agreement import LARGEST_SNR_DB
from dgcloud.schema.cells import device_title
from dgcloud.schema.contrast import AGREEMENT_FIGURES, Agreement
from dgcloud.schema.records import Accuracy
from dgcloud.schema.results import LeftOut, Problem
from dgcloud.schema.summary import RunSummary
from dgcloud.schema.verdict import Change
from dgcloud.schema.work import Difference
from dgcloud.schema.workloads import Undecided

WHOLE_RUN = "the whole run"
_MOST_DIGITS = 9
_MOST_CASES_NAMED = 20
_REASONS: dict[Reason, str] = {
    "within": "under the {limit:g}% limit",
    "slower": "beyond the {tolerance:g}% tolerance",
    "past_limit": "beyond the {tolerance:g}% tolerance and measured past the {limit:g}% limit",
    "no_drift": "no drift that stands out from the noise",
    "suspected": "a suspected slow-down",
    "noisy": "too noisy to rule out the {limit:g}% limit firmly",
    "few_blocks": "which rests on too few blocks",
}
_UNDECIDED: dict[Undecided, str] = {
    "near_zero": "the outputs are near zero. Give the model real inputs",
    "noisy": (
        "rounding alone changes the outputs greatly. "
        "Give the model real inputs; for a detector, leave out its final selection of boxes"
    ),
    "shape_only": "only the shape of the integer outputs is checked. Give the model real inputs and golden outputs",
}


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def some(names: Sequence[str], most: int = 3) -> str:
    shown = ", ".join(names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"


def where(cells: Sequence[tuple[str, str | None]]) -> str:
    """Names cells, each a case and a device. The two are listed apart if every case is on every device."""
    cases = list(dict.fromkeys(case for case, _ in cells))
    devices = list(dict.fromkeys(device for _, device in cells if device))
    # An imported cell may have several runs.
    labels = [f"{case} on {device}" if device else case for case, device in dict.fromkeys(cells)]
    if len(cases) * max(1, len(devices)) != len(labels):
        return some(labels)
    return some(cases) + (f" on {some(devices)}" if devices else "")


def left_out(unchanged: LeftOut) -> str:
    return f"Left out as unchanged since {unchanged.revision}: {some(unchanged.cases, _MOST_CASES_NAMED)}."


def nothing_changed(unchanged: LeftOut) -> str:
    return f"Nothing has changed since {unchanged.revision}, so nothing was measured."


def incomplete_run(problem: Problem | None, run: RunSummary) -> str:
    what = "The run is incomplete" if run.measured else "Nothing was measured"
    if problem is None or not problem.message:
        return f"{what}."
    device = device_title(problem.device, run.device_names.get(problem.device))
    return f"{what} on {device}: {problem.message}" if device else f"{what}: {problem.message}"


def figure(value: float | None, digits: int = 3) -> str:
    """To that many significant digits, without an exponent."""
    if value is None or not math.isfinite(value):
        return ""
    if value == 0:
        return "0"
    decimals = digits - 1 - math.floor(math.log10(abs(value)))
    return f"{value:,.{min(_MOST_DIGITS, max(0, decimals))}f}"


def amount(number: str, unit: str) -> str:
    return f"{number}%" if unit == "%" else f"{number} {unit}"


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


def listed(differences: Sequence[Difference]) -> str:
    return "; ".join(difference.text for difference in differences)


def other_differences(differences: Sequence[Difference]) -> str | None:
    """Names all but the model file."""
    others = [difference for difference in differences if difference.kind != "file"]
    return f"The two sides also differ in: {listed(others)}" if others else None


def reason(why: Reason, schedule: Schedule) -> str:
    return _REASONS[why].format(tolerance=schedule.tolerance_percent, limit=schedule.limit_percent)


def undecided(checked: Accuracy | None) -> str | None:
    """Says why a check that passed would have passed wrong outputs too."""
    if checked is None or checked.undecided is None:
        return None
    return f"Accuracy is undecided, because {_UNDECIDED[checked.undecided]}"


def agreement(measured: Agreement) -> str:
    """Such as `Outputs against the baseline's, over 8 samples: SNR 31.2 dB, cosine 0.9996, ...`."""
    values = {each: getattr(measured, each.name) for each in AGREEMENT_FIGURES}
    phrases = {
        each: each.phrase.format(format(value, each.form)) for each, value in values.items() if value is not None
    }
    over_samples = [phrase for each, phrase in phrases.items() if each.is_over_samples]
    others = [phrase for each, phrase in phrases.items() if not each.is_over_samples]
    return " ".join([_agreement_over_samples(measured, over_samples), *others])


def _agreement_over_samples(measured: Agreement, stated: Sequence[str]) -> str:
    over = f"over {count(measured.samples or 1, 'sample')}"
    if measured.problem:
        return f"{measured.problem} The others, {over}: {', '.join(stated)}." if stated else measured.problem
    if not measured.max_abs_error and measured.snr_db in (None, LARGEST_SNR_DB):
        return f"Outputs equal the baseline's, {over}."
    return f"Outputs against the baseline's, {over}: {', '.join(stated)}."
