"""One plan, executed by the Java harness and by the host: both follow docs/measuring.md."""

import numpy as np
import onnxruntime
import pytest

from dgcloud.host.execution import execute
from dgcloud.logs.agreement import agreement_of
from dgcloud.schema.records import CellRecord
from tests import models
from tests.android import bench
from tests.suite.test_noise import ROWS, cascade

pytestmark = pytest.mark.android


def echo(folder, name, pairs, **table):
    """A model that returns its input, with a sequence for each (actual steps, expected steps) of `pairs`."""
    shape, dtype = pairs[0][0][0].shape, pairs[0][0][0].dtype.name
    models.onnx_identity(folder / f"{name}.onnx", dtype, shape)
    sequences = []
    for number, sides in enumerate(pairs):
        for side, steps in zip("xy", sides, strict=True):
            for step, values in enumerate(steps):
                np.save(folder / f"{name}-{number}-{side}{step}.npy", values)
        files = {side: {side: {"file": f"{name}-{number}-{side}*.npy"}} for side in "xy"}
        sequences.append({"inputs": files["x"], "outputs": files["y"]})
    return {"file": f"{name}.onnx", "sequences": sequences, "atol": 0.001, **table}


def floats(*values):
    return np.array(values, np.float32)


def accuracy_tables(folder):
    vector = {"x": ("float32", [2])}
    models.onnx_graph(folder / "root.onnx", [("Sqrt", ["x"], ["y"])], vector, {"y": vector["x"]})
    root = {"file": "root.onnx", "inputs": {"x": {"values": [1, -1]}}}
    nodes = [("Add", ["x", "state"], ["total"])]
    models.onnx_graph(folder / "sum.onnx", nodes, vector | {"state": vector["x"]}, {"total": vector["x"]})
    for step in range(3):
        np.save(folder / f"total{step}.npy", floats(1, 2) * (step + 1))
    summing = {"steps": 3, "outputs": {"total": {"file": "total*.npy"}}}
    return [
        root | {"name": "nan", "outputs": {"y": {"values": [1, 2]}}},
        root | {"name": "nan-unchecked", "reference": "none"},
        echo(folder, "undershoot", [([floats(0), floats(1)], [floats(5), floats(1)])]),
        echo(folder, "infinite", [([floats(np.inf, 1)], [floats(np.inf, 1)])]),
        echo(folder, "huge", [([np.array([2**62])], [np.array([2**62 + 1])])]),
        echo(folder, "half", [([np.array([6e-8, -65504], "f2")], [np.array([0, -65472], "f2")])]),
        {
            "file": "sum.onnx",
            "stateful": True,
            "carry": {"total": "state"},
            "inputs": {"x": {"values": [1, 2]}, "state": {"constant": 0}},
            "sequences": [summing, summing],
        },
    ]


def noise_tables(folder):
    """A quantised model against goldens that other rounding gave, and against wrong ones; and outputs near zero."""
    x = np.random.default_rng(0).uniform(-0.5, 0.5, ROWS[1]).astype(np.float32)
    np.save(folder / "rows.npy", x)
    cascade(folder / "cascade.onnx")
    tables = []
    for name, changes in {"rounded": {"gain": 1.002}, "broken": {"zeroed": 4}}.items():
        session = onnxruntime.InferenceSession(cascade(folder / f"{name}.onnx", **changes))
        np.save(folder / f"{name}.npy", session.run(None, {"x": x})[0])
        files = {"inputs": {"x": {"file": "rows.npy"}}, "outputs": {"y": {"file": f"{name}.npy"}}}
        tables.append({"file": "cascade.onnx", "name": name, **files})
    return [*tables, {"file": models.onnx_model(folder / "faint.onnx", scale=1e-3).name}]


