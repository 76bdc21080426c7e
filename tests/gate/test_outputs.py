"""Outputs in the verdict, with real models on the host."""

import csv
import io
import json
import shutil

import numpy as np
import pytest
from PIL import Image

from dgcloud.schema.contrast import Agreement
from dgcloud.schema.records import Accuracy
from tests.suite.test_input_ranges import takes_pixels
from tests.support import models, needs
from tests.support.e2e.every_runtime import QUICK
from tests.support.gate import runs

# Latency is not what is being judged here.
LOOSE = """paired_blocks = 6
[gate]
tolerance_percent = 1e4
limit_percent = 1e5
history_limit_percent = 1e5
memory_noise_mb = 500
"""


@pytest.fixture
def configure(project, cpu_clock):
    def call(keys="", gate=""):
        (project / "dgcloud.toml").write_text(f'[[models]]\nfile = "new.onnx"\n{keys}\n{QUICK}{LOOSE}{gate}')

    return call


def test_every_sample_counts_and_every_report_shows_the_figures(cli, project, configure):
    tensor = ("float32", [1, 4])
    models.onnx_identity(project / "old.onnx")
    models.onnx_graph(project / "new.onnx", [("Relu", ["x"], ["y"])], {"x": tensor}, {"y": tensor})
    np.save(project / "x.npy", np.float32([[1, 2, 3, 4], [-4, -3, -2, -1]]))
    keys = 'baseline = "old.onnx"\ndataset.inputs.x.file = "x.npy"'
    configure(keys)
    done = cli("submit", "--gate", "--json")
    assert done.returncode == 1
    agreement = json.loads(done.stdout)["results"][0]["agreement"]
    expected = {"snr_db": 3.0103, "cosine": 0.70711, "top1": 0.5, "max_abs_error": 4, "samples": 2}
    assert {key: agreement[key] for key in expected} == pytest.approx(expected, abs=1e-4)

    said = "over 2 samples: SNR 3.0 dB, cosine 0.7071, top-1 agreement 50.0%, largest error 4"
    for form in ("text", "markdown", "html", "junit"):
        assert said in cli("report", "--format", form).stdout, form
    assert said in cli("gate").stdout
    (row,) = csv.DictReader(io.StringIO(cli("report", "--format", "csv").stdout))
    assert (row["agreement_top1"], row["agreement_max_abs_error"]) == ("0.5", "4.0")

    for key, met, missed in (
        ("min_snr_db", 3, 3.1),
        ("min_cosine", 0.7, 0.71),
        ("min_top1_agreement", 0.5, 0.51),
        ("max_output_difference", 4, 3.9),
    ):
        for bound, code in ((met, 0), (missed, 1)):
            configure(keys, f"{key} = {bound}")
            assert cli("gate").returncode == code, (key, bound)


@pytest.mark.parametrize("inputs", ["", "inputs.x.constant = 1.0", 'inputs.x.file = "x.npy"'])
def test_zero_weights_block_whatever_the_one_sample_is(cli, project, configure, inputs):
    np.save(project / "x.npy", np.arange(16, dtype=np.float32).reshape(1, 16))
    models.onnx_model(project / "old.onnx")
    models.onnx_model(project / "new.onnx", scale=0)
    configure(inputs)
    done = cli("submit", "--gate", "--baseline", "old.onnx")
    assert done.returncode == 1
    assert "no longer depend on the input" in done.stdout
    configure(inputs, "allow_collapse = true")
    assert "no longer depend on the input" not in cli("gate").stdout


def test_a_model_that_was_always_constant_has_not_collapsed(cli, project, configure):
    models.onnx_model(project / "old.onnx", scale=0, layers=1)
    models.onnx_model(project / "new.onnx", scale=0)
    configure()
    assert cli("submit", "--gate", "--baseline", "old.onnx").returncode == 0


def test_an_unchanged_model_passes_with_no_history_but_not_past_a_budget(cli, project, configure, git):
    models.onnx_model(project / "new.onnx")
    configure(gate="min_cosine = 0.99")
    git.commit()
    git.commit()
    done = cli("submit", "--gate", "--against", "HEAD^", "--json")
    results = json.loads(done.stdout)
    assert (done.returncode, results["results"][0]["pairs"], results["gate"]["notes"]) == (0, [], [])
    change = results["gate"]["cells"][0]["change"]
    assert (change["percent"], change["unchanged"]) == (0, True)
    assert "unchanged" in cli("report", "--format", "markdown").stdout
    configure(gate="max_size_mb = 0.0001")
    assert cli("gate").returncode == 1


def test_an_argument_that_a_branch_changes_is_in_the_outputs_that_are_compared(cli, project, configure, git):
    row, nodes = ("float32", [1, 16]), [("Cast", ["k"], ["f"], {"to": 1}), ("Mul", ["x", "f"], ["y"])]
    models.onnx_graph(project / "new.onnx", nodes, {"x": row, "k": ("int64", [1])}, {"y": row})
    configure("inputs.k.constant = 8")
    git.commit()
    configure("inputs.k.constant = 4", "min_snr_db = 40")
    done = cli("submit", "--gate", "--against", "main", "--json")
    assert done.returncode == 1
    assert json.loads(done.stdout)["results"][0]["agreement"]["snr_db"] == pytest.approx(6.02, abs=0.01)


def classifier(path, order=(0, 1, 2), layout=(1, 3, 8, 8), seed=None):
    """Names a photo's strongest colour. A `seed` retrains it."""
    axes = [2, 3] if layout[1] == 3 else [1, 2]
    nodes = [("ReduceMean", ["x"], ["means"], {"axes": axes, "keepdims": 0}), ("MatMul", ["means", "w"], ["y"])]
    weights = {"w": np.eye(3, dtype=np.float32)[list(order)]}
    if seed:
        weights["w"] += np.random.default_rng(seed).normal(0, 0.05, (3, 3)).astype(np.float32)
    models.onnx_graph(path, nodes, {"x": ("float32", list(layout))}, {"y": ("float32", [1, 3])}, weights)


