"""A candidate and its baseline, interleaved so that whatever disturbs one disturbs the other."""

from dgcloud.gate.early_end import has_passed
from dgcloud.host.measure.assignment import Assignment
from dgcloud.host.measure.paired_outputs import compare_outputs
from dgcloud.host.measure.subject import Loaded, Subject
from dgcloud.host.measure.timing import NS_PER_MS, NS_PER_SEC
from dgcloud.schema.metrics import FIRST
from dgcloud.schema.plan import Pairing
from dgcloud.schema.records import Block, Pairs, Slots

_MIN_BLOCKS = 2
_START_STRIDE = 0.618
"""How much further through the sequence each block starts. The golden ratio spreads any number of them evenly."""


def measure_pairs(assignment: Assignment, pairing: Pairing, baseline: Subject, candidate: Subject) -> Pairs:
    """All but the two models' memory, which needs a process for each."""
    with baseline.load() as loaded:
        backend = loaded.backend()
    own = assignment.case.baseline
    assert own
    pairs = Pairs(
        blocks=[],
        baseline_sha256=baseline.file.identity_sha256,
        baseline_size_bytes=baseline.file.size_bytes,
        baseline_backend=backend,
        changes=own.changes,
        compared_steps=0,
    )
    compare_outputs(pairs, baseline, candidate, assignment.sides[0].shared_workload, own)
    _run_blocks(pairs, {"A": baseline, "B": candidate}, pairing, assignment)
    return pairs


def _run_blocks(pairs: Pairs, subjects: dict[str, Subject], pairing: Pairing, assignment: Assignment) -> None:
    timer = subjects["B"].timer
    delays_secs = {"A": assignment.sides[0].run_delay_secs, "B": assignment.candidate.run_delay_secs}
    max_secs = assignment.case.timing.max_secs

    def run(letter: str, model: Loaded, count: int) -> list[int]:
        samples_ns = []
        for _ in range(count):
            samples_ns.append(model.time_next())
            if delays_secs[letter] > 0:
                timer.sleep(min(delays_secs[letter], max_secs))
        return samples_ns

    deadline_ns = timer.now_ns() + max_secs * NS_PER_SEC
    for order in pairing.orders:
        if len(pairs.blocks) >= _MIN_BLOCKS and timer.now_ns() > deadline_ns:
            break
        outer, inner = order[0], order[1]
        with subjects[inner].load(paired=True) as inner_model, subjects[outer].load(paired=True) as outer_model:
            # The outer model warms last, so each has one slot after its own work and one after the other's.
            models = {inner: inner_model, outer: outer_model}
            for letter, model in models.items():
                model.rewind(len(pairs.blocks) * _START_STRIDE % 1)
                run(letter, model, pairing.warmup_runs)
            slots: dict[str, list[list[int]]] = {"A": [], "B": []}
            for letter in order:
                slots[letter].append(run(letter, models[letter], pairing.samples_per_slot))
        block = Block(order=order, baseline_ns=slots["A"], candidate_ns=slots["B"])
        block.baseline_passes = models["A"].passes[pairing.warmup_runs :]
        block.candidate_passes = models["B"].passes[pairing.warmup_runs :]
        before_ns, after_ns = models["A"].first_ns, models["B"].first_ns
        if before_ns is not None and after_ns is not None:  # A generation has none.
            block.metrics[FIRST.name] = Slots(baseline=[[before_ns / NS_PER_MS]], candidate=[[after_ns / NS_PER_MS]])
        pairs.blocks.append(block)
        pairs.baseline_load_ns.append(models["A"].load_ns)
        pairs.candidate_load_ns.append(models["B"].load_ns)
        if pairing.early_end and not assignment.confirming and has_passed(pairs.blocks, pairing.early_end):
            break