def score_tables(folder):
    """Outputs of one score, and scores in an output that the baseline has in another place."""
    paired = {"timing": {"paired_blocks": 2}}
    (folder / "binary.txt").write_text("0\n1\n1\n0\n")
    models.onnx_identity(folder / "one.onnx", shape=[1, 1])

    def single(name, values, **keys):
        dataset = {"inputs": {"x": {"values": values}}, "labels": "binary.txt"}
        return {"name": name, "file": "one.onnx", "dataset": dataset, "evaluator": {"kind": "top_k", **keys}}

    tensor = ("float32", [1, 2])
    for name, outputs in {"second": ["other", "scores"], "first": ["scores", "other"]}.items():
        nodes = [("Neg", ["x"], ["other"]), ("Identity", ["x"], ["scores"])]
        models.onnx_graph(folder / f"{name}.onnx", nodes, {"x": tensor}, dict.fromkeys(outputs, tensor))
    second = single("second", [[1, 0], [0, 1], [0, 1], [0, 1]], output="scores")
    return [
        single("sigmoid", [0.4, 0.6, 0.9, 0.7]) | paired | {"baseline": "one.onnx"},
        single("logit", [-2, 0.1, 3, 0.2]),
        single("percent", [40, 60, 90, 70]),
        single("threshold", [40, 60, 90, 70], threshold=50),
        second | paired | {"file": "second.onnx", "baseline": "first.onnx"},
    ]


def evaluator_tables(folder):
    models.onnx_identity(folder / "scores.onnx", shape=[1, 6])
    for step in range(4):
        np.save(folder / f"sample{step}.npy", floats([6, 5, 4, 3, 2, 2]))
    (folder / "labels.txt").write_text("0\n0\n2\n5\n")
    scores = {"file": "scores.onnx", "dataset": {"inputs": {"x": {"file": "sample*.npy"}}, "labels": "labels.txt"}}
    speech = np.ones((4, 49), np.float32)
    spoken = speech + np.r_[9, np.full(39, 2), np.zeros(7), 0.02, 0].astype(np.float32)
    phones = np.eye(5, dtype=np.float32)
    heard = [phones[[0, 1, 2, 3]], phones[[4, 0, 1, 2]]], [phones[[1, 2, 3, 4]], phones[[0, 1, 2, 3]]]
    return [
        *score_tables(folder),
        scores | {"name": "top", "evaluator": {"kind": "top_k", "expected_top1": 0.51}},
        scores | {"name": "top-low", "evaluator": {"kind": "top_k", "expected_top1": 0.52}},
        echo(folder, "mel", [([speech], [speech]), ([spoken], [speech])], evaluator={"kind": "mel_cep_log_f0"}),
        echo(folder, "phones", [heard], evaluator={"kind": "phone_error_rate"}),
        echo(folder, "phones-near", [([phones * 3], [phones])], evaluator={"kind": "phone_error_rate"}),
    ]


def timing_tables(folder):
    net = {"file": models.onnx_model(folder / "net.onnx").name}
    models.onnx_model(folder / "old.onnx", seed=1)
    models.onnx_model(folder / "light.onnx", layers=1, width=2048)
    models.onnx_model(folder / "heavy.onnx", layers=4, width=2048)
    timings = {
        "endless": {"num_runs": 100_000_000, "max_secs": 0.5},
        "counted": {"num_runs": 1000, "max_samples": 100, "warmup_runs": 7, "load_runs": 2},
        "cold": {"warmup_runs": 0},
        "paused": {"num_runs": 4, "run_delay": 0.05},
        "lasting": {"num_runs": 1, "min_secs": 0.3},
    }
    return [
        *(net | {"name": name, "timing": timing} for name, timing in timings.items()),
        net | {"name": "paired", "baseline": "old.onnx", "profile": True, "timing": {"paired_blocks": 8}},
        {"file": "heavy.onnx", "baseline": "light.onnx", "timing": {"paired_blocks": 2}},
    ]


