"""What the Action installs, and the keys of its caches."""

import hashlib
import json
import os
import re
import runpy
import shutil
import subprocess
import sys
import tomllib

import pytest

from dgcloud.runtimes import RUNTIMES
from tests.support import needs
from tests.support.apk.files import java_home
from tests.support.e2e.action import ACTION, STEPS
from tests.support.models import onnx_model, tflite_model

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="bash may be WSL's")


@pytest.fixture
def prepare(runner, script, monkeypatch):
    """Runs that step in this process, and adds what it would have pip install to its outputs."""

    def call(unavailable=None, **inputs):
        installed = []

        def pip(command, check, **options):
            done = subprocess.CompletedProcess(command, int(bool(unavailable and unavailable in command[-1])))
            if check:
                done.check_returncode()
            if done.returncode == 0:
                installed.append(command[-1])
            return done

        with monkeypatch.context() as patch:
            patch.chdir(runner.workspace)
            patch.setattr(os, "environ", os.environ | runner.environ("prepare", **inputs))
            patch.setattr(subprocess, "run", pip)
            assert script["prepare"]() == 0
        return runner.outputs | {"installed": installed}

    return call


@pytest.mark.parametrize(("store", "extra"), [("s3://team/runs", ".[s3]"), ("gs://team", ".[gcs]")])
def test_it_installs_the_extra_of_the_shared_history(runner, prepare, store, extra):
    (runner.workspace / "dgcloud.toml").write_text(f'[history]\nstore = "{store}"\n[[models]]\nfile = "model.onnx"')
    assert prepare()["installed"] == [extra]


def test_every_step_finds_pythons_own_library(runner, tmp_path):
    python = tmp_path / "tools/x64/bin/python"
    python.parent.mkdir(parents=True)
    python.write_text(
        f'#!/bin/sh\ncase "$LD_LIBRARY_PATH" in "{tmp_path}/tools/x64/lib"*) ;; *) exit 127 ;; esac\n'
        'if [ "$2" = venv ]; then mkdir -p "$3/bin" && cp "$0" "$3/bin"; fi\n'
    )
    python.chmod(0o755)
    runner.context["steps.python.outputs.python-path"] = str(python)
    assert runner.run("install") == 0
    for line in (runner.temp / "output").read_text().splitlines():
        name, _, value = line.partition("=")
        runner.context[f"steps.install.outputs.{name}"] = value
    assert [runner.run(step) for step in ("prepare", "submit", "cancel")] == [0, 0, 0]


def test_a_jdk_is_installed_only_where_there_is_none_and_never_becomes_the_jobs(runner, prepare, monkeypatch):
    monkeypatch.setattr("dgcloud.apk.toolchain.jdk.USUAL_PLACES", ())
    for version, has_jdk in [("11", "false"), ("21", "true"), ("99", "false")]:
        runner.variables = {"PATH": "", "JAVA_HOME": str(java_home(runner.temp / version, version))}
        assert prepare()["has-jdk"] == has_jdk
    (step,) = [step for step in ACTION["runs"]["steps"] if "setup-java" in step.get("uses", "")]
    assert step["if"].endswith(" && steps.prepare.outputs.has-jdk == 'false'")
    assert (step["with"]["set-default"], step["with"]["show-download-progress"]) == (False, True)
    assert step["with"]["settings-path"].startswith("${{ runner.temp }}/")
    assert STEPS["python"]["with"]["update-environment"] is False
    for path in [needs.ROOT / "action.yml", *(needs.ROOT / ".github/action").glob("*.*")]:
        assert not re.search("GITHUB_ENV|GITHUB_PATH", path.read_text(encoding="utf-8")), path.name


@pytest.mark.parametrize(("installed", "used"), [("", "/the/jobs"), ("/installed", "/installed")])
def test_dgcloud_builds_with_the_jdk_that_was_installed_for_it(runner, script, monkeypatch, installed, used):
    runner.context["steps.java.outputs.path"] = installed
    monkeypatch.chdir(runner.workspace)
    monkeypatch.setattr(os, "environ", os.environ | runner.environ("submit") | {"JAVA_HOME": "/the/jobs"})
    seen = []
    script["measure"].__globals__["dgcloud"] = lambda *arguments, stdout: seen.append(os.environ["JAVA_HOME"])
    script["measure"]()
    assert seen == [used]


