import itertools
import sys

import numpy as np
import pytest

from dgcloud.host.engines.onnx import OnnxRuntime
from dgcloud.host.execution import execute
from dgcloud.host.measure.assignment import Assignment
from dgcloud.host.process.child import Child
from dgcloud.schema.records import Memory, Slots
from dgcloud.schema.timing import LeakCheck, Pairing, TailCheck
from dgcloud.schema.workloads import Walk
from tests.support.host.plans import SteppingTimer, X
from tests.support.models import onnx_graph, onnx_identity, onnx_model

VECTOR = ("float32", [1, 16])


def cells_of(bundle):
    return [record for record in execute(bundle) if record.type == "cell"]


def test_each_block_loads_warms_and_times_in_its_order(plans, model, tmp_path, monkeypatch):
    workload, old = plans.workload(model), onnx_model(tmp_path / "old.onnx", seed=1)
    timer, events, load = SteppingTimer(), [], OnnxRuntime.load

    def spying_load(engine, source):
        letter = "A" if source.path.name == plans.file(old).blob.sha256 else "B"
        events.append(letter)
        loaded = load(engine, source)
        bind = loaded.bind

        def infer(call):
            events.append(letter.lower())
            timer.ns += {"A": 100, "B": 115}[letter]
            return call()

        loaded.bind = lambda feeds: lambda: infer(bind(feeds))
        return loaded

    monkeypatch.setattr(OnnxRuntime, "load", spying_load)
    pairing = Pairing(orders=["ABBA", "BAAB"], samples_per_slot=2, warmup_runs=1)
    pairs = plans.measure(workload, baseline=old, pairing=pairing, timer=timer).pairs
    assert "".join(events).endswith("BA" + "ba" + "aabbbbaa" + "AB" + "ab" + "bbaaaabb")
    assert [(block.order, block.baseline_ns, block.candidate_ns) for block in pairs.blocks] == [
        (order, [[100, 100]] * 2, [[115, 115]] * 2) for order in pairing.orders
    ]
    assert pairs.blocks[0].metrics == {"first_ms": Slots(baseline=[[100e-6]], candidate=[[115e-6]])}
    assert len(pairs.baseline_load_ns) == len(pairs.candidate_load_ns) == 2


@pytest.mark.parametrize(("tick_ns", "rounds"), [(1000, 25), (10**9, 1)])
def test_only_a_fast_models_block_goes_round_its_slots_again(plans, model, tick_ns, rounds):
    pairing, timer = Pairing(orders=["ABBA"], max_rounds=25), SteppingTimer(tick_ns=tick_ns)
    (block,) = plans.measure(plans.workload(model), baseline=model, pairing=pairing, timer=timer).pairs.blocks
    assert np.shape([block.baseline_ns, block.candidate_ns]) == (2, 2, 3 * rounds)


def test_a_slow_model_gets_six_blocks(plans, model):
    pairing, timer = Pairing(orders=["ABBA"] * 20), SteppingTimer(tick_ns=10**9)
    cell = plans.measure(plans.workload(model), baseline=model, pairing=pairing, timing={"max_secs": 1}, timer=timer)
    assert len(cell.pairs.blocks) == 6


def test_outputs_are_compared_with_the_baselines(plans, tmp_path):
    old = onnx_identity(tmp_path / "old.onnx", shape=(1, 16))
    new = onnx_graph(tmp_path / "new.onnx", [("Neg", ["x"], ["z"])], {"x": VECTOR}, {"z": VECTOR})
    cell = plans.measure(plans.workload(new), baseline=old, pairing=Pairing(orders=["ABBA"]))
    assert [(output.name, output.passed, output.max_abs_error) for output in cell.pairs.output_difference] == [
        ("y", True, 2)
    ]


def test_a_baseline_that_cannot_run_fails_the_cell_by_name(plans, model, tmp_path):
    old = onnx_model(tmp_path / "old.onnx", width=8)
    cell = plans.measure(plans.workload(model), baseline=old, pairing=Pairing(orders=["ABBA"]))
    assert (cell.status, cell.calls) == ("failed", None)
    assert cell.error.startswith("The baseline: ")


