"""A candidate and its baseline, interleaved so that whatever disturbs one disturbs the other."""

import math
from collections.abc import Sequence
from statistics import median_low

from dgcloud.gate.early_end import has_passed
from dgcloud.host.measure.assignment import Assignment
from dgcloud.host.measure.paired_outputs import compare_outputs
from dgcloud.host.measure.runner import Loaded, Runner
from dgcloud.host.measure.timing import NS_PER_MS, NS_PER_SEC, StopRule
from dgcloud.schema.metrics import FIRST
from dgcloud.schema.records import Backend, Block, LongRun, Pairs, Slots
from dgcloud.schema.timing import Pairing, TailCheck


def measure_pairs(
    assignment: Assignment, pairing: Pairing, baseline: Runner, candidate: Runner, solo_ns: Sequence[int]
) -> Pairs:
    """All but the two models' memory, which needs a process for each. `solo_ns` are the candidate's times alone."""
    with baseline.load() as loaded:
        pairs = _empty_pairs(assignment, loaded.backend())
    assert assignment.case.baseline
    compare_outputs(pairs, baseline, candidate, assignment.sides[0].shared_workload, assignment.case.baseline)
    turns = _Turns(assignment, pairing, {"A": baseline, "B": candidate})
    turns.add_blocks(pairs)
    if pairing.tail_check and _has_tail(solo_ns, pairing.tail_check):
        pairs.long_run = turns.long_run(pairing.tail_check.runs)
    return pairs


def observe_baseline(assignment: Assignment, baseline: Runner) -> Pairs:
    """Shows the back end that the baseline runs on, where the candidate is unsupported."""
    with baseline.load() as loaded:
        loaded.time_next()
        return _empty_pairs(assignment, loaded.backend())


def _empty_pairs(assignment: Assignment, baseline_backend: Backend) -> Pairs:
    assert assignment.case.baseline
    file = assignment.sides[0].workload.file
    return Pairs(
        blocks=[],
        baseline_sha256=file.identity_sha256,
        baseline_size_bytes=file.size_bytes,
        baseline_backend=baseline_backend,
        changes=assignment.case.baseline.changes,
        compared_steps=0,
    )


def _has_tail(samples_ns: Sequence[int], check: TailCheck) -> bool:
    rank = math.ceil(len(samples_ns) * check.percentile / 100)
    return sorted(samples_ns)[rank - 1] > check.ratio * median_low(samples_ns)


class _Turns:
    """Times the two sides in turns. A is the baseline, and B the candidate."""

    def __init__(self, assignment: Assignment, pairing: Pairing, runners: dict[str, Runner]) -> None:
        self._pairing, self._runners = pairing, runners
        self._timer = runners["B"].timer
        self._delays_secs = {"A": assignment.sides[0].run_delay_secs, "B": assignment.candidate.run_delay_secs}
        self._max_secs = assignment.case.timing.max_secs
        self._early_end = None if assignment.confirming else pairing.early_end

    def add_blocks(self, pairs: Pairs) -> None:
        deadline_ns = self._timer.now_ns() + self._max_secs * NS_PER_SEC
        for order in self._pairing.orders:
            if len(pairs.blocks) >= self._pairing.min_blocks and self._timer.now_ns() > deadline_ns:
                break
            block = Block(order=order, baseline_ns=[], candidate_ns=[])
            before, after = self._fill(block)
            pairs.blocks.append(block)
            pairs.baseline_load_ns.append(before.load_ns)
            pairs.candidate_load_ns.append(after.load_ns)
            if self._early_end and has_passed(pairs.blocks, self._early_end):
                break

    def long_run(self, runs: int) -> LongRun:
        times = LongRun(baseline_ns=[], candidate_ns=[])
        with self._runners["A"].load(paired=True) as before, self._runners["B"].load(paired=True) as after:
            self._warm({"A": before, "B": after})
            for _ in StopRule(runs, self._max_secs).turns(self._timer):
                times.baseline_ns += self._run("A", before, 1)
                times.candidate_ns += self._run("B", after, 1)
        return times

    def _fill(self, block: Block) -> tuple[Loaded, Loaded]:
        """Runs a block, and returns the baseline's load and the candidate's."""
        outer, inner = block.order[0], block.order[1]
        with self._runners[inner].load(paired=True) as first, self._runners[outer].load(paired=True) as second:
            # The outer model warms last, so each has one slot after its own work and one after the other's.
            models = {inner: first, outer: second}
            self._warm(models)
            slots = self._time_rounds(block.order, models)
        for letter, slot in zip(block.order, slots, strict=True):
            (block.baseline_ns if letter == "A" else block.candidate_ns).append(slot)
        before, after = models["A"], models["B"]
        block.baseline_passes = before.passes[self._pairing.warmup_runs :]
        block.candidate_passes = after.passes[self._pairing.warmup_runs :]
        if before.first_ns is not None and after.first_ns is not None:  # A generation has none.
            before_ms, after_ms = before.first_ns / NS_PER_MS, after.first_ns / NS_PER_MS
            block.metrics[FIRST.name] = Slots(baseline=[[before_ms]], candidate=[[after_ms]])
        return before, after

    def _time_rounds(self, order: str, models: dict[str, Loaded]) -> list[list[int]]:
        """Times a block's four slots. A fast model goes round them again, so a brief disturbance hits both sides."""
        slots: list[list[int]] = [[] for _ in order]
        deadline_ns = self._timer.now_ns() + self._pairing.rounds_secs * NS_PER_SEC
        for _ in range(self._pairing.max_rounds):
            for letter, slot in zip(order, slots, strict=True):
                slot.extend(self._run(letter, models[letter], self._pairing.samples_per_slot))
            if self._timer.now_ns() >= deadline_ns:
                break
        return slots

    def _warm(self, models: dict[str, Loaded]) -> None:
        for letter, model in models.items():
            self._run(letter, model, self._pairing.warmup_runs)
            model.rewind()

    def _run(self, letter: str, model: Loaded, count: int) -> list[int]:
        samples_ns = []
        for _ in range(count):
            samples_ns.append(model.time_next())
            if self._delays_secs[letter] > 0:
                self._timer.sleep(min(self._delays_secs[letter], self._max_secs))
        return samples_ns