def test_extras_follow_from_the_models(runner, prepare):
    pytest.importorskip("ai_edge_litert")
    tflite_model(runner.workspace / "model.tflite")
    (runner.workspace / "dgcloud.toml").write_text('[[models]]\nfile = "model.tflite"')
    assert prepare()["installed"] == [".[litert]"]
    assert prepare(extras="torch")["installed"] == [".[torch]", ".[litert]"]
    assert prepare(unavailable="litert")["installed"] == []
    with pytest.raises(subprocess.CalledProcessError):
        prepare(unavailable="litert", extras="litert")
    assert prepare(extras="none")["installed"] == []
    assert prepare(arguments="model.onnx")["installed"] == []
    assert prepare(arguments="--config absent.toml\n--no-such-flag")["installed"] == []
    assert prepare()["runtimes"] != prepare(arguments="model.onnx")["runtimes"]


def test_a_farms_extra_is_installed_only_for_a_set_that_is_used(runner, prepare):
    onnx_model(runner.workspace / "model.onnx")
    (runner.workspace / "dgcloud.toml").write_text('[[models]]\nfile = "model.onnx"\n[devices.lab]\nfarm = "aws"')
    assert prepare()["installed"] == []
    assert prepare(devices="host lab", extras="none")["installed"] == [".[aws]"]


def test_a_model_in_a_bucket_gets_its_extra_and_then_its_runtimes(runner, prepare, gcs):
    pytest.importorskip("ai_edge_litert")
    content = tflite_model(runner.workspace / "model.tflite").read_bytes()
    gcs.put("model.tflite", content)
    address = f"{gcs.url}/model.tflite#sha256={hashlib.sha256(content).hexdigest()}"
    (runner.workspace / "dgcloud.toml").write_text(f'[[models]]\nfile = "{address}"')
    assert prepare()["installed"] == [".[gcs]", ".[litert]"]
    assert STEPS["prepare"]["env"]["DGCLOUD_CACHE"] == STEPS["submit"]["env"]["DGCLOUD_CACHE"]


def test_every_runtime_has_the_extra_that_installs_it():
    project = tomllib.loads((needs.ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    for runtime, spec in RUNTIMES.items():
        extra = project["optional-dependencies"].get(spec.extra, [])
        assert any(line.startswith(spec.package) for line in project["dependencies"] + extra), runtime


def test_a_history_is_found_by_its_own_jobs_only(runner, prepare):
    def restores(outputs, key):
        return key.startswith(outputs["history-prefix"])

    ours = prepare(devices="pixel-set")
    tomorrows = prepare(devices="pixel-set\n")
    assert restores(tomorrows, ours["history-key"])
    assert tomorrows["history-key"] != ours["history-key"]

    others = [prepare(devices="pixel-set-2"), prepare(devices="pixel-set", history_name="large")]
    for index, model in enumerate(["small", "large"]):
        runner.context |= {"toJSON(matrix)": json.dumps({"model": model}), "strategy.job-index": str(index)}
        others.append(prepare(devices="pixel-set"))
    assert len({outputs["history-prefix"] for outputs in [ours, *others]}) == 5
    assert not any(restores(ours, other["history-key"]) for other in others)
    assert [other["artifact"] for other in others[1:]] == ["dgcloud-report", "dgcloud-report-0", "dgcloud-report-1"]


def test_the_harness_key_follows_the_sources_in_a_subfolder_of_a_repository(git, project):
    folder = project / "tools/dgcloud"
    shutil.copytree(needs.ROOT / ".github/action", folder / ".github/action")
    (folder / "android-harness").mkdir()
    harness_hash = runpy.run_path(str(folder / ".github/action/steps.py"))["harness_hash"]
    hashes = []
    for text in ("class A {}", "class B {}", "class A {}"):
        (folder / "android-harness/A.java").write_text(text)
        hashes.append(harness_hash())
    assert hashes[0] == hashes[2] != hashes[1]
    harness_hash.__globals__["VERSION"] = "another"
    assert harness_hash() != hashes[2]
