"""History mode: the candidate against other runs, each of which is one sample however many inferences it timed."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median

from dgcloud.gate import wording
from dgcloud.gate.reference import MIN_RUNS, Reference, alike, repeats
from dgcloud.gate.rule import JOBS_TO_CONFIRM, Comparison, Rule, to_change
from dgcloud.gate.statistics import JOB_BIAS, Estimate, Scale, outliers, squares, successive_variance, to_log
from dgcloud.schema.metrics import FRAME_MS, metric_named
from dgcloud.schema.samples import STATISTICS, Sample, Statistic, differences
from dgcloud.schema.verdict import Check, Outcome

_CHECK_NAMES = {"named": "history", "stored": "history", "pinned": "pinned_baseline"}
_STATISTIC_NAMES = {"median": "median", "mean": "mean", "min": "minimum"}
_ACCEPT = "If the change is intended, run `dgcloud baseline accept`."


@dataclass(frozen=True)
class Candidate:
    sample: Sample
    sessions: Sequence[Sample]
    """Each measurement of this cell in the run: the first job and any confirming ones."""
    earlier: Sequence[Sample]
    """The comparable stored runs before it, whether or not they are a baseline."""


@dataclass(frozen=True)
class _Gauge:
    """Reads one statistic of each sample, as a level on which noise adds and more is worse."""

    statistic: Statistic
    scale: Scale
    unit: str

    def levels(self, samples: Sequence[Sample]) -> list[float]:
        values = [sample.latency_ms[self.statistic] for sample in samples if self.statistic in sample.latency_ms]
        return [self.scale.level(value) for value in values if self.scale.holds(value)]

    def steady_levels(self, samples: Sequence[Sample]) -> list[float]:
        return self.levels([sample for sample in samples if sample.steady])

    def shown(self, level: float) -> str:
        return f"{wording.figure(self.scale.value(level))} {self.unit}"


def sessions_of(sample: Sample, namesakes: Sequence[Sample]) -> list[Sample]:
    """Confirming jobs are one result's attempts; imported repeats come as results with the same name."""
    if sample.jobs_ms:
        return [sample.model_copy(update={"latency_ms": {"median": ms}}) for ms in sample.jobs_ms]
    sessions: list[Sample] = []
    for twin in alike(namesakes, sample):
        if twin.subject == sample.subject and not any(map(twin.is_copy_of, sessions)):
            sessions.append(twin)
    return sessions


def is_plainly_level(sample: Sample, reference: Reference, rule: Rule) -> bool:
    """A short cut for old runs: within the tolerance of a full baseline, nothing can be suspected."""
    baseline = reference.like(sample)
    gauge = _gauge(sample, baseline)
    ours, theirs = gauge.levels([sample]), gauge.steady_levels(baseline)
    if sample.jobs_ms or not ours or len(theirs) < MIN_RUNS or not sample.has_subject_of(baseline[-1]):
        return False
    return ours[0] - fmean(theirs) <= to_log(rule.tolerance_percent)


def is_far_faster(sample: Sample, others: Sequence[Sample], limit_percent: float) -> bool:
    gauge = _gauge(sample, others)
    ours, theirs = gauge.steady_levels([sample]), gauge.steady_levels(others)
    if not ours or not theirs or ours[0] > median(theirs) - to_log(limit_percent):
        return False
    return len(theirs) < 2 or len(theirs) in outliers([*theirs, *ours], beyond=0)


