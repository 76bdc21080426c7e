"""A candidate and its baseline, interleaved so that whatever disturbs one disturbs the other."""

import math
from collections.abc import Sequence
from statistics import median_low

from dgcloud.host import machine
from dgcloud.host.measure.assignment import Assignment
from dgcloud.host.measure.generating import GeneratingRunner
from dgcloud.host.measure.paired_outputs import compare_outputs
from dgcloud.host.measure.runner import Runner
from dgcloud.host.measure.turns import Turns
from dgcloud.schema.records import Backend, Pairs
from dgcloud.schema.timing import Pairing, TailCheck


def measure_pairs(
    assignment: Assignment, pairing: Pairing, baseline: Runner, candidate: Runner, solo_ns: Sequence[int]
) -> Pairs:
    """All but the two models' memory, which needs a process for each. `solo_ns` are the candidate's times alone."""
    with baseline.load() as loaded:
        pairs = _empty_pairs(assignment, loaded.backend())
    assert assignment.case.baseline
    holds_both = pairing.holds_both(machine.ram_bytes())
    if isinstance(baseline, GeneratingRunner):
        baseline.runs_alone = not holds_both
    compare_outputs(pairs, baseline, candidate, assignment.sides[0].shared_workload, assignment.case.baseline)
    turns = Turns(assignment, pairing, {"A": baseline, "B": candidate}, pairs)
    turns.add_blocks(holds_both=holds_both)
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