def output_tables(folder):
    """Models that differ from their baselines, with a data set whose first sample hides it."""
    tensor = ("float32", [1, 4])
    models.onnx_identity(folder / "plain.onnx")
    models.onnx_graph(folder / "clipped.onnx", [("Relu", ["x"], ["y"])], {"x": tensor}, {"y": tensor})
    models.onnx_model(folder / "zeros.onnx", scale=0)
    for name, operator in (("largest", "ArgMax"), ("smallest", "ArgMin")):
        nodes = [(operator, ["x"], ["y"], {"axis": 1})]
        models.onnx_graph(folder / f"{name}.onnx", nodes, {"x": tensor}, {"y": ("int64", [1, 1])})
    np.save(folder / "signs.npy", np.float32([[1, 2, 3, 4], [-4, -3, -2, -1], [0, 0, 0, 0]]))
    paired = {"timing": {"paired_blocks": 2}}
    data = paired | {"dataset": {"inputs": {"x": {"file": "signs.npy"}}}}
    (folder / "signs.txt").write_text("3\n3\n1\n")
    labelled = data["dataset"] | {"labels": "signs.txt"}
    np.save(folder / "detections.npy", np.float32([[300, 200, 0.5, -0.5], [40, 90, 0.25, 1]]))
    detections = paired | {"dataset": {"inputs": {"x": {"file": "detections.npy"}}}}
    models.onnx_graph(folder / "floored.onnx", [("Floor", ["x"], ["y"])], {"x": tensor}, {"y": tensor})
    return [
        detections | {"file": "floored.onnx", "baseline": "plain.onnx"},
        data | {"file": "clipped.onnx", "baseline": "plain.onnx"},
        data | {"file": "smallest.onnx", "baseline": "largest.onnx"},
        data | {"name": "labelled", "file": "clipped.onnx", "baseline": "plain.onnx", "dataset": labelled},
        paired | {"file": "zeros.onnx", "baseline": "net.onnx"},
    ]


def interface_tables(folder):
    """Outputs that are lost, renamed or infinite."""
    tensor = ("float32", [1, 4])

    def model(name, **operators):
        nodes = [(operator, ["x"], [output]) for output, operator in operators.items()]
        return models.onnx_graph(folder / f"{name}.onnx", nodes, {"x": tensor}, dict.fromkeys(operators, tensor)).name

    def dataset(name, *samples):
        np.save(folder / f"{name}.npy", np.float32(samples))
        return {"timing": {"paired_blocks": 6}, "dataset": {"inputs": {"x": {"file": f"{name}.npy"}}}}

    late_zero = dataset("late-zero", [1, -1, 1, 1], [1, 0, -1, 1])
    zeros = dataset("all-zeros", [0] * 4, [0] * 4)
    inverse, same = model("inverse", y="Reciprocal"), model("same", y="Identity")
    return [
        late_zero | {"file": model("lost", b="Abs"), "baseline": model("two", a="Neg", b="Abs")},
        late_zero | {"file": model("renamed", c="Abs", a="Neg"), "baseline": "two.onnx"},
        late_zero | {"name": "overflows", "file": inverse, "baseline": same},
        late_zero | {"name": "mended", "file": same, "baseline": inverse},
        zeros | {"name": "all-infinite", "file": inverse, "baseline": same},
        zeros | {"name": "all-mended", "file": same, "baseline": inverse},
    ]


def carried_tables(folder):
    """A cache that doubles at every step, to 8 MB."""
    cache = ("float32", ["length"])
    nodes = [("Concat", ["cache", "cache"], ["longer"], {"axis": 0})]
    models.onnx_graph(folder / "doubling.onnx", nodes, {"cache": cache}, {"longer": cache})
    table = {"file": "doubling.onnx", "baseline": "doubling.onnx", "carry": {"longer": "cache"}, "reference": "none"}
    table |= {"inputs": {"cache": {"shape": [256]}}, "sequences": [{"steps": 13}, {"steps": 2}]}
    return [table | {"timing": {"paired_blocks": 6}}]


UNEVEN = [np.random.default_rng(length).normal(1e9, 1, (2, length)) for length in (5, 3, 4)]
LARGE = np.random.default_rng(0).normal(0, [1, 3], (2, 250_000, 2)).astype(np.float32)


def centred_tables(folder):
    """Samples of several lengths, whose mean dwarfs their variation; and more values than are followed."""
    tables = []
    for name, samples, shape in (("uneven", UNEVEN, [2, "length"]), ("large", LARGE, [250_000, 2])):
        tensor = (samples[0].dtype.name, shape)
        models.onnx_graph(folder / f"{name}-old.onnx", [("Neg", ["x"], ["y"])], {"x": tensor}, {"y": tensor})
        models.onnx_graph(folder / f"{name}.onnx", [("Add", ["x", "x"], ["y"])], {"x": tensor}, {"y": tensor})
        sequences = []
        for number, sample in enumerate(samples):
            np.save(folder / f"{name}{number}.npy", sample)
            sequences.append({"inputs": {"x": {"file": f"{name}{number}.npy", "shape": sample.shape}}})
        tables.append({"file": f"{name}.onnx", "baseline": f"{name}-old.onnx", "sequences": sequences})
    return [table | {"timing": {"paired_blocks": 6}} for table in tables]


