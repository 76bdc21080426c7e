"""How long a case should take on a phone, and what jobs should cost."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from dgcloud.runs.journal import JobEntry, PlannedCase
from dgcloud.schema.base import Document
from dgcloud.schema.energy import CACHE_SECS, IDLE_SECS
from dgcloud.schema.frames import NS_PER_SEC
from dgcloud.schema.generation import Generation
from dgcloud.schema.plan import Case, Side
from dgcloud.schema.planned import CaseFacts
from dgcloud.schema.settings import Budget
from dgcloud.schema.timing import Pairing

# Assumed, not measured on phones. A model's `expected_ms` replaces the first two.
PHONE_SLOWDOWN = 3.0
UNKNOWN_INFERENCE_MS = 100.0
PREFILL_SPEED_UP = 4.0
CASE_OVERHEAD_SECS = 1.0
PROCESS_START_SECS = 1.0
# A time-out loses a paid job, so it is many times the estimate; but a hung job is billed until then.
LIMIT_FACTOR = 6.0
PAIRED_MODELS = 2
SLOTS_PER_BLOCK = 4
LOADS_APART = 3
"""The most in a block, where the two sides do not fit in memory together."""
MEMORY_ROUNDS = 2
SOLO_LOOPS = 2
PAIRED_LOOPS = 3
"""With `SOLO_LOOPS`, how many loops may take `max_secs`: warm-up and timing; then blocks, a long run and memory."""
EARLY_BLOCKS = 10
"""What an unchanged cell takes on average, under the harsh noise of docs/statistics.md."""


@dataclass(frozen=True)
class _Pace:
    inference_secs: float
    load_secs: float
    passage_secs: float
    """To load a language model and score it."""
    holds_both: bool


def plan_case(case: Case, sides: list[Side], facts: CaseFacts, load_secs: float, ram_bytes: int | None) -> PlannedCase:
    """`ram_bytes` is the memory of the smallest device, where that is known."""
    workload = sides[-1].workload
    known_ms = workload.expected_ms or (facts.host_ms and facts.host_ms * PHONE_SLOWDOWN)
    inference_secs = (known_ms or UNKNOWN_INFERENCE_MS) / 1000
    passage_secs = 0.0
    if generation := workload.generation:  # Its known time is a decode step's.
        load_secs += inference_secs * len(generation.filler) / PREFILL_SPEED_UP
        passage_secs = load_secs + inference_secs * _decode_steps(generation.passage) if generation.passage else 0
        inference_secs *= _decode_steps(generation)
    pairing = case.pairing
    pace = _Pace(inference_secs, load_secs, passage_secs, holds_both=pairing is None or pairing.holds_both(ram_bytes))
    estimate_secs = _case_secs(case, sides, pace, len(pairing.orders) if pairing else 0)
    early_secs = None
    if pairing and pairing.early_end:
        early_secs = _case_secs(case, sides, pace, EARLY_BLOCKS)
    timing = case.timing
    longest_secs = SOLO_LOOPS * timing.max_secs + estimate_secs
    longest_secs += (LIMIT_FACTOR - 1) * _launches_secs(case, len(sides), load_secs + inference_secs)
    if pairing:  # The first blocks run however long they take.
        first_blocks_secs = _blocks_secs(case, pairing, sides, pace, pairing.min_blocks)
        longest_secs += PAIRED_LOOPS * timing.max_secs + (LIMIT_FACTOR - 1) * first_blocks_secs
    working_secs = min(longest_secs, estimate_secs * LIMIT_FACTOR) if known_ms else longest_secs
    return PlannedCase(
        **dict(facts),
        loop=case.loop,
        hang_secs=timing.hang_secs,
        estimate_secs=estimate_secs,
        early_estimate_secs=early_secs,
        limit_secs=working_secs,
        wait_secs=max(timing.cool_down_max_secs, timing.charge_max_secs),
    )


def plan_feature(
    case: Case, sides: Sequence[Side], facts: CaseFacts, load_secs: float, earlier: Sequence[PlannedCase]
) -> PlannedCase:
    """`sides` are the candidate's stages, `load_secs` is for all of them, and `earlier` are the cases before it."""
    frames, timing = case.frames, case.timing
    assert frames
    versions = 2 if frames.baseline else 1
    frame_secs = 0.0
    for side, host_ms in zip(sides, facts.member_ms, strict=True):
        generation = side.workload.generation
        known_ms = side.workload.expected_ms or (host_ms and host_ms * PHONE_SLOWDOWN)
        frame_secs += (known_ms or UNKNOWN_INFERENCE_MS) / 1000 * (_decode_steps(generation) if generation else 1)
    warm_up_secs = min(max(timing.warmup_min_secs, max(1, timing.warmup_runs) * frame_secs), timing.max_secs)
    extra_secs = CASE_OVERHEAD_SECS + 2 * load_secs + warm_up_secs + frame_secs  # One load proves the back end.
    run_secs = frames.pace.length_ns / NS_PER_SEC + extra_secs
    idle_secs = CACHE_SECS + IDLE_SECS if frames.energy else 0  # The wait for a new reading comes first.
    run_secs += idle_secs

    estimate_secs = min(frames.rest_secs, sum(each.estimate_secs for each in earlier)) + run_secs
    if frames.baseline:
        estimate_secs += min(frames.rest_secs, run_secs) + timing.cool_down_max_secs + run_secs
    longest_secs = frames.rest_secs + timing.cool_down_max_secs + run_secs + (LIMIT_FACTOR - 1) * extra_secs
    longest_secs = versions * (longest_secs + idle_secs)  # Idling ends only with a new reading too.
    if launches_secs := _launches_secs(case, versions, load_secs + frame_secs):
        estimate_secs += versions * load_secs + launches_secs + min(frames.rest_secs, launches_secs)
        longest_secs += frames.rest_secs + timing.cool_down_max_secs + LIMIT_FACTOR * launches_secs
    return PlannedCase(
        **dict(facts),
        loop=case.loop,
        hang_secs=timing.hang_secs,
        estimate_secs=estimate_secs,
        limit_secs=longest_secs,
        wait_secs=max(timing.cool_down_max_secs, timing.charge_max_secs),
        is_feature=True,
        rails_secs=estimate_secs if frames.needs_rails else versions * idle_secs,
    )


