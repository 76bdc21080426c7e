"""Holds a branch's changes to the rules of its base too, and lists the rules that the branch loosens."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from dgcloud.gate import wording
from dgcloud.gate.baselines import Baselines
from dgcloud.gate.checks.agreement import LEAST_SNR_DB
from dgcloud.gate.checks.execution import is_measured
from dgcloud.gate.checks.findings import Finding
from dgcloud.gate.checks.outputs import DEFAULT_TOP1_DROP
from dgcloud.gate.checks.table import CheckSpec
from dgcloud.gate.judge import Found, Judgement, judge_cell, with_acceptance
from dgcloud.schema.base_rules import BaseRules
from dgcloud.schema.contrast import AGREEMENT_FIGURES
from dgcloud.schema.metrics import METRICS, TAIL, Growth
from dgcloud.schema.policy import GatePolicy, GateSettings
from dgcloud.schema.summary import CellSummary
from dgcloud.schema.sweeps import plain_name
from dgcloud.schema.verdict import RuleChange, severity

_BASE_CHECKS = CheckSpec("base_rules", lambda evidence: (), "outputs")


def with_base_rules(own: Judgement, cell: CellSummary, baselines: Baselines, rules: BaseRules) -> Judgement:
    """Adds what only the base's rules find. `baselines` are with the base's pin. All of it can be accepted."""
    # A case that is in no plan has no facts, and so no acceptance. `rules` hold its model in another way.
    if cell.is_unchanged_since_base or cell.facts is None:
        return own
    worst_own: dict[object, int] = {}
    for check, finding in own.findings:
        key = _identity(check, finding)
        worst_own[key] = max(worst_own.get(key, 0), severity(finding.outcome))

    added: list[Found] = []
    theirs = judge_cell(cell, replace(baselines, acceptance=None), rules.policy.for_model(cell.model))
    for check, finding in theirs.findings:
        if severity(finding.outcome) > worst_own.get(_identity(check, finding), 0):
            message = f"By the rules of {rules.revision}, which this branch loosens: {finding.message}"
            added.append((replace(check, acceptable=True), replace(finding, message=message)))
    for planned in rules.checks.get(plain_name(cell.model), ()):
        added.append((_BASE_CHECKS, Finding(planned.outcome, planned.message, planned.name)))
    added += [(_BASE_CHECKS, finding) for finding in _too_few_samples(cell, rules)]
    accepted = with_acceptance(added, cell, baselines)
    waived = {_identity(check, finding) for check, finding in own.findings if finding.is_waived}
    news = [found for found in accepted.findings if not (found[1].is_waived and _identity(*found) in waived)]
    return Judgement([*news, *own.findings], own.acceptance or accepted.acceptance)


def rule_changes(rules: BaseRules, policy: GatePolicy) -> list[RuleChange]:
    changes = list(_loosened(rules.policy.suite, policy.suite, "gate"))
    for model in sorted({*rules.policy.models, *policy.models}):
        own = _loosened(rules.policy.for_model(model), policy.for_model(model), f"models.{model}.gate")
        changes += [change for change in own if not _is_inherited(change, changes)]
    return [*changes, *rules.changes]


def _too_few_samples(cell: CellSummary, rules: BaseRules) -> Iterator[Finding]:
    """Holds a change whose branch cut the timed loop so short that no tail or leak could show."""
    keys = rules.shortened.get(plain_name(cell.model))
    generates = cell.work is not None and cell.work.generates
    if keys and is_measured(cell) and cell.figure(TAIL) is None and not generates:
        message = f"The model changed, and with a lower {wording.some(keys)} it has too few samples to show a tail."
        yield Finding("inconclusive", message, remedy=f"The timing of {rules.revision} would settle it.")


def _identity(check: CheckSpec, finding: Finding) -> object:
    return finding.name or check.name, finding.row, finding.baseline.kind if finding.baseline else None


def _is_inherited(change: RuleChange, listed: Sequence[RuleChange]) -> bool:
    return change.model_copy(update={"key": f"gate.{change.key.rpartition('.')[2]}"}) in listed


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
    for metric in METRICS:
        if isinstance(rule := metric.compared, Growth) and rule.percent_key:
            defaults[rule.percent_key] = choose(rule.percent, rule.trained_percent or rule.percent)
    value: float | None = getattr(settings, key)
    return defaults.get(key) if value is None else value