def compare_runs(
    candidate: Candidate, reference: Reference, rule: Rule, *, backstop: bool = False, remedies: Sequence[str] = ()
) -> Comparison:
    """As a `backstop` to a sharper comparison, it blocks on signs of a slow-down but not on mere noise.

    `remedies` are what, beside more runs, would make up for too few.
    """
    name, sample = _CHECK_NAMES[reference.origin], candidate.sample
    baseline = reference.like(sample)
    gauge = _gauge(sample, baseline)
    ours, theirs = gauge.levels(candidate.sessions), gauge.steady_levels(baseline)
    if not theirs or not ours:
        message = _shortage(sample, reference, gauge, 0, remedies)
        return Comparison(Check(name=name, outcome="inconclusive", message=message), thin=True)

    runs = len(theirs)
    notes = _caveats(sample, baseline, reference)
    theirs = _without_outliers(theirs, gauge, rule, reference.title, notes, most=runs // MIN_RUNS)
    series = gauge.steady_levels(candidate.earlier) if reference.origin != "named" else []

    def estimate_of(levels: Sequence[float]) -> Estimate:
        variance, freedom = _variance(levels, theirs, runs, series, rule)
        share = math.sqrt(1 / len(levels) + 1 / len(theirs))
        change = fmean(levels) - fmean(theirs)
        return Estimate(change, math.sqrt(variance) * share, freedom, JOB_BIAS * share, gauge.scale.is_linear)

    own_jobs = len(ours)
    is_new = not any(sample.has_subject_of(other) for other in baseline)
    if is_new or rule.suspects(estimate_of(ours)):
        ours = [*_repeated_levels(candidate, baseline, gauge, ours, rule), *ours]
    jobs = len(ours)
    ours = _without_outliers(ours, gauge, rule, "the candidate's runs", notes, most=jobs // JOBS_TO_CONFIRM)
    estimate = estimate_of(ours)
    change = to_change(estimate, gauge.scale.value(fmean(theirs)), gauge.scale.value(fmean(ours)), jobs)

    message = _measured(gauge, fmean(ours), wording.interval(change))
    message += f" against {gauge.shown(fmean(theirs))} in {reference.title}"
    changed = differences(baseline[-1].subject, sample.subject)
    context = f" Changed since: {'; '.join(changed)}." if changed else ""
    if not estimate.freedom:
        message += f". {_shortage(sample, reference, gauge, runs, remedies)}{context}"
        return Comparison(Check(name=name, outcome="inconclusive", message=message), change, thin=True, notes=notes)

    outcome, reason = _decide(estimate, rule, jobs, steady=sample.steady, backstop=backstop)
    # An unchanged model's earlier runs count only because they looked slow, so fresh jobs are the better witness.
    confirm = outcome != "pass" and (jobs if is_new else own_jobs) < JOBS_TO_CONFIRM
    suspected = outcome != "pass" and rule.suspects(estimate)
    message += f" ({wording.count(runs, 'run')}), {reason}.{context}"
    if outcome == "inconclusive" and jobs < JOBS_TO_CONFIRM:
        message += f" {wording.count(JOBS_TO_CONFIRM - jobs, 'more run')} of the candidate would settle it."
    elif outcome == "inconclusive":
        message += " A paired comparison (`dgcloud submit --against REF`) or more baseline runs would settle it."
    if suspected and reference.origin != "named":
        message += f" {_ACCEPT}"
    check = Check(name=name, outcome=outcome, message=message)
    return Comparison(check, change, confirm, suspected=suspected, notes=notes)


def _measured(gauge: _Gauge, level: float, interval: str) -> str:
    statistic = _STATISTIC_NAMES[gauge.statistic].capitalize()
    if gauge.scale.span:
        return f"{statistic} {gauge.shown(level)}, which is {interval} of {gauge.shown(1)},"
    if gauge.scale.higher_is_better:
        return f"{statistic} {gauge.shown(level)}, a slow-down of {interval}"
    return f"{statistic} {interval}"


def _decide(estimate: Estimate, rule: Rule, jobs: int, *, steady: bool, backstop: bool) -> tuple[Outcome, str]:
    outcome = rule.outcome(estimate, jobs)
    over_limit = estimate.percent >= rule.limit_percent
    if outcome == "inconclusive":
        if jobs < JOBS_TO_CONFIRM and not steady:
            if over_limit or not backstop:
                return outcome, "but the device was throttled or drifting"
        # Imported and stored results cannot be confirmed, so one run may be blamed, but only past the limit.
        elif over_limit and rule.blames(estimate):
            return (
                "regression",
                f"{rule.reason(estimate, 'regression')} and measured past the {rule.limit_percent:g}% limit",
            )
        if backstop and not over_limit and not rule.blames(estimate):
            return "pass", "no drift that stands out from the noise"
    return outcome, rule.reason(estimate, outcome)


def _gauge(candidate: Sample, others: Sequence[Sample]) -> _Gauge:
    """The best statistic that both sides state: a mean or a minimum is never held against a median."""
    stated = [statistic for statistic in STATISTICS if statistic in candidate.latency_ms]
    statistic = max(
        stated or STATISTICS,
        key=lambda statistic: min(MIN_RUNS, sum(statistic in other.latency_ms for other in others)),
    )
    if metric := metric_named(candidate.metric):
        return _Gauge(statistic, Scale(metric.span, metric.better == "higher"), metric.unit)
    has_no_ratio = any(other.latency_ms.get(statistic, 1) <= 0 for other in others)
    return _Gauge(statistic, Scale(FRAME_MS if has_no_ratio else None), "ms")


def _repeated_levels(
    candidate: Candidate, baseline: Sequence[Sample], gauge: _Gauge, ours: Sequence[float], rule: Rule
) -> list[float]:
    """The runs just before the candidate that measured the same thing, and are not in the baseline, count for it."""
    levels: list[float] = []
    for sample in reversed(repeats(candidate.earlier, candidate.sample)):
        if len(levels) + len(ours) >= JOBS_TO_CONFIRM or sample in baseline:
            break
        for level in gauge.steady_levels([sample]):
            if abs(level - fmean(ours)) > to_log(rule.limit_percent):  # Then something else has changed since.
                return levels
            levels.insert(0, level)
    return levels


def _without_outliers(
    levels: list[float], gauge: _Gauge, rule: Rule, among: str, notes: list[str], *, most: int
) -> list[float]:
    """If more than `most` runs look like outliers, this device is simply noisy: keep them all."""
    strays = outliers(levels, beyond=to_log(rule.limit_percent))
    if len(strays) > most:
        return levels
    for index in sorted(strays):
        notes.append(f"A run of {gauge.shown(levels[index])} was left out of {among}, as an outlier")
    return [level for index, level in enumerate(levels) if index not in strays]


def _variance(
    ours: Sequence[float], theirs: Sequence[float], runs: int, series: Sequence[float], rule: Rule
) -> tuple[float, int]:
    """From run to run, with its degrees of freedom. A baseline of few runs borrows it from the stored `series`."""
    if runs >= MIN_RUNS:
        freedom = len(ours) + len(theirs) - 2
        return (squares(ours) + squares(theirs)) / freedom, freedom
    if len(series) >= MIN_RUNS:
        return successive_variance(series, step=to_log(rule.limit_percent))
    return 0, 0


def _caveats(candidate: Sample, baseline: Sequence[Sample], reference: Reference) -> list[str]:
    notes = [
        f"Left out of {reference.title}: recent runs with {reason}" for reason in dict.fromkeys(reference.held_out)
    ]
    if candidate.work and any(sample.work is None for sample in baseline):
        notes.append(f"Shapes and settings are not recorded for all of {reference.title}, and were taken to be equal")
    return notes


def _shortage(candidate: Sample, reference: Reference, gauge: _Gauge, runs: int, remedies: Sequence[str]) -> str:
    if not gauge.levels([candidate]):
        return "Its latency has no median, mean or minimum above zero, so it has no ratio to another run's."
    exclusions = [_exclusion(sample, candidate, gauge.statistic) for sample in reference.samples]
    reasons = Counter(filter(None, [*exclusions, *reference.held_out]))
    left_out = "".join(f" {wording.count(number, 'run')} left out: {reason}." for reason, number in reasons.items())
    shortage = f"A verdict needs {MIN_RUNS} comparable runs, and has {runs or 'none'}.{left_out}"
    missing = wording.count(MIN_RUNS - runs, "more run")
    other_work = reference.work_changes(candidate)
    if other_work:
        shortage = f"Not compared with {reference.title}, which did other work. {shortage}"
    if reference.origin == "named":
        return f"{shortage} Give {missing} of this cell with --baseline."
    if reference.origin == "pinned":
        return f"{shortage} Accept {MIN_RUNS} runs with `dgcloud baseline accept --last {MIN_RUNS}`."
    if reference.rejected_before:
        return f"{shortage} This model file has failed the gate before. {_ACCEPT}"
    if reference.held_out and runs:
        return f"{shortage} {_ACCEPT}"
    if other_work:
        return f"{shortage} --against REF measures the change itself. {_ACCEPT}"
    as_well = f", as would {' or '.join(remedies)}" if remedies else ""
    return f"{shortage} {missing} would settle it{as_well}."


def _exclusion(sample: Sample, candidate: Sample, statistic: Statistic) -> str | None:
    if sample.status != "ok":
        return f"the cell was {sample.status}"
    if changes := [*differences(sample.setup, candidate.setup), *candidate.work_changes_since(sample)]:
        return "; ".join(dict.fromkeys(changes))
    if not sample.steady:
        return "throttled or drifting"
    if not sample.latency_ms:
        return "no usable latency"
    return None if statistic in sample.latency_ms else f"no {_STATISTIC_NAMES[statistic]} stated"
