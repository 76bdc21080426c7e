"""Figures and findings in words, so that every report says the same."""

import re
from collections.abc import Mapping

from dgcloud.errors import ExitCode
from dgcloud.gate.wording import amount, count, figure, nothing_changed, some
from dgcloud.logs.figures import percentile
from dgcloud.report import novelty
from dgcloud.schema.commits import short_commit
from dgcloud.schema.exit_codes import exit_code
from dgcloud.schema.metrics import BYTES_PER_MB
from dgcloud.schema.results import Conditions, Result, Results
from dgcloud.schema.trends import Trend, TrendPoint
from dgcloud.schema.verdict import Change, Outcome, RuleChange, Verdict
from dgcloud.schema.work import Setting, TensorType, shown_setting

HEADLINES: dict[Outcome, str] = {
    "pass": "Gate passed",
    "inconclusive": "Gate inconclusive",
    "incomplete": "Gate incomplete",
    "regression": "Gate failed",
}
_OUTCOMES: dict[ExitCode, Outcome] = {
    ExitCode.OK: "pass",
    ExitCode.GATE_FAILED: "regression",
    ExitCode.INCONCLUSIVE: "inconclusive",
    ExitCode.INCOMPLETE: "incomplete",
    ExitCode.INFRASTRUCTURE: "incomplete",
}
LOOSENED = "This branch loosens the rules"
TO_ACCEPT = "If the change is meant, run this and commit what it writes"
FLAGS = {
    "throttled": "the device was thermally throttled",
    "capped": "the device lowered its maximum clock speed",
    "drift": "latency drifted during the run",
    "emulator": "measured on an emulator",
    "debuggable": "measured in a debuggable build",
    "low_battery": "the battery was low",
    "background": "the app was not in the foreground",
    "unfinished": "the outputs were ready long after timing ended, so these times are too low",
    "peak_not_reset": "the phone did not let its peak memory be reset, so a brief peak may have been missed",
    "warm_start": "the device had not cooled when the run began",
    "sampled": "percentiles come from a sample of the inferences",
}


def host_caveat(results: Results) -> str:
    on_host = any(result.conditions.farm == "host" for result in results.results)
    return "Figures for host are this computer's, not a phone's." if on_host else ""


def usage(results: Results) -> str:
    """Empty for a run that used no paid farm."""
    used = results.usage
    if used is None or not used.device_minutes:
        return ""
    price = "" if used.usd is None else f", ${used.usd:.2f} at list prices"
    doubt = f" No log timed {used.estimated_minutes} of them, which are estimated." if used.estimated_minutes else ""
    return f"Used {count(used.device_minutes, 'paid device minute')} in {count(used.jobs, 'job')}{price}.{doubt}"


def megabytes(size_bytes: int | None) -> str:
    return "" if size_bytes is None else f"{size_bytes / BYTES_PER_MB:,.1f}"


def with_unit(value: float | None, unit: str) -> str:
    return figure(value) and amount(figure(value), unit)


def spread(result: Result) -> str:
    """Half the interquartile range, as a share of the median, which one pre-emption cannot blow up."""
    ordered = sorted(result.samples_ms)
    if len(ordered) < 2 or (median := percentile(ordered, 50)) <= 0:
        return ""
    return f"±{50 * (percentile(ordered, 75) - percentile(ordered, 25)) / median:.1f}%"


def change(estimate: Change | None) -> str:
    if estimate is None:
        return ""
    if estimate.unchanged:
        return "unchanged"
    if estimate.low_percent is None or estimate.high_percent is None:
        return f"{estimate.percent:+z.1f}%"
    return f"{estimate.percent:+z.1f}% ({estimate.low_percent:+z.1f} to {estimate.high_percent:+z.1f})"


def compared_medians_ms(estimate: Change | None) -> tuple[float | None, float | None]:
    """Gives the medians before and after. Interleaved or pooled, they may differ from the cell's own."""
    if estimate is None or estimate.unchanged or estimate.baseline_ms is None:
        return None, None
    return estimate.baseline_ms, estimate.candidate_ms


def rule_change(loosened: RuleChange) -> str:
    """Such as `gate.tolerance_percent: 2 -> 300`."""
    before, after = (_setting(value) for value in (loosened.before, loosened.after))
    return f"{loosened.key}: {before} -> {after}"


def _setting(value: Setting) -> str:
    if value is None:
        return "none"
    return f"{value:g}" if isinstance(value, float) else shown_setting(value)


def tensors(types: Mapping[str, TensorType]) -> str:
    return some([f"{name} {tensor}" for name, tensor in types.items()])


