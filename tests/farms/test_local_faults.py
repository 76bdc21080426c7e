"""The disk fills at every write in turn, or a model hangs, in `submit`, `compare` and `bisect`.

`pytest -rP` prints how many cases each test made.
"""

import itertools
import json
import os
import shutil
import signal
import sys
import tempfile
from dataclasses import replace

import pytest

from dgcloud.cli import submitting
from dgcloud.cli.main import main
from dgcloud.runs import services
from dgcloud.runs.services import Services
from tests.support import forking, full_disk, models
from tests.support.phone.scripted import ScriptedPhone
from tests.support.rehearsal.clouds import CLOUDS
from tests.support.runs.fakes import quick_services

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="needs fork and prlimit"),
    pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning"),
]

COMMANDS = {
    "submit": ["submit", "--gate", "--against", "HEAD~1"],
    "compare": ["compare", "old.onnx", "net.onnx", "--out", "report.md"],
    "bisect": ["bisect", "HEAD~1", "HEAD"],
}
CONFIG = """
[[models]]
file = "net.onnx"
[timing]
num_runs = 5
min_secs = 0
warmup_min_secs = 0
paired_blocks = 6
"""
LIMIT_SECS = 60


@pytest.fixture
def history(project, git, tmp_path_factory, monkeypatch):
    """A model with two versions, and a cache and a temporary folder of its own."""
    forking.warm_up()
    monkeypatch.setenv("DGCLOUD_CACHE", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setenv("TMPDIR", str(tmp_path_factory.mktemp("tmp")))
    monkeypatch.setattr(tempfile, "tempdir", None)
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    (project / "dgcloud.toml").write_text(CONFIG)
    models.onnx_model(project / "old.onnx")
    for seed in (0, 1):
        models.onnx_model(project / "net.onnx", seed=seed)
        git.commit()
    return git


@pytest.fixture
def command(tmp_path_factory, monkeypatch):
    """Runs the command line in a child. Gives its exit code, what it printed, and whether the disk filled."""
    counters = (tmp_path_factory.mktemp("writes") / "count" for _ in itertools.count())

    def call(arguments, full_at=10**6):
        counter = next(counters)
        reader, writer = os.pipe()
        if pid := os.fork():
            os.close(writer)
            with os.fdopen(reader) as output:
                printed = output.read()
            code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
            assert code != -signal.SIGALRM, f"It did not end within a minute: {printed}"
            assert "Traceback" not in printed, printed
            return code, printed, counter.stat().st_size > full_at
        code = 1
        try:
            signal.alarm(LIMIT_SECS)
            os.dup2(writer, 1)
            os.dup2(writer, 2)
            sys.stdout, sys.stderr, sys.argv = os.fdopen(1, "w"), os.fdopen(2, "w"), ["dgcloud", *arguments]
            full_disk.fill_at(full_at, counter, monkeypatch)
            main()
        except SystemExit as stop:
            code = stop.code
            sys.stdout.flush()
            sys.stderr.flush()
        finally:
            os._exit(code)

    return call


@pytest.fixture
def farm(history, project, tmp_path_factory, monkeypatch):
    with CLOUDS["firebase"](ScriptedPhone(), devices=1, polls=1) as farm:
        with (project / "dgcloud.toml").open("a") as config:
            config.write(farm.config_toml(1))
        quick = quick_services(tmp_path_factory.mktemp("apks"), environ=farm.environ)
        for module in (submitting, services):
            monkeypatch.setattr(module, "Services", lambda progress, **rest: replace(quick, progress=progress, **rest))
        yield farm


def assert_names_the_disk(code, printed, case):
    assert code == 3, f"{case}: {printed}"
    assert "The disk has no room to write to " in " ".join(printed.split()), f"{case}: {printed}"


@pytest.mark.parametrize("name", COMMANDS)
def test_a_disk_that_fills_at_any_write_is_named_and_costs_no_second_job(farm, command, project, name):
    arguments = [*COMMANDS[name], "--devices", "pixel-set"]
    usual_code = command(arguments)[0]
    usual_jobs = len(farm.jobs)
    assert usual_code in (0, 1, 5) and usual_jobs
    for write in itertools.count():
        shutil.rmtree(project / ".dgcloud", ignore_errors=True)
        jobs_before = len(farm.jobs)
        code, printed, filled = command(arguments, write)
        if not filled:
            break
        if code != usual_code:  # The last writes only fill caches.
            assert_names_the_disk(code, printed, write)
            if len(farm.jobs) == jobs_before:
                continue
            code, printed, _ = command(arguments if name == "bisect" else ["resume"])
        assert (code, len(farm.jobs) - jobs_before) == (usual_code, usual_jobs), f"{write}: {printed}"
    assert write > 10
    print(write, "cases")


@pytest.mark.parametrize(
    ("name", "stride"), [("submit", 11), *(pytest.param(name, 1, marks=pytest.mark.long) for name in COMMANDS)]
)
def test_a_disk_that_fills_during_a_run_on_this_computer_is_named(history, command, name, stride):
    command(COMMANDS[name])
    named = 0
    for write in itertools.count(0, stride):
        code, printed, filled = command(COMMANDS[name], write)
        if not filled:
            break
        if code not in (0, 1, 5):
            assert_names_the_disk(code, printed, write)
            named += 1
    assert named * stride > 10
    print(write // stride, "cases")


def with_short_patience(project):
    config = project / "dgcloud.toml"
    config.write_text(config.read_text().replace("[timing]", "[timing]\nhang_secs = 2"))


def statuses(printed):
    document = json.JSONDecoder().raw_decode(printed[printed.index('{\n  "') :])[0]
    return [(result["status"], "hangs" in (result["error"] or "")) for result in document["results"]]


def test_a_hang_on_this_computer_fails_its_case_alone(history, command, project):
    with_short_patience(project)
    models.endless_onnx(project / "endless.onnx")
    for name in ("submit", "compare"):
        code, printed, _ = command([name, "old.onnx", "endless.onnx", "net.onnx", "--json"])
        assert (code, statuses(printed)) == (4, [("ok", False), ("failed", True), ("ok", False)])


def test_a_reference_that_hangs_is_waited_for_once(history, command, project):
    with_short_patience(project)
    models.endless_onnx(project / "endless.onnx")
    code, printed, _ = command(["compare", "endless.onnx", "old.onnx", "net.onnx", "--json"])
    assert (code, printed.count('\n      "error": "The baseline: The model hangs')) == (4, 2)


@pytest.mark.parametrize("name", ["submit", "compare"])
def test_a_hang_in_the_pre_flight_ends_the_command_before_any_job(farm, command, project, name):
    with_short_patience(project)
    models.endless_onnx(project / "net.onnx")
    code, printed, _ = command([*COMMANDS[name], "--devices", "pixel-set"])
    assert (code, farm.jobs) == (2, [])
    assert "net hangs" in printed and "timing.hang_secs" in printed


@pytest.mark.parametrize("devices", ["host", "pixel-set"])
def test_bisect_goes_on_past_a_version_that_hangs(farm, history, command, project, devices, monkeypatch):
    if devices == "host":  # Its jobs are real processes, which a fake clock would outrun.
        monkeypatch.setattr(services, "Services", Services)
    with_short_patience(project)
    models.endless_onnx(project / "net.onnx")
    history.commit()
    models.onnx_model(project / "net.onnx", seed=2)
    history.commit()
    printed = command(["bisect", "HEAD~2", "HEAD", "--devices", devices, "--json"])[1]
    endless, mended = json.loads(printed[printed.index('{\n  "') :])["versions"]
    assert "hangs" in endless["reason"]
    assert mended["change"]
