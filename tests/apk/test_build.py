import json
import shlex
import subprocess
import zipfile

import pytest

from tests.support import needs
from tests.support.models import onnx_model, tflite_model
from tests.support.phone.libraries import runtime_tables


def tool(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True, errors="replace").stdout


def abis(apk):
    with zipfile.ZipFile(apk) as archive:
        return {name.split("/")[1] for name in archive.namelist() if name.startswith("lib/")}


@pytest.mark.android
def test_each_runtime_gets_apks_that_androids_tools_accept(cli, project):
    needs.programs("javac", "apksigner", "zipalign", "aapt2", "dexdump")
    needs.modules("ai_edge_litert")
    (project / "dgcloud.toml").write_text(runtime_tables())
    models = onnx_model(project / "a.onnx"), tflite_model(project / "b.tflite")
    done = cli("build", *models, "--out", "my apks", "--json")
    assert done.returncode == 0, done.stderr

    apks = sorted((project / "my apks").iterdir())
    assert [apk.name for apk in apks] == ["app.apk", "litert-androidTest.apk", "onnx-androidTest.apk"]
    for apk, package in zip(apks, ("host", "bench", "bench"), strict=True):
        tool("apksigner", "verify", "--min-sdk-version", "23", apk)
        tool("zipalign", "-c", "4", apk)
        tool("dexdump", "-c", apk)
        assert f"package: name='dev.dgcloud.{package}'" in tool("aapt2", "dump", "badging", apk)
    onnx = json.loads(done.stdout)["builds"][0]
    assert shlex.split(onnx["commands"][1]) == ["adb", "install", "-r", onnx["test"]["path"]]
    assert onnx["commands"][-1].startswith("dgcloud extract")


@pytest.mark.android
def test_a_game_loop_is_one_apk_and_abi_narrows_it(cli, project):
    needs.programs("javac", "aapt2")
    needs.modules("ai_edge_litert")
    done = cli("build", tflite_model(project / "b.tflite"), "--out", "out", "--game-loop", "--abi", "arm64-v8a")
    assert done.returncode == 0, done.stderr
    (apk,) = (project / "out").iterdir()
    assert abis(apk) == {"arm64-v8a"}
    assert "launchable-activity: name='dev.dgcloud.loop.LoopActivity'" in tool("aapt2", "dump", "badging", apk)
    assert "dev.dgcloud.loop/.LoopActivity --ei scenario" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.onnx", "--out", "out"], "absent.onnx"),
        (["a.onnx", "--out", "a.onnx/out"], "Not a directory"),
        (["a.onnx", "--out", "out", "--abi", "arm64"], "Did you mean 'arm64-v8a'"),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(cli, project, arguments, message):
    onnx_model(project / "a.onnx")
    done = cli("build", *arguments)
    assert done.returncode == 2
    assert message in done.stderr
    assert [path.name for path in project.iterdir()] == ["a.onnx"]


def test_without_a_jdk_it_exits_3_and_says_what_to_install(cli, project, empty_cache, bare_machine):
    done = cli("build", onnx_model(project / "a.onnx"), "--out", "out")
    assert done.returncode == 3
    assert "needs a JDK, version 17 or later" in done.stderr
    assert not (project / "out").exists()
