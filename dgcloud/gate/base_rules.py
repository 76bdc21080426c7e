"""Holds a branch's changes to the rules of its base too, and lists the rules that the branch loosens."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import product

from dgcloud.gate import wording
from dgcloud.gate.baselines import Baselines
from dgcloud.gate.checks.agreement import LEAST_SNR_DB
from dgcloud.gate.checks.execution import is_measured
from dgcloud.gate.checks.findings import Finding
from dgcloud.gate.checks.outputs import DEFAULT_TOP1_DROP
from dgcloud.gate.checks.table import CheckSpec
from dgcloud.gate.judge import Found, Judgement, with_acceptance
from dgcloud.gate.tiers import identity, judge_on_sets, settings_of, worst_by_identity
from dgcloud.schema.base_rules import BaseRules
from dgcloud.schema.contrast import AGREEMENT_FIGURES
from dgcloud.schema.metrics import METRICS, TAIL, Growth
from dgcloud.schema.policy import GatePolicy, GateSettings
from dgcloud.schema.summary import CellSummary
from dgcloud.schema.sweeps import plain_name
from dgcloud.schema.verdict import RuleChange, severity

_BASE_CHECKS = CheckSpec("base_rules", lambda evidence: (), "outputs")
_ANY_MODEL = ""
"""No model has this name, so it stands for those with no `gate` of their own."""


def with_base_rules(own: Judgement, cell: CellSummary, baselines: Baselines, rules: BaseRules) -> Judgement:
    """Adds what only the base's rules find. `baselines` are with the base's pin. All of it can be accepted."""
    # A case that is in no plan has no facts, and so no acceptance. `rules` hold its model in another way.
    if cell.is_unchanged_since_base or cell.facts is None or (cell.match and cell.match.has_new_outline):
        return own
    worst_own = worst_by_identity(own.findings)
    added: list[Found] = []
    theirs = judge_on_sets(cell, replace(baselines, acceptance=None), settings_of(cell, rules.policy))
    for check, finding in theirs.findings:
        if severity(finding.outcome) > worst_own.get(identity(check, finding), 0):
            message = f"By the rules of {rules.revision}, which this branch loosens: {finding.message}"
            added.append((replace(check, acceptable=True), replace(finding, message=message)))
    for planned in rules.checks.get(plain_name(cell.model), ()):
        added.append((_BASE_CHECKS, Finding(planned.outcome, planned.message, planned.name)))
    added += [(_BASE_CHECKS, finding) for finding in _too_few_samples(cell, rules)]
    accepted = with_acceptance(added, cell, baselines)
    waived = {identity(check, finding) for check, finding in own.findings if finding.is_waived}
    news = [found for found in accepted.findings if not (found[1].is_waived and identity(*found) in waived)]
    return Judgement([*news, *own.findings], own.acceptance or accepted.acceptance)


def rule_changes(rules: BaseRules, policy: GatePolicy) -> list[RuleChange]:
    changes = list(_loosened(rules.policy.suite, policy.suite, "gate"))
    models = sorted({*rules.policy.models, *policy.models})
    for model in models:
        table = "features" if model in rules.features else "models"
        own = _loosened(rules.policy.for_model(model), policy.for_model(model), f"{table}.{model}.gate")
        changes += [change for change in own if not _is_inherited(change, changes)]
    on_sets: list[RuleChange] = []
    for change in _loosened_on_sets(rules.policy, policy, models):
        if change not in on_sets and not _is_inherited(change, changes):
            on_sets.append(change)
    return [*changes, *on_sets, *rules.changes]


def _loosened_on_sets(before: GatePolicy, after: GatePolicy, models: Sequence[str]) -> Iterator[RuleChange]:
    """Follows each device, so that neither a set's new name nor a device's move to another set hides a change."""
    for name, device_set in (before.sets | after.sets).items():
        devices: list[str | None] = [*device_set.devices] or [None]
        if name not in after.sets:  # A device that another set has taken over is followed there.
            devices = [device for device in devices if not after.sets_of(device, [name], device_set.farm)]
        for device, model in product(devices, [_ANY_MODEL, *models]):
            earlier = before.on_sets(model, before.sets_of(device, [name], device_set.farm))
            for settings in earlier:
                yield from _loosened(settings, after.on_set(model, name), f"devices.{name}.gate")


def _too_few_samples(cell: CellSummary, rules: BaseRules) -> Iterator[Finding]:
    """Holds a change whose branch cut the timed loop so short that no tail or leak could show."""
    keys = rules.shortened.get(plain_name(cell.model))
    generates = cell.work is not None and cell.work.generates
    if keys and is_measured(cell) and cell.figure(TAIL) is None and not (generates or cell.is_feature):
        message = (
            "The model changed, "
            f"and with a lower {wording.some(keys)} it has too few samples to show occasional slow inferences."
        )
        yield Finding("inconclusive", message, remedy=f"Restore the [timing] that {rules.revision} has.")


def _is_inherited(change: RuleChange, listed: Sequence[RuleChange]) -> bool:
    """Whether it only repeats a change of [gate] or, on a set, of a model's or a feature's own `gate`."""
    sources = ("gate.", "models.", "features.") if change.key.startswith("devices.") else ("gate.",)
    return any(other.key.startswith(sources) and _move(other) == _move(change) for other in listed)


def _move(change: RuleChange) -> object:
    return change.key.rpartition(".")[2], change.before, change.after


def _loosened(before: GateSettings, after: GateSettings, table: str) -> Iterator[RuleChange]:
    for key in GateSettings.model_fields:
        old, new = getattr(before, key), getattr(after, key)
        if old != new and _is_looser(key, _in_effect(before, key, min), _in_effect(after, key, max)):
            yield RuleChange(key=f"{table}.{key}", before=old, after=new)


def _is_looser(key: str, old: float | None, new: float | None) -> bool:
    if old is None:  # A first threshold on the outputs replaces the default check of them.
        is_threshold = any(key == figure.key for figure in AGREEMENT_FIGURES)
        return is_threshold and not (key == "min_snr_db" and new is not None and new >= LEAST_SNR_DB)
    if new is None:
        return True
    return new < old if key.startswith("min_") else new > old


def _in_effect(settings: GateSettings, key: str, choose: Callable[[float, float], float]) -> float | None:
    """A key's value or, where it is not set, the figure that stands in its place. `choose` picks one of two."""
    defaults = {"detect_percent": settings.limit_percent, "max_top1_drop": DEFAULT_TOP1_DROP}
    defaults |= {str(metric.budget): bound for metric, bound in settings.default_budgets().items()}
    for metric in METRICS:
        if isinstance(rule := metric.compared, Growth) and rule.percent_key:
            defaults[rule.percent_key] = choose(rule.percent, rule.trained_percent or rule.percent)
    value: float | None = getattr(settings, key)
    return defaults.get(key) if value is None else value
