"""The cases of ../shared/corpus/field, each through the command that its manifest gives."""

import json
import runpy
import shutil
from collections import Counter

import pytest
from PIL import Image

from tests.support import needs

QUICK = ("--num-runs", "2", "--min-secs", "0", "--json")


@pytest.fixture
def case(request, project):
    """Copies the case that the test is named after into the project."""
    names = [each["name"] for each in json.loads(needs.shared("corpus/field/manifest.json").read_text())]
    (name,) = (name for name in names if request.node.name == as_test(name))
    shutil.copytree(needs.shared(f"corpus/field/{name}"), project, dirs_exist_ok=True)


def as_test(name):
    return "test_" + name.replace("-", "_")


def gated(cli, project):
    done = cli("gate", "candidate.txt", "--baseline", *sorted(project.glob("base?.txt")), "--json")
    return done.returncode, json.loads(done.stdout)["cells"]


def extracted(cli, name):
    return json.loads(cli("extract", name, "--json").stdout)


def measured(done):
    assert done.returncode == 0, done.stderr
    (result,) = json.loads(done.stdout)["results"]
    assert result["latency_ms"]["median"] > 0
    return result


def test_every_case_has_a_test():
    manifest = json.loads(needs.shared("corpus/field/manifest.json").read_text())
    assert {as_test(each["name"]) for each in manifest} <= globals().keys()


def test_two_shapes(cli, project, case):
    code, cells = gated(cli, project)
    outcomes = {cell["variant"]: cell["outcome"] for cell in cells}
    assert (code, outcomes) == (1, {"input [1, 720, 1280, 3]": "pass", "input [1, 180, 320, 3]": "regression"})


def test_shell_vs_apk(cli, project, case):
    code, cells = gated(cli, project)
    assert code == 5 and "ran_as app -> shell" in json.dumps(cells)


def test_macro_negative_regressed(cli, project, case):
    code, cells = gated(cli, project)
    assert code == 1 and [cell["metric"] for cell in cells if cell["outcome"] != "pass"] == ["frameOverrunMs"]


def test_log_xnnpack_int8(cli, case):
    document = extracted(cli, "result_xnnpack_int8.log")
    assert Counter(result["scenario"].partition("_")[0] for result in document["results"]) == {"cpu": 24}
    assert "xnnpack was asked for" in document["warnings"][0]


def test_sigill_no_name(cli, case):
    problem = extracted(cli, "log.txt")["problems"][0]
    assert problem["kind"] == "native_crash" and problem["message"].endswith("(SIGILL) in libonnxruntime.so")


def test_ort_perf_test(cli, case):
    (result,) = extracted(cli, "log.txt")["results"]
    assert (result["latency_ms"]["mean"], result["latency_ms"]["median"]) == (20.5, 20.3)


def test_et_minibench(cli, case):
    (result,) = extracted(cli, "benchmark_results.json")["results"]
    assert (result["latency_ms"]["mean"], result["load_ms"]) == (7.9, 21)


def test_litert_benchmark_median(cli, case):
    assert extracted(cli, "log.txt")["results"][0]["latency_ms"]["median"] == 0.06


def test_mp_selfie(cli, case):
    assert (
        "--scenario xnnpack_1thread" in cli("submit", "selfie_segmentation.tflite", "--scenario", "cpu_1thread").stderr
    )
    result = measured(cli("submit", "selfie_segmentation.tflite", *QUICK))
    assert result["backend"]["observed"] == "xnnpack"


def test_silero_v4_android(cli, case):
    done = cli("submit", "silero_vad.onnx", "--shape", "input=1,512", *QUICK)
    assert measured(done) and "random: 'sr' = " in done.stderr and "inputs.sr = { constant = VALUE }" in done.stderr


def test_et_datamap(cli, case):
    needs.modules("executorch")
    assert measured(cli("submit", "model.pte", *QUICK))["model_size_bytes"] == 1328 + 336


def test_et_prim(cli, case):
    needs.modules("executorch")
    assert "2.0" in json.dumps(measured(cli("submit", "prim_input.pte", *QUICK))["work"])


def test_ort_superres(cli, project, case):
    needs.modules("onnxruntime_extensions")
    (model,) = project.glob("*.onnx")
    said = cli("submit", model.name).stderr
    assert "onnxruntime-extensions" in said
    Image.effect_mandelbrot((64, 48), (-2, -1, 1, 1), 50).convert("RGB").save(project / "photo.jpg")
    (project / "dgcloud.toml").write_text(f'[[models]]\nfile = "{model.name}"\n{said.splitlines()[-1]}')
    assert measured(cli("submit", *QUICK))


def test_nchwc_ort(cli, project, case):
    runpy.run_path("make.py")
    done = cli("submit", "conv.ort", *QUICK)
    assert measured(done) and "com.microsoft.nchwc" in done.stderr
    (project / "dgcloud.toml").write_text('[devices.arm]\nfarm = "firebase"\ndevices = ["shiba:34"]')
    done = cli("submit", "conv.ort", "--devices", "arm", "--dry-run")
    assert done.returncode == 2 and "ARM phones cannot run" in done.stderr


def test_onnx_test_split_to_sequence_1(cli, case):
    done = cli("submit")
    assert done.returncode == 2 and "is a sequence" in done.stderr and "unsupported" in done.stderr
