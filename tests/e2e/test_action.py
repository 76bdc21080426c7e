"""The GitHub Action's own `run` steps, with the variables that action.yml gives them. GitHub itself is not here."""

import hashlib
import json
import os
import re
import runpy
import shutil
import signal
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml

from dgcloud import api
from dgcloud.cli.main import run as run_command
from dgcloud.runtimes import RUNTIMES
from dgcloud.store.runs import Store
from tests.support import needs
from tests.support.apk.files import java_home
from tests.support.models import onnx_model, tflite_model
from tests.support.repository import Repository

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="bash may be WSL's")

ACTION = yaml.safe_load((needs.ROOT / "action.yml").read_text(encoding="utf-8"))
STEPS = {step.get("id"): step for step in ACTION["runs"]["steps"]}
QUICK = "--num-runs 10 --min-secs 0"
# From `runs.using` in each one's action.yml.
FIRST_ON_NODE_24 = {
    "actions/cache": 5,
    "actions/checkout": 5,
    "actions/setup-java": 5,
    "actions/setup-python": 6,
    "actions/upload-artifact": 6,
    "aws-actions/configure-aws-credentials": 6,
    "google-github-actions/auth": 3,
    "mamba-org/setup-micromamba": 3,
    "reactivecircus/android-emulator-runner": 2,
}


class Runner:
    def __init__(self, folder):
        self.workspace, self.temp = folder / "workspace", folder / "temp"
        self.workspace.mkdir()
        self.temp.mkdir()
        self.event = "push"
        self.variables = {}
        self.context = {f"inputs.{name}": given["default"] for name, given in ACTION["inputs"].items()} | {
            "steps.install.outputs.python": sys.executable,
            "steps.install.outputs.library-path": os.environ.get("LD_LIBRARY_PATH", ""),
            "steps.java.outputs.path": "",
            "runner.temp": str(self.temp),
            "toJSON(matrix)": "null",
            "strategy.job-index": "0",
        }

    def environ(self, step, **inputs):
        context = self.context | {f"inputs.{name.replace('_', '-')}": value for name, value in inputs.items()}
        for name in ("output", "summary"):
            (self.temp / name).write_text("")
        environ = {
            "RUNNER_OS": "Linux",
            "RUNNER_TEMP": str(self.temp),
            "GITHUB_ACTION_PATH": str(needs.ROOT),
            "GITHUB_WORKSPACE": str(self.workspace),
            "GITHUB_EVENT_NAME": self.event,
            "GITHUB_RUN_ID": "20123456789",
            "GITHUB_OUTPUT": str(self.temp / "output"),
            "GITHUB_STEP_SUMMARY": str(self.temp / "summary"),
        } | self.variables
        for name, value in STEPS[step]["env"].items():
            environ[name] = re.sub(r"\$\{\{ (.*?) }}", lambda expression: context[expression[1]], value)
        return environ

    def start(self, step, **inputs):
        script = self.temp / "step.sh"
        script.write_text(STEPS[step]["run"])
        environ = os.environ | self.environ(step, **inputs)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(["bash", "-e", script], cwd=self.workspace, env=environ, text=True, **pipes)

    def run(self, step, **inputs):
        with self.start(step, **inputs) as process:
            self.log, errors = process.communicate()
        assert errors == ""
        return process.returncode

    @property
    def outputs(self):
        blocks = re.findall(r"^([\w-]+)<<(\w+)\n(.*?)\n\2$", (self.temp / "output").read_text(), re.M | re.S)
        return {name: value for name, _, value in blocks}

    @property
    def summary(self):
        return (self.temp / "summary").read_text(encoding="utf-8")

    def obeyed_commands(self):
        """As the runner reads them: `::` begins a line, `##[` may stand anywhere, and a stop ends at its token."""
        obeyed = re.sub(r"^::stop-commands::(\w+)$.*?^::\1::$", "", self.log, flags=re.M | re.S)
        return re.findall(r"^[ \t]*::.*|##\[.*", obeyed, re.M)


@pytest.fixture
def runner(tmp_path):
    runner = Runner(tmp_path)
    onnx_model(runner.workspace / "model.onnx")
    return runner


@pytest.fixture
def script():
    return runpy.run_path(str(needs.ROOT / ".github/action/steps.py"))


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


