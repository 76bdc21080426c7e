"""Which operators made a candidate slower than its baseline. docs/measuring.md has an outline."""

import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from statistics import median

from dgcloud.logs.figures import NS_PER_MS
from dgcloud.schema.records import Operator, Pairs
from dgcloud.schema.results import OperatorChange, OperatorChangeKind

MOST_CHANGES = 20

_LEAST_OWN_GROWTH = 0.15
_LEAST_OWN_GROWTH_OF_MAIN_CAUSE = 0.03
_MAIN_CAUSE_SHARE = 2 / 3
_LEAST_SHARE_OF_MODEL = 0.01
_LEAST_SHARE_OF_SLOW_DOWN = 0.1
_LEAST_GROWTH_NS = 5000  # Most profilers count whole microseconds.
_SAME_COST_RATIO = 1.2
_TWINS_TRIED = 8
_CPU_PROVIDERS = ("CPU", "CPUExecutionProvider")
_PARTITION = "partition"


@dataclass(frozen=True, eq=False)
class _Cost:
    """One operator, or several together, in each job."""

    name: str
    op_type: str | None
    on_cpu: bool
    medians_ns: tuple[int, ...]
    leasts_ns: tuple[int, ...]

    @property
    def median_ns(self) -> float:
        return median(self.medians_ns)

    @property
    def least_ns(self) -> int:
        """Other work on the device only ever adds time, so this is the steadiest figure."""
        return min(self.leasts_ns)


@dataclass(frozen=True)
class _Match:
    before: _Cost | None
    after: _Cost

    @property
    def growth_ns(self) -> int:
        return self.after.least_ns - (self.before.least_ns if self.before else 0)


@dataclass(frozen=True)
class _Noise:
    """Tells growth from what two profiles of one model differ by."""

    drift: float
    """How much slower the device was for the candidate's profile, as judged by the interleaved blocks."""
    slow_down_ns: float
    model_ns: float

    @property
    def floor_ns(self) -> float:
        shares_ns = (_LEAST_SHARE_OF_MODEL * self.model_ns, _LEAST_SHARE_OF_SLOW_DOWN * self.slow_down_ns)
        return max(_LEAST_GROWTH_NS, *shares_ns)

    def same_cost(self, before: _Cost, after: _Cost) -> bool:
        low_ns, high_ns = sorted((before.least_ns, before.least_ns * self.drift))
        return low_ns / _SAME_COST_RATIO <= after.least_ns <= high_ns * _SAME_COST_RATIO

    def grew(self, before: _Cost | None, after: _Cost) -> bool:
        if before is None:
            return after.least_ns >= self.floor_ns
        # One lucky inference of the baseline's must not make all of the candidate's look slow.
        expected_ns = median(before.leasts_ns) * max(1, self.drift)
        growth_ns = after.least_ns - expected_ns
        is_main_cause = 0 < _MAIN_CAUSE_SHARE * self.slow_down_ns <= growth_ns
        least_growth = _LEAST_OWN_GROWTH_OF_MAIN_CAUSE if is_main_cause else _LEAST_OWN_GROWTH
        scatter_ns = min(before.medians_ns) - before.least_ns
        if growth_ns < max(self.floor_ns, least_growth * expected_ns, scatter_ns / 2):
            return False
        rises = [new > old for old, new in zip(before.leasts_ns, after.leasts_ns, strict=True)]
        return sum(rises) > len(rises) / 2 and after.median_ns > before.median_ns


def operator_changes(jobs: Sequence[Pairs]) -> list[OperatorChange]:
    """Lists the operators that got slower.

    The largest growth first. None without both sides' profiles, or where the two are of unlike runtimes.
    """
    profiled = [job for job in jobs if job.baseline_profile and job.candidate_profile]
    if not profiled or _vocabulary(profiled[0].baseline_profile) != _vocabulary(profiled[0].candidate_profile):
        return []
    befores = _costs([job.baseline_profile for job in profiled])
    afters = _costs([job.candidate_profile for job in profiled])
    noise = _noise(jobs, befores, afters)
    if noise is None:
        return []
    matches, gone = _match(befores, afters, noise)
    # What an accelerator runs as one partition is in no profile, until it falls back.
    was_hidden = any(before.op_type == _PARTITION for before in befores)
    new = [match.after for match in matches if match.before is None]
    if gone and new and not noise.grew(_total(gone), _total(new)):
        matches = [match for match in matches if match.before]  # They only took the place of others.
    grown = [match for match in matches if noise.grew(match.before, match.after)]
    if sum(match.growth_ns for match in grown) < noise.slow_down_ns / 2:
        grown += _grown_types(befores, afters, grown, noise)
    changes = [_change(match, was_hidden) for match in grown]
    changes.sort(key=lambda change: (change.baseline_ms or 0) - (change.candidate_ms or 0))
    return changes[:MOST_CHANGES]


