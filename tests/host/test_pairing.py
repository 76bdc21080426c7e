import itertools

import numpy as np
import pytest

from dgcloud.host.engines.onnx import OnnxRuntime
from dgcloud.host.execution import execute
from dgcloud.schema.plan import Pairing
from dgcloud.schema.records import Slots
from tests.host.plans import SteppingTimer, X
from tests.models import onnx_graph, onnx_identity, onnx_model

VECTOR = ("float32", [1, 16])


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


def test_a_slow_model_gets_two_blocks(plans, model):
    pairing, timer = Pairing(orders=["ABBA"] * 20), SteppingTimer(tick_ns=10**9)
    cell = plans.measure(plans.workload(model), baseline=model, pairing=pairing, timing={"max_secs": 1}, timer=timer)
    assert len(cell.pairs.blocks) == 2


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
    # Neither the case before it nor the runtime's import shows in a case's own figures.
    assert same.memory.loaded_bytes < 5e6
    assert 10e6 < same.memory.peak_bytes < 30e6


def test_the_blocks_reach_all_through_a_long_sequence(plans, tmp_path, monkeypatch):
    model = onnx_identity(tmp_path / "model.onnx", shape=(1, 16))
    steps = [plans.step({"x": np.full((1, 16), number, np.float32)}) for number in range(100)]
    timer, load = SteppingTimer(), OnnxRuntime.load

    def timed_by_its_step(engine, source):
        loaded = load(engine, source)
        bind = loaded.bind

        def infer(feeds):
            timer.ns += int(feeds[0].array[0, 0])
            return bind(feeds)()

        loaded.bind = lambda feeds: lambda: infer(feeds)
        return loaded

    monkeypatch.setattr(OnnxRuntime, "load", timed_by_its_step)
    workload = plans.workload(model, sequences=[steps])
    blocks = plans.measure(
        workload, baseline=model, pairing=Pairing(orders=["ABBA", "BAAB"] * 10), timer=timer
    ).pairs.blocks
    assert all(block.baseline_ns == block.candidate_ns for block in blocks)
    assert [block.baseline_ns[0][0] for block in blocks[:4]] == [3, 64, 26, 88]
    assert len({step for block in blocks for slot in block.baseline_ns for step in slot}) > 90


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
    bundle = plans.bundle(workload, baseline=model, pairing=Pairing(orders=[]))
    jobs = [record.pairs for _ in range(4) for record in execute(bundle) if record.type == "cell"]
    peaks_bytes = [memory.peak_bytes for job in jobs for memory in (job.baseline_memory, job.candidate_memory)]
    assert max(peaks_bytes) - min(peaks_bytes) < 3e6


def test_memory_that_only_a_late_step_needs_is_seen(plans, tmp_path):
    nodes = [("Expand", ["x", "shape"], ["wide"]), ("ReduceMax", ["wide"], ["y"], {"axes": [0]})]
    model = onnx_graph(tmp_path / "model.onnx", nodes, {"x": VECTOR, "shape": ("int64", [2])}, {"y": VECTOR})
    steps = [plans.step({"x": X, "shape": np.array([rows, 16])}) for rows in [1] * 9 + [1_000_000]]
    workload = plans.workload(model, sequences=[steps])
    bundle = plans.bundle(workload, baseline=model, pairing=Pairing(orders=[]))
    (cell,) = (each for each in execute(bundle) if each.type == "cell")
    assert min(cell.pairs.baseline_memory.peak_bytes, cell.pairs.candidate_memory.peak_bytes) > 60e6
