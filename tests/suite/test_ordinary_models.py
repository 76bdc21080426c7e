"""Models as people ship them. Where dgcloud gives advice, the test follows it."""

import json
import re
import zipfile

import numpy as np
import onnx
import pytest
from PIL import Image

from dgcloud.host.engines import ptd
from dgcloud.host.engines.causes import explain
from dgcloud.host.engines.onnx_domains import NCHWC, special_operators
from dgcloud.host.errors import ModelError
from dgcloud.suite.models import preflight
from tests.support import models, needs
from tests.support.probes import NearProbe
from tests.support.suite.samples import entry

QUICK = "timing = { num_runs = 2, min_secs = 0, warmup_min_secs = 0, load_runs = 1 }"


def speaker(path):
    """Like a text-to-speech model: `length` says how much of the text counts, and `scales` how long each part is."""
    nodes = [
        ("Slice", ["text", "zero", "length", "one"], ["kept"]),
        ("Exp", ["scales"], ["growth"]),
        ("Ceil", ["growth"], ["positive"]),
        ("Cast", ["positive"], ["repeats"], {"to": onnx.TensorProto.INT64}),
        ("Tile", ["kept", "repeats"], ["clean"]),
        ("Sqrt", ["clean"], ["sound"]),  # Its NaNs, like a voice's noise, make the output no reference.
    ]
    inputs = {"text": ("float32", [1, 200]), "length": ("int64", [1]), "scales": ("float32", [2])}
    constants = {"zero": np.array([0]), "one": np.array([1])}
    return models.onnx_graph(path, nodes, inputs, {"sound": ("float32", ["batch", "samples"])}, constants)


def test_random_inputs_that_steer_are_named_with_the_outputs_shapes(project, plan):
    speaker(project / "m.onnx")
    said = plan("m.onnx", for_phones=False).warnings
    assert re.search(
        r"random: 'length' = \[\d+\], 'scales' = \[.*\]\. The outputs were 'sound' \[[12], [1-9]\d*\]", said
    )
    lines = [line.strip() for line in said.splitlines()[1:]]
    assert lines == ["inputs.length = { constant = VALUE }", "inputs.scales = { values = [...] }"]
    followed = plan(toml=entry(*(line.replace("VALUE", "200").replace("...", "0, 1") for line in lines)))
    assert (followed.input(1).tolist(), followed.input(2).tolist(), followed.warnings) == ([200], [0, 1], "")


def test_a_chosen_range_and_a_row_of_features_draw_no_warning(project, plan):
    speaker(project / "m.onnx")
    assert not plan(toml=entry("inputs.length.range = [1, 9]", "inputs.scales.range = [1, 2]")).warnings
    for dtype in ("float32", "int64"):
        models.onnx_identity(project / "row.onnx", dtype, ["batch", 3])
        assert not plan("row.onnx").warnings


def test_init_chooses_xnnpack_where_it_takes_part_of_a_tflite_model(project, cli, plan):
    models.tflite_model(project / "dense.tflite")
    models.tflite_operator(project / "other.tflite", "ZEROS_LIKE")
    models.onnx_model(project / "m.onnx")
    assert cli("init", "dense.tflite", "other.tflite", "m.onnx").returncode == 0
    cases = [case for bundle in plan().planned.bundles for case in bundle.plan.cases]
    assert [case.scenario.name for case in cases] == ["xnnpack_1thread", "cpu_1thread", "cpu_1thread"]


def test_max_secs_bounds_any_min_secs(project, cli):
    models.onnx_model(project / "m.onnx")
    (project / "dgcloud.toml").write_text(entry("timing = { warmup_min_secs = 1e30, num_runs = 1000000000 }"))
    assert cli("submit", "--min-secs", "1000000", "--max-secs", "0.001").returncode == 0


def test_a_lite_model_that_does_not_load_here_blames_no_input(project, plan, refusal, child_probe):
    needs.modules("torch")
    models.pytorch_model(project / "sound.ptl", lite=True)
    with zipfile.ZipFile(project / "sound.ptl") as sound, zipfile.ZipFile(project / "m.ptl", "w") as odd:
        for name in sound.namelist():
            odd.writestr(name, sound.read(name).replace(b"instructions", b"instructionz"))
    said = refusal("m.ptl")
    assert "could not load the model" in said and "set `preflight = false`" in said
    assert "values of its inputs" not in said and "report a bug" not in said
    followed = plan(toml='[[models]]\nfile = "m.ptl"\npreflight = false\ninputs.x.shape = [1, 16]')
    assert "without a trial run" in followed.warnings