def _launches_secs(case: Case, versions: int, first_result_secs: float) -> float:
    """Estimates a case's launches. One fills the caches, and each round has a first and a later one."""
    if not case.launches:
        return 0
    each_secs = versions * (PROCESS_START_SECS + first_result_secs)
    round_secs = 2 * each_secs
    return each_secs + min(case.launches * round_secs, case.timing.max_secs + round_secs)


def _decode_steps(generation: Generation) -> float:
    """How many decode steps take as long as the whole generation."""
    return generation.new_tokens + len(generation.prompt) / PREFILL_SPEED_UP


def _case_secs(case: Case, sides: list[Side], pace: _Pace, blocks: int) -> float:
    timing, inference_secs, load_secs = case.timing, pace.inference_secs, pace.load_secs
    workload = sides[-1].workload

    def loop_secs(runs: int, min_secs: float) -> float:
        wanted_secs = max(min_secs, runs * (inference_secs + timing.run_delay_secs))
        return min(wanted_secs, timing.max_secs + inference_secs)

    pass_loads = len(workload.sequences) if workload.stateful else 1
    pass_secs = pass_loads * load_secs + len(workload.steps()) * inference_secs + pace.passage_secs
    secs = CASE_OVERHEAD_SECS + (timing.load_runs + 3 * timing.compile_runs) * load_secs + pass_secs
    secs += _launches_secs(case, len(sides), load_secs + inference_secs)
    steps = len(workload.timed_steps())
    timed_runs = steps * math.ceil(timing.num_runs / steps) if timing.whole_walks else timing.num_runs
    secs += loop_secs(timing.warmup_runs, timing.warmup_min_secs) + loop_secs(timed_runs, timing.min_secs)
    if pairing := case.pairing:
        secs += PAIRED_MODELS * pass_secs  # Comparing the outputs.
        late_steps = max(0, steps - pairing.warmup_runs)
        secs += MEMORY_ROUNDS * PAIRED_MODELS * late_steps * inference_secs
        if workload.generation:  # Here even the warm-up of a round counts.
            secs += MEMORY_ROUNDS * PAIRED_MODELS * (load_secs + inference_secs)
        secs += _blocks_secs(case, pairing, sides, pace, blocks)
    return secs


def _blocks_secs(case: Case, pairing: Pairing, sides: list[Side], pace: _Pace, blocks: int) -> float:
    """Returns the time of up to so many blocks."""
    call_secs = pace.inference_secs + max(side.run_delay_secs for side in sides)
    round_secs = SLOTS_PER_BLOCK * pairing.samples_per_slot * call_secs
    slots_secs = max(round_secs, min(pairing.max_rounds * round_secs, pairing.rounds_secs))
    loads = PAIRED_MODELS if pace.holds_both else LOADS_APART
    loading_secs = loads * (pace.load_secs + pairing.warmup_runs * call_secs)
    max_secs = case.timing.max_secs
    if pairing.sparing and pace.holds_both and pairing.min_blocks * (loading_secs + slots_secs) > max_secs:
        loading_secs /= pairing.sparing.blocks_per_load
    block_secs = loading_secs + slots_secs
    return min(blocks * block_secs, max(pairing.min_blocks * block_secs, max_secs + block_secs))


class Cost(Document):
    device_minutes: int
    """On paid farms, rounded up for each device as they bill it."""
    usd: float | None
    """Null where a farm has no price by the minute. Free allowances are not subtracted."""

    def over(self, budget: Budget) -> str | None:
        """Which limit it breaks, in words."""
        if budget.max_device_minutes is not None and self.device_minutes > budget.max_device_minutes:
            return (
                f"{self.device_minutes} device minutes, over budget.max_device_minutes = {budget.max_device_minutes:g}"
            )
        if budget.max_cost_usd is not None and self.usd is not None and self.usd > budget.max_cost_usd:
            return f"${self.usd:.2f}, over budget.max_cost_usd = {budget.max_cost_usd:g}"
        return None


def cost_of(paid_jobs: Iterable[JobEntry]) -> Cost:
    billed = []
    for job in paid_jobs:
        for price in [device.usd_per_hour for device in job.devices] or [None]:
            billed.append((math.ceil(job.estimate_secs / 60), price))
    return priced(billed)


def priced(billed: Sequence[tuple[int, float | None]]) -> Cost:
    """Adds up minutes, each with its device's price by the hour."""
    usd = round(sum(minutes * (price or 0) / 60 for minutes, price in billed), 4)
    has_a_price = not billed or any(price is not None for _, price in billed)
    return Cost(device_minutes=sum(minutes for minutes, _ in billed), usd=usd if has_a_price else None)
