"""What a command leaves on the disk and in a CI job's log, and what a script gets from it."""

import html
import json
import re
import subprocess
import sys

import pytest

from dgcloud import api, atomic, disk
from dgcloud.printable import without_ci_commands
from dgcloud.scratch import scratch_folder
from dgcloud.suite import planning
from dgcloud.suite.config.tables import ModelTable, TimingTable
from tests.support.logs import samples
from tests.support.models import onnx_model

COMMANDS = ["::error::x", " ::add-mask::x", "a ##[error]x", "a ##vso[task.complete]", "##teamcity[buildProblem]"]
OBEYED = re.compile(r"^\s*::|##(vso|teamcity)?\[", re.MULTILINE)


def test_a_killed_commands_folder_is_swept_and_a_living_ones_is_not(tmp_path):
    killed = f"""
import os, pathlib
from dgcloud.scratch import scratch_folder
with scratch_folder(pathlib.Path({str(tmp_path)!r})) as folder:
    (folder / "model").touch()
    os._exit(0)
"""
    with scratch_folder(tmp_path) as living:
        subprocess.run([sys.executable, "-c", killed], check=True)
        assert any(tmp_path.glob("*/model"))
        with scratch_folder(tmp_path):
            assert living.exists() and not any(tmp_path.glob("*/model"))
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("name", COMMANDS)
def test_a_ci_command_is_escaped_and_a_program_still_reads_the_name(name):
    as_json = without_ci_commands(json.dumps(name), "json")
    as_markup = without_ci_commands(f"\n{name}", "markup")
    assert not OBEYED.search(f"{as_json}\n{as_markup}\n{without_ci_commands(name)}")
    assert json.loads(as_json) == html.unescape(as_markup)[1:] == name


def test_no_output_lets_a_models_name_act_as_a_ci_command(cli, cli_process, project):
    name = "::error::x ##vso[task.complete]"
    (project / "log").write_text(samples.TFLITE.replace("Graph: [", f"Graph: [{name}"))
    assert "::error::x" in cli("extract", "log", "--save").stdout
    for form in ("text", "csv", "junit", "json"):
        done = cli_process("report", "--format", form)
        assert "task.complete" in done.stdout and not OBEYED.search(done.stdout + done.stderr), form
    assert json.loads(done.stdout)["results"][0]["model"].startswith(name)
    done = cli_process("report", f"\n{name}", "--json")
    assert "task.complete" in done.stderr and not OBEYED.search(done.stdout + done.stderr)


def test_a_script_gets_the_metrics_of_the_json(bench):
    bench.submit()
    stored = json.loads(bench.store.folder(bench.store.find(None)).joinpath("results.json").read_text())
    metrics = api.load().results[0].metrics
    assert metrics == stored["results"][0]["metrics"] and "median_ms" in metrics


def test_a_script_gets_an_error_of_the_file_system_with_its_exit_code(project):
    (project / ".dgcloud").touch()
    with pytest.raises(api.InfrastructureError, match=r"\.dgcloud"):
        api.submit(onnx_model(project / "net.onnx"))


def test_a_failed_write_names_the_file(tmp_path):
    with pytest.raises(OSError, match=r"report\.html"), atomic.replacing(tmp_path / "report.html"):
        raise OSError(27, "File too large")


@pytest.mark.parametrize("out", ["a.onnx/report.html", "folder.html", "x" * 300 + ".html"], ids=range(3))
def test_a_bad_out_is_refused_before_measuring(cli, project, out):
    (project / "folder.html").mkdir()
    models = [onnx_model(project / name) for name in ("a.onnx", "b.onnx")]
    done = cli("compare", *models, "--out", out)
    assert (done.returncode, "--out" in done.stderr) == (2, True)
    assert len(list(project.iterdir())) == 3


@pytest.mark.parametrize(
    ("keys", "on_phones", "secs"),
    [
        ({}, False, 130),
        ({}, True, 250),
        ({"expected_ms": 60_000}, False, 600),
        ({"timing": {"max_secs": 900}}, True, 900),
        ({"timing": {"max_secs": 1}}, False, 130),
        ({"timing": {"hang_secs": 5}}, True, 5),
    ],
)
def test_a_slow_model_is_given_longer_before_it_counts_as_hung(keys, on_phones, secs):
    assert ModelTable.model_construct(**keys_of(keys)).hang_secs(100_000_000, on_phones=on_phones) == secs


def keys_of(keys):
    return keys | {"timing": TimingTable(**keys.get("timing", {}))}


def test_too_many_cases_and_too_long_a_reason_are_refused(bench, monkeypatch):
    with pytest.raises(api.UsageError, match="--reason is over the limit"):
        api.accept(reason="x" * 10_001)
    monkeypatch.setattr(planning, "MAX_CASES", 1)
    bench.configure(models=2)
    with pytest.raises(api.UsageError, match="2 cases are over the limit"):
        bench.dry_run()


def test_an_error_that_is_its_own_cause_is_no_full_disk():
    error = ValueError()
    error.__cause__ = error
    assert disk.no_room_behind(error) is None
