"""Processes that are copies of a warm one, and what happens where there can be none."""

import json
import os
import sys

import psutil
import pytest

from dgcloud import api
from dgcloud.host.errors import ModelError
from dgcloud.host.process.child import Child
from dgcloud.host.process.warm import WarmProcesses
from tests.support.host.waiting import is_gone, wait_for
from tests.support.models import onnx_model

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")

QUICK = "[timing]\nnum_runs = 3\nmin_secs = 0\nwarmup_min_secs = 0\n"


@pytest.fixture
def three_models(project, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("DGCLOUD_CACHE", str(tmp_path_factory.mktemp("cache")))  # So the pre-flight has to run.
    for seed in range(3):
        onnx_model(project / f"m{seed}.onnx", seed=seed)
    (project / "dgcloud.toml").write_text(QUICK + "".join(f'[[models]]\nfile = "m{n}.onnx"\n' for n in range(3)))


def test_one_python_serves_the_pre_flight_the_job_and_every_case(three_models, project, at_start_up, cli):
    at_start_up(f"with open({str(project / 'starts')!r}, 'a') as file: file.write('.')")
    before = psutil.Process().children()
    results = json.loads(cli("submit", "--json").stdout)["results"]
    assert [result["status"] for result in results] == ["ok"] * 3
    assert (project / "starts").read_text() == "."
    assert set(psutil.Process().children()) <= set(before)


def test_a_run_does_without_a_warm_process_that_dies(three_models, project, at_start_up):
    at_start_up("import os, sys\nif 'dgcloud.host.process.warm_child' in sys.orig_argv: os.abort()")
    assert [result.status for result in api.submit(project=project).results] == ["ok"] * 3


def test_a_refused_command_leaves_no_process(project, cli):
    before = psutil.Process().children()
    assert cli("submit", "absent.onnx").returncode == 2
    assert set(psutil.Process().children()) <= set(before)


def test_each_child_is_a_process_of_its_own_and_ends_with_the_warm_one():
    with WarmProcesses() as warm, Child("onnx", "os", warm=warm) as one, Child("onnx", "os", warm=warm) as other:
        assert one.call("getppid") == other.call("getppid") != os.getpid()
        with pytest.raises(ModelError, match="exited with status 7"):
            one.call("_exit", 7)
        survivor = other.call("getpid")
        psutil.Process(other.call("getppid")).kill()
        wait_for(lambda: is_gone(survivor))
        assert not other.alive
        with Child("onnx", "os", warm=warm) as fresh:
            assert fresh.call("getppid") == os.getpid()


@pytest.mark.parametrize(("cores", "started"), [({0}, 0), ({0, 1}, 1)])
def test_a_spare_is_started_only_where_another_core_can_import_meanwhile(monkeypatch, cores, started):
    starts = []
    monkeypatch.setattr("os.sched_getaffinity", lambda _: cores)
    monkeypatch.setattr("dgcloud.host.process.warm.WarmProcess.start", lambda **options: starts.append(options))
    WarmProcesses().start_spare()
    assert len(starts) == started
