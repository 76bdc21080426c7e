"""Slow language models stay loaded between blocks, and two that do not fit in memory never meet there."""

import pytest

from dgcloud.host import machine
from dgcloud.host.measure import generating
from dgcloud.host.measure.assignment import Assignment
from dgcloud.host.measure.case_run import measure
from dgcloud.host.measure.timing import Timer
from tests.support.android import bench
from tests.support.language import quality_cases as cases


class Watched:
    """Notes each load in capitals and each generation in lower case. Time passes only in those."""

    def __init__(self, monkeypatch):
        self.events, self.held, self.most_held, self.ns = "", 0, 0, 0
        self.load_secs = lambda letter: 1
        watched = self

        class Load(generating._GeneratingLoad):
            def _open(self, source):
                self.letter = "A" if self._generating._is_baseline else "B"
                watched.note(self.letter, watched.load_secs(self.letter), held=1)
                return super()._open(source)

            def time_next(self):
                watched.note(self.letter.lower(), 10)
                return super().time_next()

            def release(self):
                watched.held -= 1
                super().release()

        monkeypatch.setattr(generating, "_GeneratingLoad", Load)
        monkeypatch.setattr("gc.collect", int)

    def note(self, event, secs, held=0):
        self.events, self.ns, self.held = self.events + event, self.ns + secs * 10**9, self.held + held
        self.most_held = max(self.most_held, self.held)

    def measure(self, bundle, index=0):
        case = bundle.plan.cases[index]
        case.pairing.orders, case.pairing.early_end = ["ABBA", "BAAB"] * 10, None
        assignment = Assignment(case, bundle.plan.sides(case), bundle.blobs)
        return measure(assignment, bundle.folder, Timer(now_ns=lambda: self.ns))


@pytest.fixture
def watched(monkeypatch):
    return Watched(monkeypatch)


def plan(project, max_secs):
    return bench.plan(project, cases.entries(project), timing=cases.TIMING | {"max_secs": max_secs})


def test_a_slow_pair_takes_six_blocks_on_three_loads_in_either_order(project, watched):
    pairs = watched.measure(plan(project, max_secs=150)).pairs
    assert watched.events.endswith("BAba" + "abbabaab" + "ABab" + "abbabaab" + "BAba" + "abbabaab")
    assert [(len(block.baseline_passes), len(block.candidate_passes)) for block in pairs.blocks] == [(2, 2)] * 6
    assert (len(pairs.baseline_load_ns), watched.held) == (3, 0)


def test_a_pair_with_time_to_spare_is_loaded_for_each_block(project, watched):
    pairs = watched.measure(plan(project, max_secs=380)).pairs
    assert len(pairs.blocks) == len(pairs.baseline_load_ns) == 7


def test_a_few_slow_loads_are_not_left_to_decide(project, watched):
    watched.load_secs = {"A": 1, "B": 3}.get
    pairs = watched.measure(plan(project, max_secs=150)).pairs
    assert (pairs.baseline_load_ns, pairs.candidate_load_ns) == ([10**9] * 6, [3 * 10**9] * 6)


def test_sides_that_do_not_fit_together_are_compared_just_as_fully(project, watched, monkeypatch):
    bundle = plan(project, max_secs=150)
    monkeypatch.setattr(machine, "ram_bytes", lambda: 2 * bundle.plan.workloads[0].file.size_bytes)
    cells = [watched.measure(bundle, case) for case in range(3)]
    assert (watched.most_held, watched.held) == (1, 0)
    assert watched.events.endswith("Aa" + "a" + "Bb" + "bb" + "Aa" + "a" + "Bb" + "b" + "Aa" + "aa" + "Bb" + "b")
    assert [len(cell.pairs.blocks) for cell in cells] == [6] * 3
    cases.assert_scored_as_numpy_does(cells)
