"""What is said where a configuration is valid, but may not mean what its author thinks."""

import re

import numpy as np
import pytest

from tests import models
from tests.suite.samples import QUICK, entry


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


@pytest.mark.parametrize("labels", ["labels.txt", "labels.npy"])
def test_labels_in_a_row_are_warned_of_where_the_files_have_two_orders(plan, labelled, project, labels):
    np.save(project / "labels.npy", RIGHT)
    said = plan(toml=labelled(RIGHT).replace("labels.txt", labels)).warnings
    assert re.search(r"sample 3 is val.img2\.npy.*alphabetical.*val.img10\.npy", said)
    assert "img0.npy,0" in said


def test_the_order_is_compared_before_steps_cuts_it_short(plan, labelled):
    assert "alphabetical" in plan(toml=labelled(RIGHT, "dataset.steps = 4")).warnings


def test_labels_that_name_their_files_need_no_warning(plan, labelled):
    assert not plan(toml=labelled(f"img{number}.npy,{label}" for number, label in enumerate(RIGHT))).warnings


def test_files_with_one_order_need_no_warning(plan, labelled):
    assert not plan(toml=labelled(RIGHT, name="img{:02}.npy")).warnings


@pytest.mark.parametrize(("folder", "written"), [("val/cat", "val"), ("val/a/cat", "val"), ("val/cat", "val/*")])
def test_a_folder_of_folders_suggests_a_pattern_that_works(plan, refusal, project, folder, written):
    models.onnx_identity(project / "m.onnx", "float32", [1, 4])
    (project / folder).mkdir(parents=True)
    np.save(project / folder / "one.npy", np.zeros((1, 4), np.float32))
    ending = re.search(r"Add (\S+) to", refusal(toml=entry(f"dataset.inputs.x.file = '{written}'")))[1]
    assert len(plan(toml=entry(f"dataset.inputs.x.file = '{written}{ending}'")).workload.steps()) == 1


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