def test_it_measures_every_set_and_reports_on_its_own_run_only(runner):
    config = '[[models]]\nname = "::error::x ##[error]y"\nfile = "model.onnx"\n[devices.second]\nfarm = "host"'
    (runner.workspace / "dgcloud.toml").write_text(config)
    arguments = f"--scenario cpu_2threads\n\n{QUICK}\n"
    inputs = {"arguments": arguments, "allow_inconclusive": "true", "dashboard": "true"}
    assert runner.run("submit", devices="host\nsecond\n", **inputs) == 0
    results = json.loads((runner.temp / "dgcloud-reports/results.json").read_text(encoding="utf-8"))
    assert (runner.outputs["exit-code"], runner.outputs["run-id"]) == ("5", results["run_id"])
    assert (results["selection"]["device_set"], results["results"][0]["scenario"]) == ("host+second", "cpu_2threads")
    assert "Gate inconclusive" in runner.summary
    assert runner.outputs["failure"] == "new"
    assert results["run_id"] in Path(runner.outputs["dashboard"], "index.html").read_text(encoding="utf-8")
    assert (runner.temp / "dgcloud-reports/report.html").exists()
    assert "\n\\::error::x" in runner.log
    assert runner.obeyed_commands() == ["::warning title=dgcloud::The gate is inconclusive."]

    assert runner.run("submit", arguments="absent model.onnx") == 2
    assert runner.outputs == {"exit-code": "2", "failure": "new"}
    assert "absent model.onnx does not exist" in runner.log
    assert "measured nothing" in runner.summary


@pytest.mark.parametrize(
    "inputs",
    [
        {"arguments": "model.onnx\n--dry-run"},
        {"arguments": "model.onnx --detach"},
        {"arguments": "--help"},
        {"arguments": "model.onnx", "devices": ""},
        {"arguments": "model.onnx", "history": "saev"},
        {"arguments": "model.onnx", "dashboard": "site"},
    ],
    ids=str,
)
def test_it_fails_rather_than_do_part_of_the_work(runner, inputs):
    assert runner.run("submit", **inputs) == 2
    assert not (runner.workspace / ".dgcloud").exists()


@pytest.mark.parametrize(
    ("line", "arguments"),
    [
        ("my model.onnx", ["my model.onnx"]),
        ("--config=my folder/a.toml", ["--config=my folder/a.toml"]),
        ("-s cpu_1thread", ["-s", "cpu_1thread"]),
        (r'--filter "a b" --filter c\.d#', ["--filter", "a b", "--filter", r"c\.d#"]),
        ("--num-runs=3 --profile", ["--num-runs=3", "--profile"]),
    ],
)
def test_a_line_is_one_argument_or_flags_with_their_values(script, line, arguments):
    assert script["arguments_in"](line) == arguments


@pytest.mark.parametrize(
    ("printed", "failure"),
    [('{"gate": {"failure": "known"}}', "known"), ('{"gate": null}', "new"), ('{"error": {}}', "new"), ("", "new")],
)
def test_only_a_verdict_makes_a_failure_known(script, tmp_path, printed, failure):
    (tmp_path / "results.json").write_text(printed)
    assert script["novelty"](1, tmp_path / "results.json") == failure


def test_it_moves_its_cache_to_a_shared_history_and_a_pull_request_only_reads_that(runner, script, monkeypatch):
    def shared_ids():
        return [path.name.split("_")[1] for path in sorted(runner.temp.glob("team/runs/*.json"))]

    def measure(**inputs):
        """Without the reports, each of which takes a process."""
        with monkeypatch.context() as patch:
            patch.chdir(runner.workspace)
            patch.setattr(
                os,
                "environ",
                os.environ | runner.environ("submit", arguments=f"model.onnx\n{QUICK}", gate="false", **inputs),
            )
            patch.setitem(script["main"].__globals__, "dgcloud", in_this_process)
            assert script["main"]("measure") == 0
        return runner.outputs["run-id"]

    def in_this_process(*arguments, stdout=None):
        return 0 if arguments[0] in ("report", "history") else run_command(list(arguments))

    cached = measure()
    runner.variables["DGCLOUD_HISTORY"] = str(runner.temp / "team")
    first = measure()
    assert shared_ids() == [cached, first]
    shutil.rmtree(runner.workspace / ".dgcloud")
    measure(history="read")
    assert Store.at(runner.workspace).shared_run_ids() == [cached, first]
    runner.event = "pull_request"
    assert measure() not in (cached, first)
    assert shared_ids() == [cached, first]


@pytest.mark.parametrize(("store", "extra"), [("s3://team/runs", ".[s3]"), ("gs://team", ".[gcs]")])
def test_it_installs_the_extra_of_the_shared_history(runner, prepare, store, extra):
    (runner.workspace / "dgcloud.toml").write_text(f'[history]\nstore = "{store}"\n[[models]]\nfile = "model.onnx"')
    assert prepare()["installed"] == [extra]


