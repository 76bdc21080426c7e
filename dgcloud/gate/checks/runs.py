"""Times against other runs: named, stored or pinned."""

from collections import Counter
from collections.abc import Iterator

from dgcloud.gate import wording
from dgcloud.gate.baselines import MIN_RUNS, Baseline
from dgcloud.gate.between_runs import Gauge, RunComparison, compare_runs, gauge_for
from dgcloud.gate.checks.findings import Evidence, Finding
from dgcloud.gate.rule import JOBS_TO_BLOCK, Jobs, Schedule, decide
from dgcloud.schema.commits import short_commit
from dgcloud.schema.metrics import Metric
from dgcloud.schema.summary import CellSummary, differences


def against_runs(evidence: Evidence, metric: Metric, baseline: Baseline, *, is_backstop: bool = False) -> Finding:
    cell = evidence.cell
    schedule = Schedule.between_runs(
        evidence.settings,
        evidence.baselines.cells,
        steady=cell.steady,
        is_backstop=is_backstop,
        is_unchanged=evidence.is_unchanged_from(baseline),
    )
    name = "pinned_baseline" if baseline.kind == "pinned" else "history"
    if schedule.is_unchanged and (cause := _why_times_tell_nothing(cell, baseline)):
        message = f"It is the same model as in {baseline.title}. Its time is not compared, because {cause}."
        return Finding("pass", message, name, baseline=baseline)
    gauge = gauge_for(metric, cell, baseline.comparable)
    comparison = compare_runs(gauge, cell, baseline, evidence.baselines, schedule)
    finding = Finding("inconclusive", "", name, baseline=baseline, is_thin=True)
    if comparison is None:
        finding.message = _shortage(cell, baseline, gauge, runs=0)
        finding.remedy = _cure_for_shortage(evidence, baseline, runs=0)
        return finding

    finding.change = comparison.change
    finding.notes = list(_notes(cell, baseline, comparison))
    measured = f"{_measured(comparison)} against {_shown(gauge, comparison.before)} in {baseline.title}"
    changes = differences(baseline.comparable[-1].version, cell.version)
    context = f" Changed since: {'; '.join(changes)}." if changes else ""
    is_past_limit = comparison.estimate.percent >= schedule.limit_percent
    if not comparison.estimate.freedom:
        finding.message = f"{measured}. {_shortage(cell, baseline, gauge, comparison.runs)}{context}"
        finding.remedy = _cure_for_shortage(evidence, baseline, comparison.runs)
        finding.is_suspected = is_past_limit
        return finding

    decision = decide(comparison.estimate, Jobs(comparison.jobs, comparison.jobs), schedule)
    finding.outcome, finding.is_thin = decision.outcome, False
    reason = wording.reason(decision.reason, schedule)
    if decision.outcome == "inconclusive" and not cell.steady:
        reason = f"but {cell.unsteadiness}"
    finding.message = f"{measured} ({wording.count(comparison.runs, 'run')}), {reason}.{context}"
    if decision.outcome == "pass":
        return finding

    # An unchanged model's earlier runs were chosen for being slow, so they are biased. New jobs confirm them.
    finding.more_jobs = max(0, JOBS_TO_BLOCK - comparison.fresh_jobs)
    finding.is_suspected = is_past_limit or decision.reason != "noisy"
    if decision.outcome == "inconclusive":
        finding.remedy = _remedy(comparison)
    return finding


def _why_times_tell_nothing(cell: CellSummary, baseline: Baseline) -> str | None:
    """Names what is wrong with the phone, where there are runs enough. Only the phone can slow an unchanged model."""
    if len(baseline.comparable) < MIN_RUNS:
        return None
    if not cell.steady:
        return cell.unsteadiness
    return "too few of them were steady" if sum(run.steady for run in baseline.comparable) < MIN_RUNS else None


def _measured(comparison: RunComparison) -> str:
    gauge, interval = comparison.gauge, wording.interval(comparison.change)
    statistic = _statistic(gauge).capitalize()
    if gauge.scale.span:
        return f"{statistic} {_shown(gauge, comparison.after)}, which is {interval} of {_shown(gauge, 1)},"
    if gauge.scale.higher_is_better:
        return f"{statistic} {_shown(gauge, comparison.after)}, a slow-down of {interval}"
    return f"{statistic} {interval}"