def _grown_types(
    befores: Sequence[_Cost], afters: Sequence[_Cost], named: Sequence[_Match], noise: _Noise
) -> Iterator[_Match]:
    """Yields the operator types that grew. Many operators may each have grown too little to be named."""
    taken = {cost for match in named for cost in (match.before, match.after)}
    summed_types = {match.after.op_type for match in named if match.after not in afters}
    named_types = {match.after.op_type for match in named}
    old_by_type = _by_type(before for before in befores if before not in taken)
    new_by_type = _by_type(after for after in afters if after not in taken)
    has_replacements = not old_by_type.keys() <= new_by_type.keys()
    for op_type, news in new_by_type.items():
        olds = old_by_type[op_type]
        if len(news) < 2 or op_type in summed_types or (has_replacements and not olds):
            continue
        after = _total(news, f"{'other' if op_type in named_types else 'all'} {op_type}")
        before = _total(olds) if olds else None
        if noise.grew(before, after):
            yield _Match(before, after)


def _vocabulary(profile: Sequence[Operator]) -> str:
    """Says whose operator names a profile uses.

    LiteRT and TFLite share their operators' names; no other two runtimes do.
    """
    provider = profile[0].provider
    if provider is None:
        return "pytorch"
    return "onnx" if provider.endswith("ExecutionProvider") else "tflite"


def _costs(profiles: Sequence[Sequence[Operator]]) -> list[_Cost]:
    """Operators with one name and type count as one."""
    parts: dict[tuple[str, str | None], list[_Cost]] = defaultdict(list)
    for job, profile in enumerate(profiles):
        for operator in profile:
            name, op_type = _identity(operator)
            medians_ns, leasts_ns = [0] * len(profiles), [0] * len(profiles)
            medians_ns[job] = operator.median_ns or 0
            leasts_ns[job] = medians_ns[job] if operator.min_ns is None else operator.min_ns
            on_cpu = operator.provider in _CPU_PROVIDERS
            parts[name, op_type].append(_Cost(name, op_type, on_cpu, tuple(medians_ns), tuple(leasts_ns)))
    return [_total(costs) for costs in parts.values()]


def _identity(operator: Operator) -> tuple[str, str | None]:
    """Returns the key by which operators are matched.

    A partition's name holds a number or a hash that any edit changes, so a provider's partitions count as one.
    """
    provider = (operator.provider or "").removesuffix("ExecutionProvider")
    if provider.lower() in ("", "cpu", "xnnpack"):
        return operator.name, operator.op_type
    return provider, _PARTITION


def _total(costs: Sequence[_Cost], name: str | None = None) -> _Cost:
    if len(costs) == 1:
        return costs[0]
    return replace(
        costs[0],
        name=name or costs[0].name,
        on_cpu=all(cost.on_cpu for cost in costs),
        medians_ns=tuple(map(sum, zip(*(cost.medians_ns for cost in costs), strict=True))),
        leasts_ns=tuple(map(sum, zip(*(cost.leasts_ns for cost in costs), strict=True))),
    )


def _noise(jobs: Sequence[Pairs], befores: Sequence[_Cost], afters: Sequence[_Cost]) -> _Noise | None:
    """None where the candidate was no slower, so that there is nothing to explain."""
    ratios = []
    for block in (block for job in jobs for block in job.blocks):
        before_ns = min((time_ns for slot in block.baseline_ns for time_ns in slot), default=0)
        after_ns = min((time_ns for slot in block.candidate_ns for time_ns in slot), default=0)
        if before_ns > 0 and after_ns > 0:
            ratios.append(after_ns / before_ns)
    model_ns = sum(cost.least_ns for cost in befores)
    if not ratios or not model_ns or median(ratios) < 1 + _LEAST_SHARE_OF_MODEL:
        return None
    profiled_ratio = sum(cost.least_ns for cost in afters) / model_ns
    return _Noise(profiled_ratio / median(ratios), (median(ratios) - 1) * model_ns, model_ns)