def test_no_example_lets_an_inconclusive_run_pass():
    for workflow in (needs.ROOT / "examples/workflows").glob("*.yml"):
        assert not re.search("allow-inconclusive|continue-on-error", workflow.read_text(encoding="utf-8"))


def test_with_nothing_changed_it_passes_and_writes_its_reports(runner):
    git = Repository(runner.workspace)
    git.commit()
    git("switch", "-c", "change")
    git.commit()
    assert runner.run("submit", arguments="model.onnx", against="main", changed_only="true") == 0
    assert "Nothing has changed since main" in runner.summary
    assert runner.outputs["failure"] == "none"
    assert (runner.temp / "dgcloud-reports/junit.xml").exists()


def test_a_pull_request_is_confined_to_the_workspace_and_its_code_is_not_run(runner):
    onnx_model(runner.temp / "private.onnx")
    (runner.workspace / "dgcloud.toml").write_text('[[models]]\nfile = "../temp/private.onnx"')
    (runner.workspace / "typer.py").write_text("raise SystemExit(77)")
    runner.event = "pull_request"
    assert runner.run("submit") == 2
    assert "DGCLOUD_CONFINE_TO" in runner.log


def test_the_runners_signal_to_the_step_alone_cancels_the_job(runner):
    with runner.start("submit", arguments="model.onnx\n--min-secs 60") as step:
        next(line for line in step.stdout if "running" in line)
        step.send_signal(signal.SIGINT)
        assert "is cancelled" in step.stdout.read()
    assert step.returncode == 143
    assert api.status(project=runner.workspace).state == "cancelled"


def test_a_job_that_a_failed_step_left_is_cancelled_but_not_a_restored_one(runner):
    def start_run():
        return api.start("model.onnx", project=runner.workspace, timing={"min_secs": 60}).run_id

    restored = start_run()
    try:
        assert runner.run("submit", arguments="--detach") == 2
        left = start_run()
        assert runner.run("cancel") == 0
        states = [api.status(run, project=runner.workspace).state for run in (restored, left)]
    finally:
        api.cancel(restored, project=runner.workspace)
    assert states == ["in_progress", "cancelled"]
    assert re.fullmatch(r"always\(\) && .*'failure' \|\| .*'cancelled'\)", STEPS["cancel"]["if"])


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


def test_no_action_runs_on_node_20():
    paths = [
        needs.ROOT / "action.yml",
        *needs.ROOT.glob(".github/workflows/*"),
        *needs.ROOT.glob("examples/workflows/*.yml"),
    ]
    for path in paths:
        uses = re.findall(r"uses: ([\w-]+/[\w-]+)\S*@v(\d+)", path.read_text(encoding="utf-8"))
        assert uses, path.name
        for action, major in uses:
            assert int(major) >= FIRST_ON_NODE_24[action], (path.name, action)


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


def test_a_release_with_no_earlier_tag_stops_before_the_gate(git, project):
    workflow = yaml.safe_load((needs.ROOT / "examples/workflows/release.yml").read_text(encoding="utf-8"))
    (script,) = [step["run"] for job in workflow["jobs"].values() for step in job["steps"] if step.get("id") == "last"]
    git.commit()
    git.commit()

    def find_tag():
        return subprocess.run(
            ["bash", "-ec", script], env=os.environ | {"GITHUB_OUTPUT": "out"}, cwd=project
        ).returncode

    assert find_tag() != 0
    git("tag", "v1", "HEAD^")
    assert (find_tag(), (project / "out").read_text()) == (0, "tag=v1\n")


def test_every_example_signs_in_to_the_farm_of_the_set_that_init_writes(cli, project):
    sign_ins = {"firebase": "google-github-actions/auth", "aws": "aws-actions/configure-aws-credentials"}
    workflows = list((needs.ROOT / "examples/workflows").glob("*.yml"))
    assert len(workflows) >= 3
    for path in workflows:
        text = path.read_text(encoding="utf-8")
        (project / "dgcloud.toml").unlink(missing_ok=True)
        flags = ["--farm", "aws"] if "`dgcloud init --farm aws`" in text else []
        assert cli("init", *flags).returncode == 0
        device_sets = tomllib.loads((project / "dgcloud.toml").read_text(encoding="utf-8"))["devices"]
        workflow = yaml.safe_load(text)
        job = next(iter(workflow["jobs"].values()))
        steps = {step.get("uses", "").partition("@")[0]: step for step in job["steps"]}
        farm = device_sets[steps["your-org/dgcloud"]["with"]["devices"]]["farm"]
        assert sign_ins[farm] in steps, path.name
        assert job.get("permissions", workflow["permissions"])["id-token"] == "write", path.name