def test_memory_grows_only_where_growth_was_planted(plans, tmp_path):
    def spreading(name, megabytes):
        """Small on disk; its one large tensor exists only during an inference."""
        nodes = [("Expand", ["x", "shape"], ["wide"]), ("ReduceMax", ["wide"], ["y"], {"axes": [0]})]
        shape = np.array([megabytes * 1_000_000 // 64, 16])
        return onnx_graph(tmp_path / f"{name}.onnx", nodes, {"x": VECTOR}, {"y": VECTOR}, {"shape": shape})

    old = spreading("old", 10)
    workloads = [plans.workload(spreading(*new)) for new in (("grown", 50), ("same", 10))]
    records = execute(plans.bundle(*workloads, baseline=old, pairing=Pairing(orders=["ABBA"], samples_per_slot=1)))
    grown, same = (record for record in records if record.type == "cell")
    assert grown.pairs.candidate_memory.peak_bytes - grown.pairs.baseline_memory.peak_bytes > 39e6
    assert same.pairs.candidate_memory.peak_bytes == pytest.approx(same.pairs.baseline_memory.peak_bytes, abs=1e6)
    assert same.memory == same.pairs.candidate_memory
    # Neither the case before it nor the runtime's import shows in a case's own figures.
    assert same.memory.loaded_bytes < 5e6
    assert 10e6 < same.memory.peak_bytes < 30e6


@pytest.fixture
def scripted(monkeypatch):
    """Makes a timer by which an inference takes `time_ns(feeds, count)`. `count` starts at 1 with each load."""

    def timer_for(time_ns):
        timer, load = SteppingTimer(), OnnxRuntime.load

        def scripted_load(engine, source):
            loaded = load(engine, source)
            bind, counts = loaded.bind, itertools.count(1)

            def infer(feeds):
                timer.ns += time_ns(feeds, next(counts))
                return bind(feeds)()

            loaded.bind = lambda feeds: lambda: infer(feeds)
            return loaded

        monkeypatch.setattr(OnnxRuntime, "load", scripted_load)
        return timer

    return timer_for


def test_every_loop_walks_from_step_0_and_carries_state_within_a_sequence(plans, tmp_path, scripted):
    one = ("float32", [1])
    model = onnx_graph(tmp_path / "sum.onnx", [("Add", ["x", "state"], ["y"])], {"x": one, "state": one}, {"y": one})
    sequences = [
        [plans.step({"x": np.float32([x]), "state": np.float32([0])})] * count for x, count in [(1, 5), (7, 2), (10, 3)]
    ]
    workload = plans.workload(model, sequences=sequences, carry={"y": "state"}, walk=Walk(sequences=[0, 2]))
    timer = scripted(lambda feeds, count: int(sum(feed.array[0] for feed in feeds)))
    pairing = Pairing(orders=["ABBA", "BAAB"], samples_per_slot=4)
    timing = {"num_runs": 9, "whole_walks": True}
    cell = plans.measure(workload, baseline=model, pairing=pairing, timing=timing, timer=timer)
    assert (cell.work.timed_steps, cell.calls.samples_ns) == (8, [1, 2, 3, 4, 5, 10, 20, 30] * 2)
    for block in cell.pairs.blocks:
        assert block.baseline_ns == block.candidate_ns == [[1, 2, 3, 4], [5, 10, 20, 30]]


@pytest.mark.parametrize(("slow_ns", "max_secs", "runs"), [(200, 1, 0), (201, 1, 100), (1000, 8e-6, 12)])
def test_a_long_run_is_taken_only_for_a_tail(plans, model, scripted, slow_ns, max_secs, runs):
    timer = scripted(lambda feeds, count: 100 if count % 3 else slow_ns)
    pairing = Pairing(orders=["ABBA"], warmup_runs=3, tail_check=TailCheck())
    options = {"pairing": pairing, "timing": {"max_secs": max_secs}}
    long_run = plans.measure(plans.workload(model), baseline=model, timer=timer, **options).pairs.long_run
    if runs:
        assert long_run.baseline_ns == long_run.candidate_ns == ([100, 100, slow_ns] * 34)[:runs]
    else:
        assert long_run is None


def test_a_model_that_frees_large_blocks_as_it_loads_has_one_peak(plans, tmp_path):
    """ONNX Runtime frees a convolution's first weights in an order that follows their addresses."""
    widths = [64, 64, 128, 128, 256, 256, 256, 512, 512, 512, 512]
    rng, nodes, weights = np.random.default_rng(0), [], {}
    for layer, (before, after) in enumerate(itertools.pairwise(widths)):
        weights[f"w{layer}"] = rng.random((after, before, 3, 3), np.float32) / 1000
        nodes.append(("Conv", [f"x{layer}", f"w{layer}"], [f"x{layer + 1}"], {"pads": [1] * 4}))
    ends = {"x0": ("float32", [1, 64, 2, 2])}, {f"x{len(nodes)}": ("float32", [1, 512, 2, 2])}
    model = onnx_graph(tmp_path / "convolutions.onnx", nodes, *ends, weights)
    workload = plans.workload(model, {"x0": np.ones((1, 64, 2, 2), np.float32)})
    (paired,) = cells_of(plans.bundle(workload, baseline=model, pairing=Pairing(orders=[])))
    memories = [paired.pairs.baseline_memory, paired.pairs.candidate_memory]
    assert max(memory.leak_bytes for memory in memories) < 8000
    if sys.platform == "linux":
        memories += [cell.memory for cell in cells_of(plans.bundle(*[workload] * 4))]
    assert {memory.method for memory in memories} == {"own process"}
    peaks_bytes = [memory.peak_bytes for memory in memories]
    assert max(peaks_bytes) - min(peaks_bytes) < 3e6


def assignment_of(bundle):
    (case,) = bundle.plan.cases
    return Assignment(case, bundle.plan.sides(case), bundle.blobs)


@pytest.mark.parametrize(
    ("runs", "steps", "growth_bytes", "is_checked"),
    [(24, 1, 16_000, False), (24, 1, 16_001, True), (23, 1, 0, True), (24, 25, 0, True), (24, 1, None, True)],
)
def test_only_a_long_timed_loop_that_did_not_grow_spares_the_leak_check(
    plans, model, runs, steps, growth_bytes, is_checked
):
    workload, timing = plans.workload(model, sequences=[[plans.step({"x": X})] * steps]), {"num_runs": runs}
    cell = plans.measure(workload, timing=timing)
    cell.memory = Memory(leak_bytes=growth_bytes)
    assignment = assignment_of(plans.bundle(workload, baseline=model, pairing=Pairing(orders=[])))
    assert assignment.leak_check_after(cell) == (LeakCheck() if is_checked else None)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
@pytest.mark.parametrize(("rows", "is_taken"), [(1, True), (5_000_000, False)])
def test_only_a_small_models_memory_is_taken_beside_its_checks(plans, tmp_path, rows, is_taken):
    nodes = [("Expand", ["x", "shape"], ["wide"]), ("Gather", ["wide", "first"], ["y"])]
    inputs = {"x": VECTOR, "shape": ("int64", [2])}
    model = onnx_graph(tmp_path / "model.onnx", nodes, inputs, {"y": VECTOR}, {"first": np.array([0])})
    workload = plans.workload(model, {"x": X, "shape": np.array([rows, 16])})
    assignment = assignment_of(plans.bundle(workload, timing={"num_runs": 1, "warmup_runs": 0}))
    with Child("onnx", "dgcloud.host.measure.case_run") as child:
        cell, (footprint,) = child.call("measure_with_footprints", assignment, child.folder)
    assert cell.accuracy.passed
    assert (footprint is not None) == is_taken


def test_memory_that_only_a_late_step_needs_is_seen(plans, tmp_path):
    nodes = [("Expand", ["x", "shape"], ["wide"]), ("ReduceMax", ["wide"], ["y"], {"axes": [0]})]
    model = onnx_graph(tmp_path / "model.onnx", nodes, {"x": VECTOR, "shape": ("int64", [2])}, {"y": VECTOR})
    steps = [plans.step({"x": X, "shape": np.array([rows, 16])}) for rows in [1] * 9 + [1_000_000]]
    workload = plans.workload(model, sequences=[steps])
    bundle = plans.bundle(workload, baseline=model, pairing=Pairing(orders=[], leak_check=LeakCheck(runs=1)))
    (cell,) = cells_of(bundle)
    assert min(cell.pairs.baseline_memory.peak_bytes, cell.pairs.candidate_memory.peak_bytes) > 60e6