@pytest.fixture(scope="module")
def cells(tmp_path_factory):
    folder = tmp_path_factory.mktemp("contract")
    makers = (
        accuracy_tables,
        noise_tables,
        evaluator_tables,
        timing_tables,
        output_tables,
        interface_tables,
        centred_tables,
        carried_tables,
    )
    bundle = bench.plan(folder, [table for make in makers for table in make(folder)])
    on_host = [record for record in execute(bundle) if isinstance(record, CellRecord)]
    sides = {"android": bench.execute(bundle).records.cells.values(), "host": on_host}
    return {side: {cell.model: cell for cell in found} for side, found in sides.items()}


@pytest.fixture(params=["android", "host"])
def cell(request, cells):
    return cells[request.param]


WORDING = {"problem": True, "outputs": {"__all__": {"problem"}}}


def figures(cell):
    """All that depends on neither the clock, the process nor the wording."""
    accuracy, pairs = cell.accuracy, cell.pairs
    errors = [accuracy, *accuracy.outputs, *(pairs.output_difference if pairs else ())]
    return {
        "identity": cell.model_dump(
            include={"case", "scenario", "model_sha256", "model_size_bytes", "status", "backend"}
        ),
        "work": cell.work,
        "baseline outputs": pairs and pairs.baseline_outputs,
        "samples": (accuracy.samples, pairs and pairs.disputed_samples),
        "varies": (accuracy.varies, pairs and pairs.baseline_varies),
        "agreement": agreement_of([pairs]).model_dump(exclude=WORDING) if pairs else {},
        "loads": len(cell.load_ns),
        "outputs": [output.name for output in accuracy.outputs],
        "reference": (accuracy.reference, accuracy.enforced),
        "passed": [error.passed for error in errors],
        "undecided": [error.undecided for error in errors],
        "errors": dict(enumerate(figure for error in errors for figure in (error.max_abs_error, error.mse))),
        "metrics": accuracy.metrics,
        "operators": sorted((operator.op_type, operator.provider, operator.count) for operator in cell.profile),
        "pairs": pairs and (pairs.baseline_sha256, [block.order for block in pairs.blocks]),
    }


def close_to(figure):
    if isinstance(figure, dict):
        return {name: close_to(value) for name, value in figure.items()}
    return pytest.approx(figure, rel=1e-9, abs=1e-4) if isinstance(figure, float) else figure


def test_both_give_the_same_records(cells):
    assert cells["android"].keys() == cells["host"].keys()
    for model, on_host in cells["host"].items():
        android, host = figures(cells["android"][model]), figures(on_host)
        for key in ("errors", "metrics", "agreement"):
            host[key] = close_to(host[key])
        assert android == host, model


def test_nan_fails_even_with_nothing_to_compare(cell):
    for accuracy in (cell["nan"].accuracy, cell["nan-unchecked"].accuracy):
        assert (accuracy.passed, accuracy.max_abs_error) == (False, None)
        assert "NaN" in accuracy.problem


def test_errors_are_absolute_and_exact(cell):
    undershoot = cell["undershoot"].accuracy
    assert (undershoot.passed, undershoot.max_abs_error, undershoot.mse) == (False, 5, 12.5)
    assert (cell["huge"].accuracy.passed, cell["huge"].accuracy.max_abs_error) == (False, 1)
    assert cell["half"].accuracy.max_abs_error == 32
    assert (cell["infinite"].accuracy.passed, cell["infinite"].accuracy.max_abs_error) == (True, 0)


def test_state_is_carried_within_a_sequence_and_not_across(cell):
    assert (cell["sum"].accuracy.passed, cell["sum"].accuracy.max_abs_error) == (True, 0)


def test_a_quantised_models_own_noise_passes_and_a_fault_does_not(cell):
    rounded = cell["rounded"].accuracy
    assert (rounded.passed, rounded.undecided) == (True, None)
    assert rounded.max_abs_error > 0.2  # The most that the fixed tolerance allows any value.
    assert "RMS error" in cell["broken"].accuracy.problem


def test_outputs_near_zero_are_undecided(cell):
    assert (cell["faint"].accuracy.passed, cell["faint"].accuracy.undecided) == (True, "near_zero")


