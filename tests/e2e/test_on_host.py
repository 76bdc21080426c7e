"""A first run with nothing set up, through the command line and the Python API."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time

import pytest

from dgcloud import api
from tests.support import needs

EXAMPLE = needs.ROOT / "examples/classifier.onnx"
QUICK = ("--num-runs", "10", "--min-secs", "0")


def test_the_first_run_needs_no_java_and_prints_a_table(cli_process, project):
    done = cli_process("submit", EXAMPLE, *QUICK, env={"PATH": "", "JAVA_HOME": ""})
    assert done.returncode == 0, done.stderr
    assert all(
        title in done.stdout for title in ("load ms", "first ms", "median ms", "p90 ms", "spread", "not a phone")
    )
    assert api.load().results[0].latency_ms.count == 10


def test_json_output_is_the_stored_document_and_the_log_gives_the_same_again(cli, project):
    printed = json.loads(cli("submit", EXAMPLE, *QUICK, "--json").stdout)
    folder = project / ".dgcloud/runs" / printed["run_id"]
    assert printed == json.loads((folder / "results.json").read_text(encoding="utf-8"))
    extracted = json.loads(cli("extract", folder / "logs", "--json").stdout)
    assert extracted["results"][0]["latency_ms"] == printed["results"][0]["latency_ms"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["submit", "absent.onnx"], "absent.onnx"),
        (["submit", EXAMPLE, "--devices", "hots"], "Did you mean 'host'?"),
        (["resume"], "no runs"),
        (["sumbit"], "Did you mean 'submit'?"),
        (["devices", "--farm", "firebse"], "Did you mean 'firebase'?"),
    ],
)
def test_bad_input_exits_2_with_one_json_document_and_leaves_nothing(cli, project, arguments, message):
    done = cli(*arguments, "--json")
    assert (done.returncode, json.loads(done.stdout)["error"]["exit_code"]) == (2, 2)
    assert message in done.stderr
    assert not list(project.iterdir())


def test_with_json_a_failed_comparison_gives_its_reason_on_stderr_too(cli, project):
    (project / "dgcloud.toml").write_text("[gate]\nmax_size_mb = 0.001\n[timing]\npaired_blocks = 4\n")
    done = cli("compare", EXAMPLE, "-s", "cpu_1thread", "-s", "cpu_2threads", *QUICK, "--gate", "--json")
    assert done.returncode == 1
    assert json.loads(done.stdout)["gate"]["outcome"] == "regression"
    assert "over max_size_mb" in done.stderr


def test_the_api_starts_resumes_gates_and_reports(tmp_path):
    (tmp_path / "dgcloud.toml").write_text("[gate]\nmax_size_mb = 0.001\n")
    accepted = api.start(EXAMPLE, project=tmp_path, timing={"num_runs": 5, "min_secs": 0})
    results = api.resume(accepted.run_id, project=tmp_path)
    assert (api.exit_code(results), api.status(project=tmp_path).state) == (0, "finished")
    assert api.exit_code(api.gate(results, project=tmp_path)) == api.ExitCode.GATE_FAILED
    assert "classifier" in api.report(results, "html", project=tmp_path)
    with pytest.raises(TypeError, match="Did you mean 'devices'"):
        api.submit(EXAMPLE, device="host")
    assert {name for name in api.__all__ if not hasattr(api, name)} == set()


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such signals")
@pytest.mark.parametrize(("name", "code"), [("SIGINT", 130), ("SIGTERM", 143)])
def test_a_signal_stops_the_job(cli, project, name, code):
    command = [sys.executable, "-m", "dgcloud", "submit", EXAMPLE, "--min-secs", "120"]
    # A shell that runs the tests in the background leaves SIGINT ignored, and children inherit that.
    heeding = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=heeding) as process:
        next(line for line in process.stderr if "running" in line)
        process.send_signal(getattr(signal, name))
        assert "is cancelled" in process.stderr.read()
    assert process.returncode == code
    assert cli("resume").returncode == 4
    assert api.load().results[0].attempts[0].farm_outcome == "cancelled"


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_on_a_terminal_progress_is_redrawn_and_stays_out_of_the_results(project):
    screen, terminal = os.openpty()
    command = [sys.executable, "-m", "dgcloud", "submit", EXAMPLE, *QUICK, "--json"]
    environ = os.environ | {"TERM": "xterm", "CI": ""}
    with (project / "printed.json").open("wb") as printed:
        process = subprocess.Popen(command, stdout=printed, stderr=terminal, env=environ)
    os.close(terminal)
    drawn = b""
    with os.fdopen(screen, "rb", 0) as reader, contextlib.suppress(OSError):  # Linux ends it with EIO.
        while chunk := reader.read(4096):
            drawn += chunk
    assert process.wait() == 0
    assert b"Waiting for results" in drawn
    assert json.loads((project / "printed.json").read_bytes())["complete"]


def test_a_silent_wait_has_a_heartbeat(capsys):
    from dgcloud.cli.plain_progress import PlainProgress
    from dgcloud.progress import DeviceRow

    progress, said = PlainProgress(heartbeat_secs=0.02), ""
    progress.devices([DeviceRow("j1", "shiba:34", "queued"), DeviceRow("j1", "tokay:35", "running")])
    for _ in range(1000):
        if "s] shiba:34: queued; tokay:35: running" in (said := said + capsys.readouterr().err):
            break
        time.sleep(0.01)
    progress.close()
    assert "s] shiba:34: queued; tokay:35: running" in said


@pytest.mark.parametrize("module", ["elftools", "ml_dtypes"])
def test_planning_imports_nothing_slow_that_few_models_need(module):
    script = f"import sys, dgcloud.runs.submit, dgcloud.suite.planning; sys.exit('{module}' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize("command", ["status", "report", "gate", "history"])
def test_reading_runs_imports_no_planner(project, command):
    script = f"import sys; from dgcloud.cli.main import run; run(['{command}']); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "dgcloud.store.runs" in modules and "dgcloud.suite.planning" not in modules


def test_history_imports_neither_journals_nor_the_suites_tables(project):
    (project / "dgcloud.toml").write_text('[history]\nstore = "none"\n')
    script = "import sys; from dgcloud.cli.main import run; run(['history']); print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "dgcloud.store.history" in modules
    assert not {"dgcloud.runs.journal", "dgcloud.suite.config.tables"} & modules


def test_help_imports_nothing_heavy():
    script = "import sys; from dgcloud.cli.main import run; run(['--help']); print(*sys.modules, file=sys.stderr)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert "submit" in done.stdout
    assert not {"pydantic", "httpx", "numpy", "rich", "keyring"} & set(done.stderr.split())