@pytest.mark.long
def test_executorchs_scalars_take_the_values_that_they_were_exported_with(project, plan, child_probe):
    needs.modules("executorch")
    models.executorch_with_scalars(project / "m.pte")
    made = plan("m.pte")
    assert (made.input(1), made.input(2)) == (2.5, True)
    assert (made.array(made.step.expected[0].tensor) == -2.5 * made.input(0)).all()


@pytest.fixture
def weighted(project):
    needs.modules("executorch")
    models.executorch_with_weights(project)


def test_ptd_weights_travel_with_their_own_program(project, cli, weighted):
    golden = "inputs.0.values = [1, 2, 3, 4]\noutputs.0.values = [2, 4, 6, 8]\n" + QUICK
    mapped = {"plain": "true", "xnnpack": "false"}
    tables = [f'[[models]]\nfile = "{name}.pte"\nmmap = {mmap}\n{golden}\n' for name, mmap in mapped.items()]
    (project / "dgcloud.toml").write_text("".join(tables))
    plain, xnnpack = json.loads(cli("submit", "--json").stdout)["results"]
    assert plain["accuracy"]["passed"] and xnnpack["accuracy"]["passed"] and xnnpack["backend"]["observed"] == "xnnpack"
    assert xnnpack["model_size_bytes"] == sum((project / name).stat().st_size for name in ("xnnpack.pte", "packed.ptd"))


def test_ptd_weights_that_are_absent_damaged_or_in_doubt_are_named(project, refusal, weighted):
    assert "ExecuTorch's Android `Module` cannot be given one" in refusal("plain.pte")
    weights = (project / "_default_external_constant.ptd").rename(project / "one.ptd")
    assert ptd.weights_of(project / "plain.pte") == weights
    (project / "two.ptd").write_bytes(weights.read_bytes())
    assert "one.ptd or two.ptd.\nRename the right file to plain.ptd." in refusal("plain.pte", for_phones=False)
    (project / "plain.ptd").write_bytes(weights.read_bytes()[:-1])
    assert "plain.ptd, are cut off" in refusal("plain.pte", for_phones=False)
    weights.replace(project / "plain.ptd")
    assert ptd.weights_of(project / "plain.pte") == project / "plain.ptd"
    for path in project.glob("*.ptd"):
        path.unlink()
    with pytest.raises(ModelError, match=r"'weight' is in no \.ptd file"):
        ptd.weights_of(project / "plain.pte")


def test_a_delegates_absent_weights_are_named(project, refusal, weighted):
    (project / "packed.ptd").unlink()
    assert "is in no .ptd file beside it" in refusal("xnnpack.pte", for_phones=False)


@pytest.mark.long
def test_a_revisions_program_gets_the_revisions_weights(project, plan, git, weighted, child_probe):
    git.commit()
    weights = project / "_default_external_constant.ptd"
    weights.write_bytes(weights.read_bytes()[:-4] + np.float32(3).tobytes())
    made = plan("plain.pte", against="HEAD", for_phones=False).bundle.plan
    before, after = (side.workload.file for side in made.sides(made.cases[0]))
    assert before.blob == after.blob and before.companions != after.companions


def with_domains(path, *domains):
    model = onnx.load(path)
    model.opset_import.extend(onnx.helper.make_opsetid(domain, 1) for domain in domains)
    onnx.save(model, path)


@pytest.fixture
def decoder(project):
    node = ("DecodeImage", ["x"], ["y"], {"domain": "com.microsoft.extensions"})
    models.onnx_graph(project / "m.onnx", [node], {"x": ("uint8", ["bytes"])}, {"y": ("uint8", ["H", "W", 3])})
    with_domains(project / "m.onnx", "com.microsoft.extensions")
    Image.new("RGB", (5, 4), (9, 9, 9)).save(project / "photo.jpg")


