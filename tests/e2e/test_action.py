"""How the Action measures, reports and cancels, on a stand-in for GitHub's runner."""

import json
import os
import re
import shutil
import signal
import sys
from pathlib import Path

import pytest

from dgcloud import api
from dgcloud.cli.main import run as run_command
from dgcloud.store.runs import Store
from tests.support.e2e.action import QUICK, STEPS
from tests.support.models import onnx_model
from tests.support.repository import Repository

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="bash may be WSL's")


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
    with runner.start("submit", arguments="model.onnx\n--min-secs 600") as step:
        next(line for line in step.stdout if "running" in line)
        step.send_signal(signal.SIGINT)
        assert "is cancelled" in step.stdout.read()
    assert step.returncode == 143
    assert api.status(project=runner.workspace).state == "cancelled"


def test_a_job_that_a_failed_step_left_is_cancelled_but_not_a_restored_one(runner):
    def start_run():
        return api.start("model.onnx", project=runner.workspace, timing={"min_secs": 600, "max_secs": 600}).run_id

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
