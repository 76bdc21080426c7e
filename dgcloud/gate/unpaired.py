"""History mode: the candidate against other runs, each of which is one sample however many inferences it timed."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from dgcloud.gate import wording
from dgcloud.gate.evidence import MIN_RUNS, Reference, repeats
from dgcloud.gate.rule import JOBS_TO_CONFIRM, Comparison, Rule, to_change
from dgcloud.gate.statistics import JOB_BIAS, Estimate, outliers, squares, successive_variance, to_log
from dgcloud.schema.samples import STATISTICS, Sample, Statistic, differences
from dgcloud.schema.verdict import Check, Outcome

_CHECK_NAMES = {"named": "history", "stored": "history", "pinned": "pinned_baseline"}
_STATISTIC_NAMES = {"median": "median", "mean": "mean", "min": "minimum"}


@dataclass(frozen=True)
class Candidate:
    sample: Sample
    sessions: Sequence[Sample]
    """Each measurement of this cell in the run: the first job and any confirming ones."""
    earlier: Sequence[Sample]
    """The comparable stored runs before it."""


def compare_runs(candidate: Candidate, reference: Reference, rule: Rule, *, backstop: bool = False) -> Comparison:
    """As a `backstop` to a sharper comparison, it blocks on signs of a slow-down but not on mere noise."""
    name = _CHECK_NAMES[reference.source]
    alike = reference.like(candidate.sample)
    statistic = _statistic(candidate.sample, alike)
    ours = _logs(_sessions(candidate, alike), statistic)
    theirs = _logs([sample for sample in alike if sample.steady], statistic)
    if not theirs or not ours:
        message = _shortage(candidate.sample, reference, statistic, 0)
        return Comparison(Check(name=name, outcome="inconclusive", message=message), thin=True)

    jobs, runs = len(ours), len(theirs)
    notes: list[str] = []
    ours = _without_outliers(ours, rule, "the candidate's runs", notes, most=jobs // JOBS_TO_CONFIRM)
    theirs = _without_outliers(theirs, rule, reference.title, notes, most=runs // MIN_RUNS)
    series = _logs([sample for sample in candidate.earlier if sample.steady], statistic)
    variance, freedom = _variance(ours, theirs, runs, series if reference.source == "pinned" else [], rule)
    scale = math.sqrt(1 / len(ours) + 1 / len(theirs))
    estimate = Estimate(fmean(ours) - fmean(theirs), math.sqrt(variance) * scale, freedom, JOB_BIAS * scale)
    change = to_change(estimate, baseline_ms=math.exp(fmean(theirs)), jobs=jobs)

    message = (
        f"{_STATISTIC_NAMES[statistic].capitalize()} {wording.interval(change)} against "
        f"{wording.figure(math.exp(fmean(theirs)))} ms in {reference.title}"
    )
    changed = differences(alike[-1].subject, candidate.sample.subject)
    context = f" Changed since: {'; '.join(changed)}." if changed else ""
    if not freedom:
        message += f". {_shortage(candidate.sample, reference, statistic, runs)}{context}"
        return Comparison(Check(name=name, outcome="inconclusive", message=message), change, thin=True, notes=notes)

    outcome, reason = _decide(estimate, rule, jobs, steady=candidate.sample.steady, backstop=backstop)
    confirm = outcome != "pass" and jobs < JOBS_TO_CONFIRM
    message += f" ({wording.count(runs, 'run')}), {reason}.{context}"
    if outcome == "inconclusive" and confirm:
        message += f" {wording.count(JOBS_TO_CONFIRM - jobs, 'more run')} of the candidate would settle it."
    elif outcome == "inconclusive":
        message += " A paired comparison (`dgcloud submit --against REF`) or more baseline runs would settle it."
    if outcome != "pass" and rule.suspects(estimate) and reference.source != "named":
        message += " If the change is intended, run `dgcloud baseline accept`."
    return Comparison(Check(name=name, outcome=outcome, message=message), change, confirm, notes=notes)


def _decide(estimate: Estimate, rule: Rule, jobs: int, *, steady: bool, backstop: bool) -> tuple[Outcome, str]:
    outcome = rule.outcome(estimate, jobs)
    over_limit = estimate.percent >= rule.limit_percent
    if outcome == "inconclusive":
        if jobs < JOBS_TO_CONFIRM and not steady:
            if over_limit or not backstop:
                return outcome, "but the device was throttled or drifting"
        # Imported and stored results cannot be confirmed, so one run may be blamed, but only past the limit.
        elif over_limit and rule.blames(estimate):
            return "regression", f"beyond the {rule.limit_percent:g}% limit"
        if backstop and not over_limit and not rule.blames(estimate):
            return "pass", "no drift that stands out from the noise"
    return outcome, rule.reason(estimate, outcome)


def _statistic(candidate: Sample, others: Sequence[Sample]) -> Statistic:
    """The best that both sides state: a mean or a minimum is never held against a median."""
    stated = [statistic for statistic in STATISTICS if statistic in candidate.latency_ms]
    return max(
        stated,
        key=lambda statistic: min(MIN_RUNS, sum(statistic in other.latency_ms for other in others)),
        default="median",
    )


def _sessions(candidate: Candidate, baseline: Sequence[Sample]) -> list[Sample]:
    """Earlier runs of a model file or runtime that the baseline never measured are repeats of the candidate."""
    wanted = JOBS_TO_CONFIRM - len(candidate.sessions)
    if wanted <= 0 or any(sample.subject == candidate.sample.subject for sample in baseline):
        return list(candidate.sessions)
    again = [sample for sample in repeats(candidate.earlier, candidate.sample) if sample.steady]
    return [*again[-wanted:], *candidate.sessions]


def _logs(samples: Sequence[Sample], statistic: Statistic) -> list[float]:
    return [math.log(sample.latency_ms[statistic]) for sample in samples if statistic in sample.latency_ms]


def _without_outliers(logs: list[float], rule: Rule, among: str, notes: list[str], *, most: int) -> list[float]:
    """More than `most` are no freaks, but the way that this device behaves."""
    strays = outliers(logs, beyond=to_log(rule.limit_percent))
    if len(strays) > most:
        return logs
    for index in sorted(strays):
        notes.append(f"A run of {wording.figure(math.exp(logs[index]))} ms was left out of {among}, as an outlier")
    return [value for index, value in enumerate(logs) if index not in strays]


def _variance(
    ours: Sequence[float], theirs: Sequence[float], runs: int, series: Sequence[float], rule: Rule
) -> tuple[float, int]:
    """From run to run, with its degrees of freedom. A pin of few runs borrows it from the stored `series`."""
    if runs >= MIN_RUNS:
        freedom = len(ours) + len(theirs) - 2
        return (squares(ours) + squares(theirs)) / freedom, freedom
    if len(series) >= MIN_RUNS:
        return successive_variance(series, step=to_log(rule.limit_percent))
    return 0, 0


def _shortage(candidate: Sample, reference: Reference, statistic: Statistic, runs: int) -> str:
    if statistic not in candidate.latency_ms:
        return "Its latency has no median, mean or minimum above zero, so it has no ratio to another run's."
    reasons = Counter(filter(None, (_exclusion(sample, candidate, statistic) for sample in reference.samples)))
    left_out = "".join(f" {wording.count(number, 'run')} left out: {reason}." for reason, number in reasons.items())
    missing = wording.count(MIN_RUNS - runs, "more run")
    remedy = {
        "named": f"Give {missing} of this cell with --baseline.",
        "stored": f"{missing} would settle it, as would a baseline model (--against REF) or a budget in [gate].",
        "pinned": f"Accept {MIN_RUNS} runs with `dgcloud baseline accept --last {MIN_RUNS}`.",
    }[reference.source]
    return f"A verdict needs {MIN_RUNS} comparable runs, and has {runs or 'none'}.{left_out} {remedy}"


def _exclusion(sample: Sample, candidate: Sample, statistic: Statistic) -> str | None:
    if sample.status != "ok":
        return f"the cell was {sample.status}"
    if changed := differences(sample.setup, candidate.setup):
        return "; ".join(changed)
    if not sample.steady or not sample.latency_ms:
        return "throttled or drifting" if not sample.steady else "no usable latency"
    return None if statistic in sample.latency_ms else f"no {_STATISTIC_NAMES[statistic]} stated"
