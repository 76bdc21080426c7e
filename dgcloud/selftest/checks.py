"""Holds the self-test's results to what is known of its models."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal

from dgcloud.gate.wording import figure
from dgcloud.report.wording import FLAGS, backend
from dgcloud.schema.base import Document
from dgcloud.schema.metrics import BYTES_PER_MB, ENERGY, MEDIAN
from dgcloud.schema.results import Conditions, Result, Results
from dgcloud.selftest.suite import ENERGY_FEATURE, LOADERS_MODEL, PEAKS_MIB, WORK_MODEL, WORK_RATIO

LEAST_RATIO = 3
"""Under the true one, because each inference also has a fixed cost."""
SHORTEST_TELLING_MS = 5
"""On an accelerator, the fixed cost may be all of a shorter inference."""
PEAK_TOLERANCE = 0.15
LOADERS_TOLERANCE_PERCENT = 2
_CPUSETS_WITH_ALL_CORES = {"/", "/top-app"}
_HARMLESS_SWAP_MB = 5

Status = Literal["ok", "note", "problem"]
_Answer = tuple[Status, str]


class DeviceCheck(Document):
    device: str | None
    check: str
    """Such as `logs`, `timing`, `memory` or `loaders`, or the name of a scenario."""
    status: Status
    detail: str


def check_devices(results: Results) -> list[DeviceCheck]:
    by_device: dict[str | None, list[Result]] = defaultdict(list)
    for result in results.results:
        by_device[result.device].append(result)
    checks = []
    for device, cells in by_device.items():
        plain = [cell for cell in cells if cell.model not in (LOADERS_MODEL, ENERGY_FEATURE)]
        on_cpu = [cell for cell in plain if cell.scenario == "cpu_1thread"]
        problems = [problem.message for problem in results.problems if problem.device in (None, device)]
        answers = {
            "logs": _logs(cells, problems),
            "timing": _timing(next(cell for cell in on_cpu if cell.model == WORK_MODEL)),
            "memory": _memory([cell for cell in on_cpu if cell.model in PEAKS_MIB]),
            "accuracy": _accuracy(on_cpu),
            **_surroundings([cell for cell in on_cpu if cell.status == "ok"]),
            **{str(cell.scenario): _backend(cell) for cell in plain if cell not in on_cpu},
        }
        for cell in cells:
            if cell.model == LOADERS_MODEL and cell.conditions.farm != "host":
                answers["loaders"] = _loaders(cell)
            if cell.model == ENERGY_FEATURE and cell.conditions.farm != "host":
                answers["energy"] = _energy(cell)
        for name, (status, detail) in answers.items():
            checks.append(DeviceCheck(device=device, check=name, status=status, detail=detail))
    return checks


def _logs(cells: Sequence[Result], problems: Sequence[str]) -> _Answer:
    reasons = [*problems, *(cell.error or "A record is missing." for cell in cells if cell.status == "missing")]
    if reasons:
        return "problem", reasons[0]
    return "ok", f"All {len(cells)} records came back whole."


def _timing(cell: Result) -> _Answer:
    if cell.status != "ok":
        return _unmeasured(cell)
    if "unfinished" in cell.flags:
        return "problem", f"{FLAGS['unfinished'].capitalize()}."
    change = cell.changes.get(MEDIAN.name)
    if change is None or change.baseline_ms is None or change.candidate_ms is None:
        return "problem", "The two models were not timed in turn."
    ratio = change.candidate_ms / change.baseline_ms
    detail = (
        f"{WORK_RATIO} times the work took {ratio:.1f} times as long: "
        f"{figure(change.baseline_ms)} and {figure(change.candidate_ms)} ms."
    )
    if ratio >= LEAST_RATIO:
        return "ok", detail
    on_cpu = cell.backend is None or cell.backend.requested in ("cpu", "xnnpack")
    if not on_cpu and change.candidate_ms < SHORTEST_TELLING_MS:
        return "note", f"{detail} That is too quick to tell, but the outputs were ready when the clock stopped."
    return "problem", f"{detail} It should be at least {LEAST_RATIO}."


def _memory(cells: Sequence[Result]) -> _Answer:
    readings, holds = [], True
    for cell in cells:
        if cell.status != "ok":
            return _unmeasured(cell)
        if cell.memory is None or cell.memory.peak_bytes is None:
            return "problem", "The device did not tell its memory."
        known_mib, peak_mib = PEAKS_MIB[cell.model], cell.memory.peak_bytes / (1 << 20)
        readings.append(f"{known_mib} MiB read as {peak_mib:.0f}")
        holds = holds and abs(peak_mib / known_mib - 1) <= PEAK_TOLERANCE
    detail = f"{', and '.join(readings)}."
    if any("peak_not_reset" in cell.flags for cell in cells):
        return "problem", f"{detail} But {FLAGS['peak_not_reset']}."
    return "ok" if holds else "problem", detail


def _accuracy(cells: Sequence[Result]) -> _Answer:
    for cell in cells:
        if cell.status != "ok":
            return _unmeasured(cell)
        if cell.accuracy is None or cell.accuracy.reference != "golden":
            return "problem", "The outputs were not checked."
        if not cell.accuracy.passed:
            return "problem", f"Wrong output: {cell.accuracy.problem}"
    return "ok", "The outputs are the known ones."


def _surroundings(cells: Sequence[Result]) -> dict[str, _Answer]:
    """This computer has none of them to check."""
    conditions = [cell.conditions for cell in cells if cell.conditions.farm != "host"]
    if not conditions:
        return {}
    return {
        "foreground": _foreground(conditions),
        "clocks": _clocks(cells),
        "cores": _cores(conditions),
        "swap": _swap(conditions),
    }


def _foreground(conditions: Sequence[Conditions]) -> _Answer:
    if any(each.foreground is False for each in conditions):
        return "problem", "The app was covered, or the screen was off. No such run can be a baseline."
    if any(each.foreground is None for each in conditions):
        return "note", "The device did not tell whether the app was in front."
    return "ok", "The app stayed in front."


def _clocks(cells: Sequence[Result]) -> _Answer:
    ceilings = [share for cell in cells for share in cell.conditions.clock_ceilings_min or ()]
    if not ceilings:
        return "note", "The device hides its clock ceilings, so only its thermal status can show throttling."
    detail = f"The lowest ceiling was {min(ceilings):.0%} of its cluster's fastest clock."
    if any("capped" in cell.flags for cell in cells):
        return "problem", f"A clock ceiling fell, even in this short job. {detail}"
    return "ok" if min(ceilings) >= 1 else "note", detail


def _cores(conditions: Sequence[Conditions]) -> _Answer:
    cpusets = sorted({each.cpuset for each in conditions if each.cpuset})
    if not cpusets:
        return "note", "The device hides which cores the app may use."
    if set(cpusets) <= _CPUSETS_WITH_ALL_CORES:
        return "ok", "The app may use every core."
    return "problem", f"The app was in the cpuset {', '.join(cpusets)}, which may lack the fastest cores."


def _swap(conditions: Sequence[Conditions]) -> _Answer:
    readings = [each.swap_bytes_max for each in conditions if each.swap_bytes_max is not None]
    if not readings:
        return "note", "The device hides its swap."
    growth_mb = (max(readings) - min(readings)) / BYTES_PER_MB
    if growth_mb > _HARMLESS_SWAP_MB:
        return "problem", f"{growth_mb:.0f} MB of the app went to swap, which peaks do not count."
    return "ok", "The models stayed out of swap."


def _loaders(cell: Result) -> _Answer:
    """Checks that a library ties with itself. Only an interval wholly beyond the tolerance is a problem."""
    if cell.status != "ok":
        return _unmeasured(cell)
    change = cell.changes.get(MEDIAN.name)
    if change is None or change.low_percent is None or change.high_percent is None:
        return "problem", "The two class loaders were not timed in turn."
    low, high = change.low_percent, change.high_percent
    detail = f"One library in two class loaders differs by {change.percent:+.1f}% ({low:+.1f} to {high:+.1f})."
    if low > LOADERS_TOLERANCE_PERCENT or high < -LOADERS_TOLERANCE_PERCENT:
        return "problem", f"{detail} Over {LOADERS_TOLERANCE_PERCENT}%, comparisons of libraries would mislead."
    if abs(change.percent) > LOADERS_TOLERANCE_PERCENT:
        return "note", f"{detail} That is over {LOADERS_TOLERANCE_PERCENT}%, but may be noise."
    return "ok", detail


def _energy(cell: Result) -> _Answer:
    """Checks that more work reads as more energy. Few phones give a figure, so a lack of one is no problem."""
    if cell.status == "unsupported":
        return "note", "The device has no power rails, so it gives no energy."
    if cell.status != "ok":
        return _unmeasured(cell)
    both = cell.pairs[0].metrics.get(ENERGY.name) if cell.pairs else None
    if both is None:
        refusal = cell.energy and cell.energy.refusal
        return "note", f"Its energy could not be checked. {refusal or 'The lighter model gave no figure.'}"
    light_mj, heavy_mj = both.baseline[0][0], both.candidate[0][0]
    ratio = heavy_mj / light_mj
    detail = (
        f"{WORK_RATIO} times the work took {ratio:.1f} times the energy: {figure(light_mj)} and {figure(heavy_mj)} mJ."
    )
    return ("ok", detail) if ratio >= LEAST_RATIO else ("problem", f"{detail} It should be at least {LEAST_RATIO}.")


def _backend(cell: Result) -> _Answer:
    """Few phones have every back end, so a lack is no problem."""
    if cell.status == "unsupported":
        return "note", f"Not available: {cell.error}"
    status, detail = _accuracy([cell])
    if status != "ok":
        return status, detail
    status, detail = _timing(cell)
    if cell.backend and cell.backend.observed == "unverified" and status == "ok":
        return "note", f"Right outputs, but no evidence of the back end. {detail}"
    return status, f"Right outputs on {backend(cell)}. {detail}"


def _unmeasured(cell: Result) -> _Answer:
    return "problem", f"{cell.case} is {cell.status}: {cell.error}"