def _match(befores: Sequence[_Cost], afters: Sequence[_Cost], noise: _Noise) -> tuple[list[_Match], list[_Cost]]:
    """Returns the candidate's operators that may have changed, and the baseline's that are gone."""
    old_names = {before.name for before in befores}
    shared_count = sum(after.name in old_names for after in afters)
    names_hold = shared_count >= min(len(befores), len(afters)) / 2
    old_by_type, new_by_type = _by_type(befores), _by_type(afters)
    matches: list[_Match] = []
    gone: list[_Cost] = []
    for op_type in old_by_type | new_by_type:
        olds, news = old_by_type[op_type], new_by_type[op_type]
        if names_hold:
            olds, news = _unsettled(olds, news, noise)
        if not news:
            gone += olds
        elif not olds:
            matches += [_Match(None, new) for new in news]
        elif names_hold:
            matches += _match_within_type(olds, news)
        else:
            matches.append(_as_totals(olds, news, f"all {op_type}"))
    # An operator that was quantised or fused differently keeps its name, and changes its type.
    gone_by_name = {cost.name: cost for cost in gone}
    matches = [
        match if match.before else _Match(gone_by_name.pop(match.after.name, None), match.after) for match in matches
    ]
    return matches, list(gone_by_name.values())


def _by_type(costs: Iterable[_Cost]) -> defaultdict[str | None, list[_Cost]]:
    grouped = defaultdict(list)
    for cost in costs:
        grouped[cost.op_type].append(cost)
    return grouped


def _unsettled(olds: Sequence[_Cost], news: Sequence[_Cost], noise: _Noise) -> tuple[list[_Cost], list[_Cost]]:
    """Sets aside the operators of one type that cost what they did: under the same name, or else under another."""
    left = {old.name: old for old in olds}
    new_names = {new.name for new in news}
    if new_names == left.keys():
        return list(olds), list(news)
    moved = []
    for new in news:
        old = left.get(new.name)
        if old and noise.same_cost(old, new) and not noise.grew(old, new):
            del left[new.name]
        else:
            moved.append(new)
    unsettled = []
    by_cost = sorted(left.values(), key=attrgetter("least_ns"))
    for new in moved:
        place = bisect(by_cost, new.least_ns, key=attrgetter("least_ns"))
        nearest = by_cost[max(0, place - _TWINS_TRIED) : place + _TWINS_TRIED]
        twins = [old for old in nearest if noise.same_cost(old, new) and _may_have_become(old, new, new_names)]
        if twins:
            by_cost.remove(min(twins, key=lambda old: abs(old.least_ns - new.least_ns)))
        else:
            unsettled.append(new)
    return by_cost, unsettled


def _may_have_become(old: _Cost, new: _Cost, new_names: set[str]) -> bool:
    """Whether `new` may be `old` under another name.

    Some exporters number their nodes, so that an insertion gives each later one its predecessor's name.
    """
    if old.name not in new_names:
        return True
    return old.name != new.name and re.sub(r"\d+|_", "", old.name) == re.sub(r"\d+|_", "", new.name)


def _match_within_type(olds: Sequence[_Cost], news: Sequence[_Cost]) -> Iterator[_Match]:
    left = {old.name: old for old in olds}
    nameless = []
    for new in news:
        if new.name in left:
            yield _Match(left.pop(new.name), new)
        else:
            nameless.append(new)
    if left and nameless:
        yield _as_totals(list(left.values()), nameless, f"{len(nameless)} renamed {news[0].op_type}")
    else:
        yield from (_Match(None, new) for new in nameless)


def _as_totals(olds: Sequence[_Cost], news: Sequence[_Cost], name: str) -> _Match:
    return _Match(_total(olds), _total(news, name))


def _change(match: _Match, was_hidden: bool) -> OperatorChange:
    before, after = match.before, match.after
    kind: OperatorChangeKind = "grew" if before else "appeared"
    was_accelerated = not before.on_cpu if before else was_hidden
    if after.on_cpu and was_accelerated:
        kind = "fell_back"
    return OperatorChange(
        name=after.name,
        type=after.op_type,
        baseline_ms=before.median_ns / NS_PER_MS if before else 0.0,
        candidate_ms=after.median_ns / NS_PER_MS,
        kind=kind,
    )
