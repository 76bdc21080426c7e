"""Times the two sides of a pair in turns. A is the baseline, and B the candidate."""

from contextlib import ExitStack
from typing import Literal

from dgcloud.gate.early_end import has_passed
from dgcloud.host.measure.assignment import Assignment
from dgcloud.host.measure.runner import Loaded, Runner
from dgcloud.host.measure.timing import NS_PER_MS, StopRule
from dgcloud.schema.frames import NS_PER_SEC
from dgcloud.schema.metrics import FIRST
from dgcloud.schema.records import Block, LongRun, Pairs, Slots
from dgcloud.schema.timing import Pairing, Sparing


class Turns:
    def __init__(self, assignment: Assignment, pairing: Pairing, runners: dict[str, Runner], pairs: Pairs) -> None:
        self._pairing, self._runners, self._pairs = pairing, runners, pairs
        self._timer = runners["B"].timer
        self._delays_secs = {"A": assignment.sides[0].run_delay_secs, "B": assignment.candidate.run_delay_secs}
        self._max_secs = assignment.case.timing.max_secs
        self._early_end = None if assignment.confirming else pairing.early_end
        self._loads_ns = {"A": pairs.baseline_load_ns, "B": pairs.candidate_load_ns}
        self._loaded: dict[str, Loaded] = {}
        """In the order of loading."""
        self._releases = ExitStack()

    def add_blocks(self, *, holds_both: bool) -> None:
        pairing, blocks = self._pairing, self._pairs.blocks
        start_ns, limit_ns = self._timer.now_ns(), self._max_secs * NS_PER_SEC
        blocks_per_load = 1
        with self._releases:
            for order in pairing.orders:
                if len(blocks) >= pairing.min_blocks and self._timer.now_ns() - start_ns > limit_ns:
                    break
                if holds_both and len(blocks) % blocks_per_load == 0:
                    # The outer model warms last, so each has one slot after its own work and one after the other's.
                    # A load that is kept has both orders, so there the sides take turns at loading first.
                    self._load("".join(reversed(self._loaded)) if blocks_per_load > 1 else order[1] + order[0])
                blocks.append(self._block(order))
                is_slow = len(blocks) == 1 and pairing.min_blocks * (self._timer.now_ns() - start_ns) > limit_ns
                if is_slow and pairing.sparing:
                    blocks_per_load = pairing.sparing.blocks_per_load
                if self._early_end and has_passed(blocks, self._early_end):
                    break
        if pairing.sparing:
            self._settle_loads(pairing.sparing)

    def long_run(self, runs: int) -> LongRun:
        times = LongRun(baseline_ns=[], candidate_ns=[])
        with self._runners["A"].load(paired=True) as before, self._runners["B"].load(paired=True) as after:
            self._warm({"A": before, "B": after})
            for _ in StopRule(runs, self._max_secs).turns(self._timer):
                times.baseline_ns += self._run("A", before, 1)
                times.candidate_ns += self._run("B", after, 1)
        return times

    def _load(self, letters: str) -> None:
        """Loads and warms these sides, in place of any that are loaded."""
        self._releases.close()
        self._loaded = {}
        for letter in letters:
            self._loaded[letter] = self._releases.enter_context(self._runners[letter].load(paired=True))
            self._loads_ns[letter].append(self._loaded[letter].load_ns)
        self._warm(self._loaded)

    def _block(self, order: Literal["ABBA", "BAAB"]) -> Block:
        """Times four slots. A fast model goes round them again, so a brief disturbance hits both sides."""
        block = Block(order=order, baseline_ns=[[], []], candidate_ns=[[], []])
        slots = {"A": block.baseline_ns, "B": block.candidate_ns}
        passes = {"A": block.baseline_passes, "B": block.candidate_passes}
        deadline_ns = self._timer.now_ns() + self._pairing.rounds_secs * NS_PER_SEC
        for _ in range(self._pairing.max_rounds):
            for turn, letter in enumerate(order):
                model = self._ready(letter)
                model.passes.clear()
                slots[letter][turn // 2] += self._run(letter, model, self._pairing.samples_per_slot)
                passes[letter] += model.passes
            if self._timer.now_ns() >= deadline_ns:
                break
        first_ns = {letter: model.first_ns for letter, model in self._loaded.items() if model.first_ns is not None}
        if first_ns:  # A generation has none.
            before_ms, after_ms = first_ns["A"] / NS_PER_MS, first_ns["B"] / NS_PER_MS
            block.metrics[FIRST.name] = Slots(baseline=[[before_ms]], candidate=[[after_ms]])
        return block

    def _ready(self, letter: str) -> Loaded:
        """Loads a side in place of the other, unless it is loaded already."""
        if letter not in self._loaded:
            self._load(letter)
        return self._loaded[letter]

    def _settle_loads(self, sparing: Sparing) -> None:
        """Times further loads where the few that were kept disagree, because a disturbance may have hit them all."""
        while min(map(len, self._loads_ns.values())) < min(self._pairing.min_blocks, len(self._pairs.blocks)):
            quicker_ns, slower_ns = sorted(map(min, self._loads_ns.values()))
            if slower_ns <= sparing.load_ratio * quicker_ns:
                return
            for letter, runner in self._runners.items():
                with runner.load(paired=True) as loaded:
                    self._loads_ns[letter].append(loaded.load_ns)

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
