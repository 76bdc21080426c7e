import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from dgcloud.errors import InfrastructureError
from dgcloud.farms.worker import Ending, Worker
from tests.support.host.waiting import is_gone, pids_in, wait_for
from tests.support.needs import ROOT


@pytest.fixture
def start(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    workers = []

    def start(chore, *, name="job", timeout_secs=120, turn=None, **paths):
        workers.append(worker := Worker(tmp_path / name))
        arguments = {key: str(path) for key, path in paths.items()}
        worker.start(f"tests.support.host.chores:{chore}", arguments, timeout_secs=timeout_secs, turn=turn)
        return worker

    yield start
    for worker in workers:
        worker.cancel()


def test_a_job_runs_once_however_often_it_is_started(start, tmp_path):
    notes = tmp_path / "notes"
    with ThreadPoolExecutor() as pool:
        worker, *_ = pool.map(lambda _: start("note", path=notes), range(3))
    assert wait_for(worker.ending) == Ending("passed")
    start("note", path=notes).cancel()
    assert (worker.ending(), len(pids_in(notes))) == (Ending("passed"), 1)


def test_a_job_outlives_a_caller_killed_just_after_the_spawn(start, tmp_path):
    notes, go = tmp_path / "notes", tmp_path / "go"
    caller = f"""
import os, pathlib
from dgcloud.farms.worker import Worker
spawn = Worker._spawn
Worker._spawn = lambda *arguments: (spawn(*arguments), os.kill(os.getpid(), 9))
arguments = {{"path": {str(notes)!r}, "until": {str(go)!r}}}
Worker(pathlib.Path({str(tmp_path / "job")!r})).start("tests.support.host.chores:note", arguments, timeout_secs=120)
"""
    assert abs(subprocess.run([sys.executable, "-c", caller]).returncode) == 9
    worker = start("note", path=notes, until=go)
    pids_in(notes)
    assert (worker.phase(), worker.ending()) == ("running", None)
    go.touch()
    assert (wait_for(worker.ending), worker.phase(), len(pids_in(notes))) == (Ending("passed"), "ended", 1)


def test_jobs_that_share_a_turn_wait_for_each_other(start, tmp_path):
    turn, go = tmp_path / "turn", tmp_path / "go"
    start("note", name="first", turn=turn, path=tmp_path / "1", until=go)
    pids_in(tmp_path / "1")
    second = start("note", name="second", turn=turn, path=tmp_path / "2")
    third = start("note", name="third", turn=turn, path=tmp_path / "3")
    third.cancel()
    assert (second.phase(), third.ending()) == ("queued", Ending("cancelled"))
    go.touch()
    assert wait_for(second.ending) == Ending("passed")
    assert not (tmp_path / "3").exists()


def test_cancelling_stops_the_children_too(start, tmp_path):
    start("wait_with_child", path=tmp_path / "pid")
    [child] = pids_in(tmp_path / "pid")
    later = Worker(tmp_path / "job")
    later.cancel()
    assert later.ending() == Ending("cancelled")
    wait_for(lambda: is_gone(child))


def test_a_job_is_stopped_at_its_time_out(start, tmp_path):
    worker = start("note", timeout_secs=0.2, path=tmp_path / "notes", until=tmp_path / "never")
    assert wait_for(worker.ending) == Ending("timed_out", "The job was stopped at its limit of 0.2 s.")


def test_a_killed_job_has_crashed_and_is_not_run_again(start, tmp_path):
    notes = tmp_path / "notes"
    worker = start("note", path=notes, until=tmp_path / "never")
    psutil.Process(pids_in(notes)[0]).kill()
    assert wait_for(worker.ending).outcome == "crashed"
    assert start("note", path=notes).ending().outcome == "crashed"


def test_an_error_is_kept_with_its_remedy(start):
    assert wait_for(start("refuse").ending) == Ending("failed", "The phone is gone.\nPlug it in.")


def test_a_process_that_cannot_start_is_an_error_not_a_job_queued_for_ever(tmp_path):
    (tmp_path / "filelock.py").write_text("raise ImportError('broken')")
    worker = Worker(tmp_path / "job")
    with pytest.raises(InfrastructureError, match="did not start"):
        worker.start("tests.support.host.chores:refuse", {}, timeout_secs=1, environ={"PYTHONPATH": str(tmp_path)})
    assert "broken" in worker.log_path.read_text()


def test_cancelling_a_job_that_never_began_leaves_nothing(tmp_path):
    Worker(tmp_path / "job").cancel()
    assert list(tmp_path.iterdir()) == []


def test_a_job_whose_folder_is_moved_ends_and_says_so_there(start, tmp_path):
    turn = tmp_path / "turn"
    start("wait_with_child", name="old/running", turn=turn, path=tmp_path / "child")
    (child,) = pids_in(tmp_path / "child")
    start("note", name="old/queued", turn=turn, path=tmp_path / "never")
    moved = (tmp_path / "old").rename(tmp_path / "new")
    try:
        assert [wait_for(Worker(moved / name).ending).outcome for name in ("queued", "running")] == ["moved"] * 2
        wait_for(lambda: is_gone(child))
    finally:
        if not is_gone(child):
            psutil.Process(child).kill()
    assert not (tmp_path / "old").exists() and not (tmp_path / "never").exists()