def test_top_k(cell):
    assert list(cell["top"].accuracy.metrics.values()) == [0.5, 0.5, 0.75, 0.75, 0.75]
    assert cell["top"].accuracy.passed
    assert "top_1" in cell["top-low"].accuracy.problem


def test_mel_cepstral_distortion_and_log_f0(cell):
    accuracy = cell["mel"].accuracy
    assert accuracy.metrics == pytest.approx({"max_mel_cep_distortion": 2, "max_log_f0_error": 0.02}, rel=1e-4)
    assert not accuracy.passed


def test_phone_error_rate_is_an_edit_distance_and_replaces_the_tolerance(cell):
    assert (cell["phones"].accuracy.metrics, cell["phones"].accuracy.passed) == ({"max_phone_error_rate": 25}, False)
    assert (cell["phones-near"].accuracy.max_abs_error, cell["phones-near"].accuracy.passed) == (2, True)


def test_max_secs_ends_a_hundred_million_runs(cell):
    endless = cell["endless"]
    assert 0 < endless.calls.count < 100_000_000
    # Only the last inference may end after the limit, so this holds however loaded the machine is.
    assert all(window.end_ms < 500 for window in endless.timeline[:-1])
    assert sum(window.count for window in endless.timeline) == endless.calls.count


def test_sampling_is_bounded_and_totals_are_not(cell):
    counted = cell["counted"]
    assert (counted.calls.count, counted.calls.stride, len(counted.calls.samples_ns)) == (1000, 16, 63)
    assert (counted.warmup_count, len(counted.load_ns)) == (7, 2)


def test_with_no_warm_up_the_first_inference_is_the_first_sample(cell):
    assert (cell["cold"].warmup_count, cell["cold"].first_ns) == (0, cell["cold"].calls.samples_ns[0])


def test_a_pause_counts_as_elapsed_time_and_is_in_no_sample(cell):
    assert cell["paused"].timeline[-1].end_ms >= 150
    assert cell["paused"].calls.min_ns < 50e6


def test_min_secs_outlasts_num_runs(cell):
    assert cell["lasting"].calls.count > 1


def test_pairs_have_two_slots_for_each_model_in_each_block_with_three_inferences_a_round(cell):
    pairs = cell["paired"].pairs
    assert len(pairs.blocks) == len(pairs.baseline_load_ns) == len(pairs.candidate_load_ns) == 8
    assert len(cell["heavy"].pairs.blocks) == 6  # It asks for 2.
    shapes = {np.shape([block.baseline_ns, block.candidate_ns]) for block in pairs.blocks}
    assert shapes <= {(2, 2, 3 * rounds) for rounds in range(1, 26)}
    assert shapes != {(2, 2, 3)}, "So fast a model has time for a second round."
    assert pairs.output_difference[0].max_abs_error > 0.01


def test_pairs_tell_the_heavier_model_from_the_lighter(cell):
    pairs = cell["heavy"].pairs
    fastest_ns = min(np.min(block.baseline_ns) for block in pairs.blocks)
    assert all(np.min(block.candidate_ns) > fastest_ns for block in pairs.blocks)
    assert pairs.candidate_memory.peak_bytes > pairs.baseline_memory.peak_bytes + 20e6


def test_outputs_are_compared_with_the_baselines_over_every_sample(cell):
    clipped = agreement_of([cell["clipped"].pairs])
    assert (clipped.samples, clipped.max_abs_error, clipped.problem) == (3, 4, None)
    assert clipped.snr_db == pytest.approx(10 * np.log10(60 / 30))
    assert clipped.cosine == pytest.approx(30 / np.sqrt(60 * 30))
    assert clipped.top1 == pytest.approx(2 / 3)
    assert agreement_of([cell["smallest"].pairs]).top1 == pytest.approx(1 / 3)


def test_the_baseline_is_scored_on_the_candidates_labels(cell):
    assert (cell["labelled"].pairs.baseline_top1, cell["labelled"].accuracy.metrics["top_1"]) == (2 / 3, 1 / 3)
    assert (cell["labelled"].accuracy.samples, cell["labelled"].pairs.disputed_samples) == (3, 1)
    assert (cell["clipped"].pairs.baseline_top1, cell["clipped"].pairs.disputed_samples) == (None, None)
    assert cell["clipped"].accuracy.samples is None


