"""Every check of the gate. Those of budgets and compared figures follow from the table of metrics."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal

from dgcloud.gate.checks import agreement, execution, figures, interface, latency, outputs, paired
from dgcloud.gate.checks.findings import Evidence, Finding
from dgcloud.schema.contrast import AGREEMENT_FIGURES, AgreementFigure
from dgcloud.schema.metrics import METRICS, TOP_1, Growth, Interval, Metric
from dgcloud.schema.policy import GateSettings

Topic = Literal["execution", "time", "growth", "budget", "outputs"]


@dataclass(frozen=True)
class CheckSpec:
    name: str
    run: Callable[[Evidence], Iterable[Finding]]
    topic: Topic
    keys: tuple[str, ...] = ()
    """Those of [gate] that it reads."""
    acceptable: bool = True
    """An acceptance of the model passes it."""
    needs_figures: bool = True
    """It applies only to a cell that was measured."""
    metric: Metric | None = None
    """The figure that it is about."""
    description: str = ""
    """When a cell does not pass, for docs/reference.md. The checks of metrics and thresholds need none."""


_TIME_KEYS = ("tolerance_percent", "limit_percent", "history_limit_percent")


def _of_metric(metric: Metric) -> Iterator[CheckSpec]:
    rule = metric.compared
    if isinstance(rule, Interval):
        compare = latency.compare_secondary if rule.is_secondary else latency.compare_time
        yield CheckSpec(rule.check, partial(compare, metric), "time", _TIME_KEYS, metric=metric)
    if isinstance(rule, Growth):
        keys = tuple(filter(None, (rule.percent_key, rule.floor_key)))
        topic: Topic = "outputs" if rule.judges_outputs else "growth"
        yield CheckSpec(rule.check, partial(figures.growth, metric, rule), topic, keys, metric=metric)
    if metric.budget:
        name = metric.check or f"{metric.budget.split('_')[1]}_budget"
        budget = partial(figures.budget, metric)
        yield CheckSpec(name, budget, "budget", (metric.budget,), acceptable=False, metric=metric)


def _of_threshold(threshold: AgreementFigure) -> CheckSpec:
    return CheckSpec(threshold.check, partial(agreement.threshold, threshold), "outputs", (threshold.key,))


def all_checks() -> list[CheckSpec]:
    """Of two findings with one outcome, a verdict gives the earlier check's first."""
    return [
        CheckSpec(
            "measured",
            execution.measured,
            "execution",
            ("allow_unsupported",),
            acceptable=False,
            needs_figures=False,
            description="It is missing, failed or unsupported.",
        ),
        CheckSpec(
            "accuracy",
            outputs.accuracy,
            "outputs",
            acceptable=False,
            needs_figures=False,
            description="An output holds NaN, differs from its golden value or the host's, or fails its evaluator.",
        ),
        CheckSpec(
            "accuracy",
            outputs.undecided,
            "outputs",
            description="The model changed, and its tolerances would pass a wrong output too.",
        ),
        CheckSpec(
            "interface",
            interface.interface,
            "outputs",
            description="An output is lost, retyped or resized; one may be renamed or added. A TFLite model with no "
            "`signature` must also keep each name's position.",
        ),
        CheckSpec(
            "settings",
            interface.stated_settings,
            "outputs",
            description="A language model states other settings, such as its tokeniser or its end of text.",
        ),
        CheckSpec(
            "infinite",
            interface.infinite,
            "outputs",
            description="An output is infinite where the baseline's is finite or, with no baseline, throughout.",
        ),
        CheckSpec(
            "collapse",
            outputs.collapse,
            "outputs",
            ("allow_collapse",),
            description="Its outputs are the same for different inputs.",
        ),
        CheckSpec(
            "backend",
            execution.fall_back,
            "execution",
            acceptable=False,
            description="The runtime fell back to the CPU.",
        ),
        CheckSpec(
            "backend",
            execution.lost_backend,
            "execution",
            needs_figures=False,
            description="It lost a back end that the baseline ran on, or changed and no longer gives proof of it. "
            "`allow_unsupported` does not excuse a loss.",
        ),
        CheckSpec(
            "timing",
            execution.timing,
            "execution",
            acceptable=False,
            description="An accelerator's outputs were ready only after the clock stopped.",
        ),
        CheckSpec(
            "cool_start",
            execution.cool_start,
            "execution",
            acceptable=False,
            description="A feature started warm, and has a budget on its loss of speed.",
        ),
        *sorted((check for metric in METRICS for check in _of_metric(metric)), key=lambda check: check.topic != "time"),
        CheckSpec(
            "latency",
            latency.finer_limit,
            "time",
            ("detect_percent",),
            description="A slow-down of `detect_percent` is not ruled out.",
        ),
        CheckSpec(
            "equal_work",
            paired.equal_work,
            "execution",
            description="The model changed, and its inputs shrank to a size that the baseline cannot take.",
        ),
        CheckSpec(
            "skipped_work",
            interface.skipped_work,
            "execution",
            description="A changed model's random inputs leave an output empty or may skip a branch, as with non-"
            "maximum suppression.",
        ),
        CheckSpec(
            "top1_drop",
            outputs.top1_drop,
            "outputs",
            ("max_top1_drop",),
            metric=TOP_1,
            description="Its accuracy on labelled samples has fallen.",
        ),
        CheckSpec(
            "relabelling",
            outputs.relabelling,
            "outputs",
            description="Its accuracy is over 10 points above the baseline model's, on labels or samples that neither"
            " git nor an earlier run has. Shuffled classes and labels look like that.",
        ),
        CheckSpec(
            "agreement",
            agreement.agreement,
            "outputs",
            description="No weight was trained, and yet its outputs differ from the baseline model's.",
        ),
        CheckSpec(
            "agreement",
            agreement.unseen_outputs,
            "outputs",
            description="Its file changed, and no baseline model, golden output or labels vouch for its outputs.",
        ),
        *map(_of_threshold, AGREEMENT_FIGURES),
        CheckSpec(
            "changes",
            paired.other_changes,
            "execution",
            description="Never. It names what else sets the two sides apart.",
        ),
    ]


CHECKS = all_checks()


def bounds_set(settings: GateSettings) -> set[str]:
    """The keys that are set and have no default, other than those of the statistical rule."""
    keys = {key for check in CHECKS if check.topic != "time" for key in check.keys}
    return {
        key for key in keys if GateSettings.model_fields[key].default is None and getattr(settings, key) is not None
    }
