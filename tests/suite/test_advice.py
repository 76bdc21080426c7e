"""What is said where a configuration is valid, but may not mean what its author thinks."""

import numpy as np
import pytest

from tests.support import models
from tests.support.suite.samples import QUICK, entry


@pytest.fixture
def labelled(project):
    """Twelve samples, each of the class that its number gives. Returns a function that writes their table."""
    models.onnx_identity(project / "m.onnx", "float32", [1, 4])
    (project / "val").mkdir()

    def table(lines, *keys, name="img{}.npy"):
        for number in range(12):
            np.save(project / "val" / name.format(number), np.eye(4, dtype=np.float32)[[number % 4]])
        (project / "labels.txt").write_text("\n".join(map(str, lines)))
        return entry("dataset.inputs.x.file = 'val'", "dataset.labels = 'labels.txt'", *keys)

    return table


RIGHT = [number % 4 for number in range(12)]


@pytest.mark.parametrize(("expected", "code"), [(0.95, 1), (0.92, 0)])
def test_top_1_may_be_only_a_point_under_what_is_expected(cli, labelled, project, expected, code):
    evaluator = f"evaluator = {{ kind = 'top_k', expected_top1 = {expected} }}"
    (project / "dgcloud.toml").write_text(labelled([1, *RIGHT[1:]], evaluator, QUICK, name="img{:02}.npy"))
    assert cli("submit").returncode == code


@pytest.mark.parametrize("rate", ["", "inputs.rate.constant = 16000"])
def test_a_size_that_init_guessed_is_named_when_the_model_fails(refusal, project, rate):
    inputs = {"x": ("float32", [None, None]), "rate": ("int64", [1])}
    nodes = [("Add", ["x", "w"], ["y"]), ("Identity", ["rate"], ["z"])]
    outputs = {"y": ("float32", None), "z": ("int64", [1])}
    models.onnx_graph(project / "m.onnx", nodes, inputs, outputs, {"w": np.ones(512, np.float32)})
    message = refusal(toml=entry("inputs.x.shape = [1, 128]", rate))
    assert "'x' [1, 128]" in message and "`dgcloud init` only guesses" in message
    assert ("'rate'" in message) == (not rate)


@pytest.mark.parametrize(("flags", "notices"), [([], 1), (["--gate"], 0)])
def test_bounds_that_nothing_will_judge_get_one_notice(cli, project, flags, notices):
    models.onnx_identity(project / "m.onnx")
    text = entry("gate.max_median_ms = 5", QUICK, "[gate]\nmax_size_mb = 1\nmin_cosine = 0.9")
    (project / "dgcloud.toml").write_text(text)
    said = " ".join(cli("submit", "--dry-run", *flags).stderr.split())
    assert said.count("Without --gate") == said.count("max_median_ms, max_size_mb, min_cosine") == notices