def test_the_chosen_output_is_scored_even_if_it_is_one_score(cell):
    for name in ("sigmoid", "logit", "threshold", "second"):
        assert (cell[name].accuracy.metrics["top_1"], cell[name].accuracy.metrics["top_2"]) == (0.75, 1), name
    for name in ("sigmoid", "second"):
        assert (cell[name].pairs.baseline_top1, cell[name].pairs.disputed_samples) == (0.75, 0), name
    assert not cell["percent"].accuracy.passed and "`threshold`" in cell["percent"].accuracy.problem


def test_outputs_are_matched_by_name_and_the_rest_in_order(cell):
    def errors(model):
        return [(each.name, each.passed, each.max_abs_error) for each in cell[model].pairs.output_difference]

    assert errors("lost") == [("a", False, None), ("b", True, 0)]
    assert errors("renamed") == [("a", True, 0), ("b", True, 0)]
    assert list(cell["lost"].pairs.baseline_outputs) == ["a", "b"]


@pytest.mark.parametrize(
    ("model", "before", "after"),
    [("overflows", None, "some"), ("mended", "some", None), ("all-infinite", None, "all"), ("all-mended", "all", None)],
)
def test_only_the_candidates_own_infinity_spoils_the_comparison(cell, model, before, after):
    pairs = cell[model].pairs
    assert (pairs.baseline_outputs["y"].infinite, cell[model].work.outputs["y"].infinite) == (before, after)
    assert pairs.output_difference[0].passed == (after is None)


def test_the_baselines_infinities_are_left_out_of_the_sums(cell):
    sums = cell["mended"].pairs.output_difference[0].sums
    assert (sums.baseline_squares, sums.error_squares, sums.centred_products) == (7, 0, 2)
    assert cell["all-mended"].pairs.output_difference[0].sums is None


def centred_sums(cell):
    sums = cell.pairs.output_difference[0].sums
    return [sums.centred_baseline_squares, sums.centred_candidate_squares, sums.centred_products]


def test_scores_among_boxes_are_compared_apart(cell):
    outputs = agreement_of([cell["floored"].pairs]).outputs
    assert outputs["y"].snr_db > 50
    assert outputs["y (scores)"].snr_db == pytest.approx(10 * np.log10(1.3125 / 0.3125))
    assert list(agreement_of([cell["clipped"].pairs]).outputs) == ["y"]


def test_centred_sums_cover_the_values_that_every_step_has(cell):
    squares = 3 * np.var([sample[:, :3] - 1e9 for sample in UNEVEN], axis=0).sum()
    assert centred_sums(cell["uneven"]) == pytest.approx([squares, 4 * squares, -2 * squares], rel=1e-5)
    assert centred_sums(cell["paired"]) == [None] * 3


def test_centred_sums_of_a_large_output_sample_every_channel(cell):
    squares = 2 * np.var(LARGE, axis=0).sum()
    assert centred_sums(cell["large"])[0] == pytest.approx(squares / 3, rel=0.03)


def test_state_is_carried_while_timing_and_starts_afresh_with_each_sequence(cell):
    doubling = cell["doubling"]
    assert (doubling.work.timed_steps, doubling.work.timed_as) == (15, "carried")
    rows = [[ns for slot in block.candidate_ns for ns in slot] for block in doubling.pairs.blocks]
    fastest_ns = np.min(rows, axis=0)
    assert (len(fastest_ns), np.argmax(fastest_ns)) == (16, 12)
    assert 8e6 < doubling.pairs.candidate_memory.peak_bytes < 200e6


def test_each_block_has_both_sides_first_inference(cell):
    firsts = [block.metrics["first_ms"] for block in cell["heavy"].pairs.blocks]
    assert {np.shape([first.baseline, first.candidate]) for first in firsts} == {(2, 1, 1)}
    assert 0 < np.min([first.baseline for first in firsts]) < np.min([first.candidate for first in firsts])


def test_a_second_input_shows_that_zero_weights_give_one_answer(cell):
    assert (cell["zeros"].accuracy.varies, cell["zeros"].pairs.baseline_varies) == (False, True)
    assert cell["paired"].accuracy.varies


def test_the_work_is_recorded(cell):
    work = cell["smallest"].work
    assert (str(work.inputs["x"]), str(work.outputs["y"])) == ("float32 [1, 4]", "int64 [1, 1]")
    assert (work.settings["backend"], work.settings["num_threads"]) == ("cpu", 1)
