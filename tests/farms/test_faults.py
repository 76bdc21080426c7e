"""Every request of a run is spoilt in turn. At every write of the journal, the process is killed or loses its output.

`pytest -rP` prints how many cases each test made.
"""

import itertools
import logging
import os
import signal
import sys
import threading
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace

import pytest

from dgcloud.cli import submitting
from dgcloud.cli.main import main
from dgcloud.errors import ExitCode
from dgcloud.runs.run import Run
from tests.support import forking
from tests.support.farms.project import PlanOnce, Project
from tests.support.models import onnx_model
from tests.support.phone.scripted import ScriptedPhone
from tests.support.rehearsal.clouds import CLOUDS
from tests.support.rehearsal.server import Response

pytestmark = pytest.mark.parametrize("cloud", CLOUDS)


def echo(request):
    """As a careless server would, an error repeats the whole request."""
    return f"Cannot serve {request.target} with {dict(request.headers)}"


def error_500(request, proceed):
    return Response(500, {"message": echo(request)})


def error_500_after_the_effect(request, proceed):
    proceed()
    return error_500(request, proceed)


def too_many_requests(request, proceed):
    return Response(429, echo(request), {"Retry-After": "3"})


def reset(request, proceed):
    return Response(mishap="reset")


def lost_reply(request, proceed):
    return replace(proceed(), mishap="reset")


def html_page(request, proceed):
    return Response(200, f"<!DOCTYPE html><html><body>{echo(request)}</body></html>", {"Content-Type": "text/html"})


def cut_off_body(request, proceed):
    return replace(proceed(), mishap="cut")


FAULTS = [error_500, error_500_after_the_effect, too_many_requests, reset, lost_reply, html_page, cut_off_body]


@pytest.fixture(scope="module")
def planned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("planned")
    return onnx_model(folder / "model.onnx"), PlanOnce(folder / "plans")


@pytest.fixture
def fresh(cloud, planned, tmp_path, monkeypatch, caplog):
    """Opens a new project on a new farm, and checks on leaving that nothing leaked or was paid for twice."""
    (model, planner), numbers = planned, itertools.count()
    monkeypatch.setenv("DGCLOUD_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)  # Only a power cut would miss it.
    caplog.set_level(logging.DEBUG, "dgcloud")

    @contextmanager
    def open_project(case):
        caplog.clear()
        with CLOUDS[cloud](ScriptedPhone(), devices=1, polls=1) as farm:
            project = Project(tmp_path / str(next(numbers)), farm, model, devices=1, planner=planner)
            yield project
            assert len(farm.jobs) <= 1, case
            assert not project.leaks(caplog.text), case

    return open_project


@pytest.fixture
def requests(fresh):
    """How often an undisturbed run uses each route."""
    with fresh("undisturbed") as project:
        assert_whole(project, project.submit(), "undisturbed")
        return Counter(request.route for request in project.rehearsal.requests)


def assert_whole(project, ending, case):
    assert ending.code == 0, f"{case}: {ending.text}"
    assert [result.status for result in ending.results.results] == ["ok"], case
    assert len(project.rehearsal.jobs) == project.rehearsal.phone.executions == 1, case


def spoil(farm, route, turns, fault):
    """Returns the list of requests that were spoilt."""
    seen, spoilt, lock = itertools.count(), [], threading.Lock()

    def intercept(request, proceed):
        with lock:
            is_due = request.route == route and next(seen) in turns
        if not is_due:
            return proceed()
        spoilt.append(request)
        return fault(request, proceed)

    farm.intercept = intercept
    return spoilt


@pytest.mark.parametrize("fault", FAULTS)
def test_one_fault_at_any_request_still_gives_the_whole_result_from_one_job(fresh, requests, fault):
    for route, count in requests.items():
        for turn in range(count):
            with fresh(case := f"{route} #{turn}") as project:
                spoilt = spoil(project.rehearsal, route, [turn], fault)
                assert_whole(project, project.submit(), case)
                assert spoilt, case
    print(requests.total(), "cases")


def test_a_route_that_stays_down_never_passes_wrongly_and_the_run_can_be_finished_later(fresh, requests):
    for route in requests:
        with fresh(route) as project:
            spoil(project.rehearsal, route, range(10**6), error_500)
            ending = project.submit()
            if ending.code != 0:
                assert ending.code in (3, 4), f"{route}: {ending.text}"
                spoil(project.rehearsal, route, [], error_500)
                ending = project.resume() if any(project.store.runs_folder.glob("*")) else project.submit()
            assert_whole(project, ending, route)
    print(len(requests), "cases")


def submit_until_killed(project, fatal_moment):
    """In a child. Moments 2n and 2n + 1 are just before and just after the nth write. False if it lived."""
    if pid := os.fork():
        status = os.waitpid(pid, 0)[1]
        assert os.waitstatus_to_exitcode(status) in (0, -signal.SIGKILL)
        return os.WIFSIGNALED(status)
    code = 1
    try:
        moments, save = itertools.count(), Run.save

        def pass_moment():
            if next(moments) == fatal_moment:
                os.kill(os.getpid(), signal.SIGKILL)

        Run.save = lambda run: (pass_moment(), save(run), pass_moment())
        code = project.submit().code
    finally:
        os._exit(code)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")  # The farm's threads are idle at the fork.
@pytest.mark.parametrize("then", ["resume", "cancel"])
def test_after_sigkill_at_any_write_of_the_journal_no_job_is_repeated_or_left_running(fresh, requests, then):
    for moment in itertools.count():
        with fresh(case := f"moment {moment}") as project:
            if not submit_until_killed(project, moment):
                break
            if then == "resume":
                assert_whole(project, project.resume(), case)
            else:
                project.cancel()
                assert all(job.cancelled or job.ended for job in project.rehearsal.jobs), case
    assert moment >= 12
    print(moment, "cases")


NEVER_CLOSED = 99


def submit_until_output_closes(project, closing_write, interrupt):
    """Runs the command line in a child, as `2>&1 | head` would, and gives its exit code.

    The reader goes just after the nth write of the journal. Ctrl-C ends a whole pipeline, so it may come with that.
    """
    if pid := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    code = 1
    try:
        reader, writer = os.pipe()
        os.dup2(writer, 1)
        os.dup2(writer, 2)
        sys.stdout, sys.stderr = os.fdopen(1, "w"), os.fdopen(2, "w", buffering=1)
        writes, save = itertools.count(), Run.save

        def save_then_close(run):
            save(run)
            if next(writes) == closing_write:
                os.close(reader)
                if interrupt:
                    raise KeyboardInterrupt

        Run.save = save_then_close
        submitting.Services = lambda progress, **rest: replace(project.services, progress=progress, **rest)
        os.chdir(project.folder)
        sys.argv = ["dgcloud", "submit", "--devices", "pixel-set"]
        main()
    except SystemExit as stop:
        code = stop.code if next(writes) > closing_write else NEVER_CLOSED
    finally:
        os._exit(code)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("interrupt", [False, True], ids=["alone", "with Ctrl-C"])
def test_closing_stdout_and_stderr_at_any_step_changes_no_verdict_and_leaves_no_job(fresh, requests, interrupt):
    forking.warm_up()
    for write in itertools.count():
        with fresh(case := f"write {write}") as project:
            code = submit_until_output_closes(project, write, interrupt)
            if code == NEVER_CLOSED:
                break
            if interrupt:
                assert code == ExitCode.INTERRUPTED, case
                assert all(job.cancelled or job.ended for job in project.rehearsal.jobs), case
            else:
                assert code == 0, case
                assert project.store.load(None).complete, case
    assert write >= 6
    print(write, "cases")