def photo_keys(project, count, more=""):
    (project / "photos").mkdir(exist_ok=True)
    for number in range(count):
        colour = [200 if channel == number % 3 else number for channel in range(3)]
        Image.new("RGB", (8, 8), tuple(colour)).save(project / f"photos/{number:02}.png")
    (project / "labels.txt").write_text("".join(f"{number % 3}\n" for number in range(count)))
    return f'dataset.labels = "labels.txt"\ndataset.inputs.x = {{ file = "photos"{more} }}'


BGR = ', channel_order = "bgr"'


@pytest.mark.parametrize(
    ("order", "keys", "count", "gate", "code"),
    [
        ((0, 1, 2), BGR, 12, "", 1),
        ((1, 2, 0), "", 12, "", 1),
        ((2, 1, 0), BGR, 12, "min_top1_agreement = 1", 0),
        ((1, 2, 0), "", 3, "", 1),
        ((1, 2, 0), "", 3, "max_top1_drop = 0.5", 1),
        ((1, 2, 0), "", 12, "max_top1_drop = 1", 1),
    ],
    ids=["preprocessing", "classes", "both-alike", "chance", "written", "loosened"],
)
def test_a_branch_that_loses_accuracy_is_blocked(cli, project, git, configure, order, keys, count, gate, code):
    classifier(project / "new.onnx")
    configure(photo_keys(project, count))
    git.commit()
    classifier(project / "new.onnx", order)
    configure(photo_keys(project, count, keys), gate)
    done = cli("submit", "--gate", "--against", "HEAD", "--json")
    assert done.returncode == code, done.stdout
    assert ("cannot tell that from chance" in done.stdout) == (count == 3 and not gate)
    assert f"against the baseline's 100.0%, over {count} labelled samples" in done.stdout


@pytest.mark.parametrize(("is_relabelled", "code"), [(False, 0), (True, 5)])
def test_labels_that_git_ignores_cannot_be_shuffled_with_the_classes(cli, project, git, configure, is_relabelled, code):
    (project / ".gitignore").write_text("labels.txt\n")
    classifier(project / "new.onnx")
    configure(photo_keys(project, 12))
    git.commit()
    classifier(project / "new.onnx", (1, 2, 0) if is_relabelled else (0, 1, 2), seed=1)
    (project / "labels.txt").write_text("".join(f"{(number + is_relabelled) % 3}\n" for number in range(12)))
    done = cli("submit", "--gate", "--against", "HEAD", "--json")
    assert (done.returncode, "git does not hold the labels" in done.stdout) == (code, is_relabelled), done.stdout


def test_two_layouts_are_compared_on_the_same_photos_and_labels(cli, project, configure):
    classifier(project / "new.onnx")
    classifier(project / "last.onnx", layout=(1, 8, 8, 3))
    configure(photo_keys(project, 6))
    _, last = json.loads(cli("compare", "new.onnx", "last.onnx", "--json").stdout)["results"]
    assert (last["agreement"]["samples"], last["agreement"]["top1"], last["accuracy"]["metrics"]["top_1"]) == (6, 1, 1)
    assert "| accuracy |" in cli("report", "--format", "markdown").stdout


def test_a_faster_model_that_lost_accuracy_is_no_baseline_for_the_one_that_it_replaced():
    hasty = runs.cell(
        7,
        conditions={"model_sha256": "d" * 64},
        pairs=runs.jobs(-65, baseline_top1=1, compared_steps=100),
        agreement=Agreement(samples=100, top1=0.6),
        accuracy=Accuracy(passed=True, metrics={"top_1": 0.6}),
    )
    blocked = runs.run(hasty, night=10)
    blocked.gate = runs.verdict_of(blocked, stored=runs.nights())
    assert runs.check(blocked.gate, "top1_drop").outcome == "regression"
    assert runs.verdict_of(runs.cell(), stored=[*runs.nights(), blocked]).outcome == "pass"


def test_a_limit_on_accuracy_is_not_met_by_pairs_that_state_none():
    assert runs.verdict_of(runs.cell(pairs=runs.jobs(0)), max_top1_drop=0.1).outcome == "incomplete"


@pytest.mark.parametrize(("options", "code"), [({"seed": 1}, 0), ({"external": "weights.bin"}, 0), ({"scale": 1.1}, 1)])
def test_only_a_model_that_was_trained_may_give_other_outputs(cli, project, configure, options, code):
    models.onnx_model(project / "old.onnx")
    models.onnx_model(project / "new.onnx", **options)
    configure()
    assert cli("submit", "--gate", "--baseline", "old.onnx").returncode == code


def test_a_sound_int8_copy_of_a_model_that_takes_pixels_has_not_collapsed(cli, project, configure):
    models.onnx_identity(project / "old.onnx", shape=[1, 3, 999])
    takes_pixels(project / "new.onnx")
    configure()
    assert cli("submit", "--gate", "--baseline", "old.onnx").returncode == 0


def test_work_that_random_inputs_skip_does_not_pass(cli, project, configure):
    for name in ("old.onnx", "new.onnx"):
        shutil.copyfile(needs.shared(f"corpus/reports/random-no-detections/{name}"), project / name)
    configure(gate="max_size_growth_percent = 1e4")
    done = cli("submit", "--gate", "--baseline", "old.onnx")
    assert (done.returncode, "not all of the change was measured" in " ".join(done.stdout.split())) == (5, True)
