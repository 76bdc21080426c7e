"""A candidate and its baseline, interleaved so that whatever disturbs one disturbs the other."""

from dgcloud.host.measure.comparison import Comparison, array_at, locate
from dgcloud.host.measure.subject import Loaded, Subject
from dgcloud.host.measure.timing import NS_PER_SEC
from dgcloud.schema.plan import Pairing, Timing
from dgcloud.schema.records import Block, OutputError, Pairs

_MIN_BLOCKS = 2


def measure_pairs(baseline: Subject, candidate: Subject, pairing: Pairing, timing: Timing) -> Pairs:
    """All but the two models' memory, which needs a process for each."""
    first_step = candidate.workload.sequences[0][0]
    with baseline.load() as loaded:
        backend, wanted = loaded.backend(), loaded.outputs(baseline.feeds(first_step))
    with candidate.load() as loaded:
        given = loaded.outputs(candidate.feeds(first_step))
    difference: list[OutputError] = []
    for position, output in enumerate(wanted):
        if output.array is not None:
            comparison = Comparison(output.name)
            comparison.compare(array_at(given, locate(given, output.name, position)), output.array, tolerance=None)
            difference.append(comparison.result())

    pairs = Pairs(
        blocks=[],
        baseline_sha256=baseline.file.identity_sha256,
        baseline_size_bytes=baseline.file.size_bytes,
        baseline_backend=backend,
        output_difference=difference,
    )
    _run_blocks(pairs, {"A": baseline, "B": candidate}, pairing, timing)
    return pairs


def _run_blocks(pairs: Pairs, subjects: dict[str, Subject], pairing: Pairing, timing: Timing) -> None:
    timer = subjects["B"].timer

    def run(model: Loaded, count: int) -> list[int]:
        samples_ns = []
        for _ in range(count):
            samples_ns.append(model.time_next())
            if timing.run_delay_secs > 0:
                timer.sleep(timing.run_delay_secs)
        return samples_ns

    deadline_ns = timer.now_ns() + timing.max_secs * NS_PER_SEC
    for order in pairing.orders:
        if len(pairs.blocks) >= _MIN_BLOCKS and timer.now_ns() > deadline_ns:
            break
        outer, inner = order[0], order[1]
        with subjects[inner].load() as inner_model, subjects[outer].load() as outer_model:
            # The outer model warms last, so each has one slot after its own work and one after the other's.
            models = {inner: inner_model, outer: outer_model}
            for model in models.values():
                run(model, pairing.warmup_runs)
            slots: dict[str, list[list[int]]] = {"A": [], "B": []}
            for letter in order:
                slots[letter].append(run(models[letter], pairing.samples_per_slot))
        pairs.blocks.append(Block(order=order, baseline_ns=slots["A"], candidate_ns=slots["B"]))
        pairs.baseline_load_ns.append(models["A"].load_ns)
        pairs.candidate_load_ns.append(models["B"].load_ns)