def step(point: TrendPoint) -> str:
    """Such as `+98.0% from run ID, in commits 1a2b3c4d5e..6f7a8b9c0d (model file 9f8e7d6c -> 0a1b2c3d)`."""
    text = f"{point.step_percent:+.1f}% from run {point.run_id}"
    commit, previous = point.git_commit, point.previous_commit
    if commit and previous and commit != previous:
        text += f", somewhere in commits {short_commit(previous)}..{short_commit(commit)}"
    elif commit and previous:
        text += f", with no commit since the run before, at {short_commit(commit)}"
    elif commit:
        text += f", at or before commit {short_commit(commit)}"
    text += f" ({'; '.join(point.changed) or 'no recorded condition changed'})"
    return text if point.step_confirmed else f"{text}; not confirmed yet"


def other_work(trend: Trend | None) -> str:
    """Such as `2 earlier runs did other work (prompt_tokens 16 -> 8)`."""
    others = [point.other_work for point in reversed(trend.points if trend else []) if point.other_work]
    changes = list(dict.fromkeys("; ".join(changes) for changes in others))
    return f"{count(len(others), 'earlier run')} did other work ({some(changes)})" if others else ""


def accuracy(result: Result) -> str:
    checked = result.accuracy
    if checked and checked.passed and checked.varies is False:
        return "constant"
    if checked is None or (checked.passed and not checked.reference and not checked.metrics):
        return ""
    if not checked.passed:
        if checked.enforced:
            return "WRONG"
        return "differs" if checked.reference else "NaN"
    top_1 = checked.metrics.get("top_1")
    if top_1 is not None:
        return f"top-1 {score(top_1, checked.samples)}"
    if checked.undecided:
        return "undecided"
    return f"as {checked.reference}" if checked.reference else "ok"


def score(share: float, samples: int | None) -> str:
    """Gives a share with what it is a share of, which an older run may not have counted."""
    return f"{share:.1%} of {samples:,}" if samples else f"{share:.1%}"


def accuracy_problem(result: Result) -> str | None:
    checked = result.accuracy
    if checked is None or checked.passed:
        return None
    against = {"golden": "differs from the golden output", "host": "differs from the host's output", None: "is wrong"}
    return f"the output {against[checked.reference]}: {checked.problem or 'outside the tolerance'}"


def backend(result: Result) -> str:
    stated = result.backend
    if stated is None:
        return ""
    nodes = f"{stated.delegated_nodes}/{stated.total_nodes}" if stated.delegated_nodes and stated.total_nodes else None
    return " ".join(filter(None, (stated.observed, stated.detail, stated.precision, nodes)))


def device(conditions: Conditions, beside: str = "") -> str:
    """Describes a device, without its model where the title `beside` has named that."""
    model = None if conditions.model and beside.startswith(f"{conditions.model} (") else conditions.model
    system = conditions.os_version and (f"Android {conditions.os_version}" if conditions.sdk else conditions.os_version)
    farm = conditions.farm != "host" and conditions.farm and f"on {conditions.farm}"
    return ", ".join(dict.fromkeys(part for part in (model, conditions.soc, system, farm) if part))


def runtime(conditions: Conditions) -> str:
    return " ".join(filter(None, (conditions.runtime, conditions.runtime_version)))


def tally(results: Results) -> str:
    statuses = [result.status for result in results.results]
    if not statuses:
        return nothing_changed(results.left_out) if results.left_out else "No results."
    others = [f"{statuses.count(s)} {s}" for s in ("failed", "missing", "unsupported") if s in statuses]
    if not results.complete and "failed" not in statuses and "missing" not in statuses and "ok" in statuses:
        others.append("but some logs are incomplete or report problems")
    cells = len({(result.key, result.variant) for result in results.results})
    total = count(cells, "cell") if cells == len(statuses) else f"{len(statuses)} runs of {count(cells, 'cell')}"
    return ", ".join([f"{statuses.count('ok')} of {total} measured", *others]) + "."


def headline(results: Results) -> tuple[Outcome, str]:
    """The run's exit code, in two or three words."""
    code = exit_code(results)
    outcome = _OUTCOMES[code]
    if results.gate and results.gate.outcome == outcome:
        return outcome, HEADLINES[outcome]
    return outcome, {"pass": "Complete", "regression": "Wrong output"}.get(outcome, "Incomplete")


def in_brief(verdict: Verdict) -> str:
    """A verdict's summary goes on to quote the first finding, which a report has already shown."""
    counted = re.match(r"\d+ of \d+ cells? \w+\.", verdict.summary)
    return f"{counted[0] if counted else verdict.summary} {novelty.sentence(verdict)}".rstrip()


def summary(results: Results) -> str:
    return in_brief(results.gate) if results.gate else tally(results)
