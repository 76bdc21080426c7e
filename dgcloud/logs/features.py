"""Completes a feature's result from its record and its windows."""

from collections.abc import Mapping

from dgcloud.logs.curves import curve_of, frame_times, stretch_levels_ms, sustained_metrics
from dgcloud.logs.energy import energy_of
from dgcloud.logs.figures import NS_PER_MS
from dgcloud.schema.curves import FeatureResult, MemberResult
from dgcloud.schema.energy import EnergyResult
from dgcloud.schema.frames import FeatureFacts
from dgcloud.schema.metrics import DECODE, ENERGY, GROSS_ENERGY, METRICS
from dgcloud.schema.records import Block, FeatureRecord, Pairs, Slots, SustainedRun
from dgcloud.schema.results import Result

_KEPT_WHEN_UNSUPPORTED = ("conditions", "model_size_bytes", "work", "attempts", "baseline", "facts", "source")


def add_feature(result: Result, record: FeatureRecord) -> None:
    """Adds the curves. Only a run that is whole also gets figures, so a part of one can pass no budget."""
    facts, run, baseline = record.facts, record.candidate, record.baseline
    result.backend = None  # Each member has its own.
    result.feature = FeatureResult(
        secs=facts.secs,
        fps=facts.fps,
        members=_members(facts, run),
        curve=curve_of(run.windows),
        baseline_curve=curve_of(baseline.windows),
    )
    if result.status == "ok" and not (run.windows and run.is_whole and baseline.is_whole):
        result.status, result.error = "failed", "A part of its curve is damaged, or not in the log."
    if result.status != "ok":
        return
    result.latency_ms = frame_times(run.windows)
    result.load_ms = run.load_ns / NS_PER_MS
    result.first_ms = run.first_ns / NS_PER_MS
    result.memory = run.memory
    result.metrics = sustained_metrics(run.windows, facts)
    token_times_ms = [member.mean_ms for member in result.feature.members if member.generates]
    if len(token_times_ms) == 1 and token_times_ms[0]:
        result.metrics[DECODE.name] = 1000 / token_times_ms[0]
    is_emulator = bool(result.conditions.emulator)
    if run.rail_readings is not None:
        result.energy = energy_of(run, facts, is_emulator=is_emulator)
        result.metrics |= _energy_metrics(result.energy)
    if baseline.windows:
        baseline_figures = sustained_metrics(baseline.windows, facts)
        baseline_figures |= _energy_metrics(energy_of(baseline, facts, is_emulator=is_emulator))
        result.pairs = [_pairs(record, result.metrics, baseline_figures)]


def held_to_members(result: Result, cells: Mapping[tuple[str, str], Result]) -> Result:
    """Makes a feature unsupported where one of its models is, in its own cell on the device.

    Some fall-backs show only in the runtime's log, which in a feature does not say of which model it speaks.
    """
    members = result.feature.members if result.feature and result.status == "ok" else []
    for member in members:
        own = cells.get((member.model, member.scenario))
        if own and own.status == "unsupported":
            kept = {key: getattr(result, key) for key in _KEPT_WHEN_UNSUPPORTED}
            return Result(**result.names(), **kept, status="unsupported", error=f"{member.model}: {own.error}")
    return result


def _energy_metrics(energy: EnergyResult) -> dict[str, float]:
    if energy.above_idle_mj is None or energy.gross_mj is None:
        return {}
    return {ENERGY.name: energy.above_idle_mj, GROSS_ENERGY.name: energy.gross_mj}


def _members(facts: FeatureFacts, run: SustainedRun) -> list[MemberResult]:
    members = [MemberResult(**dict(name)) for name in facts.members]
    frames = sum(sum(window.counts) for window in run.windows)
    for member, backend in zip(members, run.backends, strict=False):
        member.backend = backend
    for member, sums_ns in zip(members, zip(*(each.members_ns for each in run.windows), strict=False), strict=False):
        member.mean_ms = sum(sums_ns) / frames / NS_PER_MS
    return members


def _pairs(record: FeatureRecord, figures: dict[str, float], baseline_figures: dict[str, float]) -> Pairs:
    """Holds each stretch of the candidate's run against the same stretch of the baseline's."""
    facts, run, baseline = record.facts, record.candidate, record.baseline
    before_ms, after_ms = stretch_levels_ms(curve_of(baseline.windows)), stretch_levels_ms(curve_of(run.windows))
    if len(before_ms) != len(after_ms):  # One had so few frames that only the whole runs compare.
        before_ms, after_ms = [sum(before_ms) / len(before_ms)], [sum(after_ms) / len(after_ms)]
    blocks = []
    for before, after in zip(before_ms, after_ms, strict=True):
        before_ns, after_ns = round(before * NS_PER_MS), round(after * NS_PER_MS)
        blocks.append(Block(order="apart", baseline_ns=[[before_ns]], candidate_ns=[[after_ns]]))
    pairs = Pairs(
        blocks=blocks,
        baseline_sha256=facts.baseline_sha256 or "",
        baseline_size_bytes=facts.baseline_size_bytes or 0,
        baseline_memory=baseline.memory,
        candidate_memory=run.memory,
        changes=facts.changes,
    )
    for name in (metric.name for metric in METRICS):
        if name in figures and name in baseline_figures:
            pairs.metrics[name] = Slots(baseline=[[baseline_figures[name]]], candidate=[[figures[name]]])
    return pairs
