"""The models of test_contract.py. Each function writes some into a folder, and returns their tables."""

import numpy as np
import onnxruntime

from tests.suite.test_noise import ROWS, cascade
from tests.support import models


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


def all_tables(folder):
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
    return [table for make in makers for table in make(folder)]