def _statistic(gauge: Gauge) -> str:
    return gauge.metric.title.removesuffix(" latency")


def _shown(gauge: Gauge, level: float) -> str:
    return f"{wording.figure(gauge.scale.value(level))} {gauge.unit}"


def _remedy(comparison: RunComparison) -> str:
    if comparison.jobs < JOBS_TO_BLOCK:
        return f"It needs {wording.count(JOBS_TO_BLOCK - comparison.jobs, 'more run')} of this version."
    return "Measure it beside the earlier model with `dgcloud submit --against REF`, or add baseline runs."


def _notes(cell: CellSummary, baseline: Baseline, comparison: RunComparison) -> Iterator[str]:
    for reason in dict.fromkeys(baseline.held_out):
        yield f"Recent runs with {reason} are not in the baseline"
    if cell.work and any(run.work is None for run in baseline.comparable):
        yield f"Shapes and settings are not recorded for all of {baseline.title}, and were taken to be equal"
    for level in comparison.outliers_before:
        yield f"A run of {_shown(comparison.gauge, level)} was left out of {baseline.title}, as an outlier"
    for level in comparison.outliers_after:
        yield f"A run of {_shown(comparison.gauge, level)} was left out of the candidate's runs, as an outlier"


def _shortage(cell: CellSummary, baseline: Baseline, gauge: Gauge, runs: int) -> str:
    if not gauge.job_levels(cell):
        return "Its latency has no median, mean or minimum above zero, so it has no ratio to another run's."
    sentences = [f"A verdict needs {MIN_RUNS} comparable runs, and has {runs or 'none'}."]
    if baseline.work_changes(cell):
        sentences.insert(0, f"Not compared with {baseline.title}, which used other shapes or settings.")
    exclusions = [_exclusion(run, cell, gauge) for run in baseline.runs]
    for reason, number in Counter(filter(None, [*exclusions, *baseline.held_out])).items():
        sentences.append(f"{wording.count(number, 'run')} left out: {reason}.")
    return " ".join(sentences)


def _cure_for_shortage(evidence: Evidence, baseline: Baseline, runs: int) -> str:
    """Names only what would work."""
    cell = evidence.cell
    missing = wording.count(MIN_RUNS - runs, "more run")
    if baseline.kind == "named":
        return f"Give {missing} of this cell with --baseline."
    if baseline.kind == "pinned":
        commit = evidence.baselines.pinned_commit
        if runs:
            return f"The pin needs {missing} of the version that it holds."
        if commit:
            return (
                f"Measure it beside the pinned version with `dgcloud submit --gate --against {short_commit(commit)}`."
            )
        return "Pin this run with `dgcloud baseline accept`."
    pairing = "a baseline model (--against REF or --baseline FILE)"
    if evidence.baselines.replaced:
        return f"It took the place of {wording.some(evidence.baselines.replaced)}. Only {pairing} can compare them."
    if evidence.is_changed and not runs and cell.kind != "model":
        return f"The feature has changed, so more runs would not help. If only its models did, give it {pairing}."
    if evidence.is_changed and not runs:
        return f"The model has changed, so more runs would not help. Give it {pairing}."
    if not cell.steady:
        return f"In this run too, {cell.unsteadiness}. Only steady runs count, so give it {pairing}."
    if evidence.is_changed or evidence.settings.has_latency_budget(cell.kind):
        return f"It needs {missing}, or {pairing}."
    return f"It needs {missing}, or {pairing}, or max_median_ms in [gate]."


def _exclusion(run: CellSummary, cell: CellSummary, gauge: Gauge) -> str | None:
    if run.status != "ok":
        return f"the cell was {run.status}"
    if changes := [*differences(run.setup, cell.setup), *cell.work_changes_since(run)]:
        return "; ".join(dict.fromkeys(changes))
    if not run.steady:
        return run.unsteadiness
    if run.series_of(gauge.metric).method != gauge.method and gauge.metric.name in run.series:
        return "timed in another way"
    return None if gauge.job_levels(run) else f"no {_statistic(gauge)} stated"