def test_a_model_with_onnxruntime_extensions_is_measured_on_a_real_photo(project, cli, decoder):
    needs.modules("onnxruntime_extensions")
    said = cli("submit", "m.onnx").stderr
    assert "DecodeImage of onnxruntime-extensions" in said
    (project / "dgcloud.toml").write_text(entry(said.splitlines()[-1], QUICK))
    (result,) = json.loads(cli("submit", "--json").stdout)["results"]
    assert result["status"] == "ok" and result["work"]["outputs"]["y"]["shape"] == [4, 5, 3]


def test_init_asks_for_a_file_where_the_model_decodes_one(project, cli, plan, decoder, child_probe):
    needs.modules("onnxruntime_extensions")
    assert "fill in the commented lines for its inputs 'x'" in cli("init", "m.onnx").stderr
    finished = (project / "dgcloud.toml").read_text().replace("# inputs.x", "inputs.x")
    assert plan(toml=finished, for_phones=False).input().tobytes() == (project / "photo.jpg").read_bytes()


def test_without_the_extensions_the_package_and_the_aar_are_named(
    project, plan, refusal, decoder, monkeypatch, child_probe
):
    needs.modules("onnxruntime_extensions")
    table = entry("inputs.x.file = 'photo.jpg'")
    advice = refusal(toml=table).partition("dgcloud.toml:")[2]
    with zipfile.ZipFile(project / "onnxruntime-extensions-android.aar", "w") as aar:
        aar.writestr("jni/arm64-v8a/libortextensions.so", "")
    with monkeypatch.context() as patch:
        patch.setattr("dgcloud.host.engines.onnx_extensions._MODULE", "not_installed")
        patch.setattr(preflight, "Probe", lambda *_: NearProbe(project))
        assert "pip install --upgrade onnxruntime-extensions" in refusal(toml=table + advice)
    made = plan(toml=table + advice)
    assert made.input().tobytes() == (project / "photo.jpg").read_bytes() and not made.workload.other_inputs


def test_mediapipes_own_operators_are_called_so():
    assert "MediaPipe's own" in explain("Encountered unresolved custom op: TransformLandmarks.\nSee").cause


def optimised(path, level):
    import onnxruntime

    tensor = ("float32", [1, 32, 8, 8])
    nodes, weights = [("Conv", ["x", "w"], ["y"], {"pads": [1] * 4})], {"w": np.ones((32, 32, 3, 3), "f4")}
    source = models.onnx_graph(path.with_name("source.onnx"), nodes, {"x": tensor}, {"y": tensor}, weights)
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(path), 3
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    onnxruntime.InferenceSession(str(source), options)


@pytest.mark.parametrize("name", ["m.ort", "m.onnx"])
def test_operators_of_an_x86_optimiser_are_refused_for_arm(project, plan, refusal, name):
    optimised(project / name, "ORT_ENABLE_ALL")
    if b"ReorderOutput" not in (project / name).read_bytes():
        pytest.skip("needs an x86 processor")
    assert f"{NCHWC} operators from an x86 optimiser" in refusal(name)
    assert NCHWC in plan(name, for_phones=False).warnings
    assert NCHWC in plan(name, toml='[runtimes.onnx]\nabis = ["x86_64"]').warnings
    optimised(project / name, "ORT_ENABLE_EXTENDED")
    assert NCHWC.encode() in (project / name).read_bytes(), "The domain is imported, though no node has it."
    assert not special_operators(project / name) and not plan(name).warnings


def test_a_golden_sequence_is_unsupported_and_the_model_runs_without_it(project, plan, refusal):
    models.onnx_graph(project / "m.onnx", [("SequenceConstruct", ["x"], ["y"])], {"x": ("float32", [8])}, {})
    model = onnx.load(project / "m.onnx")
    model.graph.output.append(onnx.helper.make_tensor_sequence_value_info("y", onnx.TensorProto.FLOAT, [8]))
    onnx.save(model, project / "m.onnx")
    (project / "y.pb").write_bytes(onnx.numpy_helper.from_list([np.ones(8, "f4")]).SerializeToString())
    said = refusal(toml=entry("outputs.y.file = 'y.pb'"))
    assert "'y' is a sequence" in said and "cut off" not in said
    assert not plan(toml=entry()).step.expected
