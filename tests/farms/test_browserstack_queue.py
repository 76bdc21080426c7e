"""Whole runs on an account with few parallel sessions, where a session that queues for 15 minutes is dropped."""

import pytest

from dgcloud.errors import Terminated
from tests.support.farms.project import Project
from tests.support.models import onnx_model
from tests.support.phone.scripted import ScriptedPhone
from tests.support.rehearsal.browserstack import BrowserStackRehearsal

SESSION_SECS = 20 * 60


@pytest.fixture
def farm():
    with BrowserStackRehearsal(ScriptedPhone(), polls=0) as rehearsal:
        rehearsal.parallels = 2
        yield rehearsal


@pytest.fixture
def open_project(farm, project):
    def open_one(devices, others_secs=0):
        model = onnx_model(project / "model.onnx")
        opened = Project(project, farm, model, devices=devices, tables="[deadlines]\nrun_secs = 7200\n")
        farm.keep_time(opened.services.clock, SESSION_SECS, others_secs)
        return opened

    return open_one


def builds(farm):
    return [len(job.attempts) for job in farm.jobs]


@pytest.mark.parametrize("plan", [{"parallels": 2}, {"parallels": 10, "team_parallels": 2}])
def test_a_run_never_queues_behind_itself(farm, open_project, plan):
    vars(farm).update(plan)
    project = open_project(devices=5)
    began_secs = project.services.clock.now_secs()
    ending = project.submit()
    assert (ending.code, builds(farm), farm.dropped) == (0, [2, 2, 1], []), ending.text
    assert project.services.clock.now_secs() - began_secs < 3 * SESSION_SECS + 60


def test_a_detached_run_returns_once_its_last_job_has_started(farm, open_project):
    project = open_project(devices=3)
    assert project.submit(detach=True).code == 0
    assert [job.ended for job in farm.jobs] == [True, False]
    assert "j2 waits for the run's own jobs" in project.services.progress
    project.services.clock.sleep(SESSION_SECS)
    assert project.status().state == "ready_to_collect"
    assert (project.resume().code, farm.dropped) == (0, [])


def test_a_later_process_keeps_to_the_limit_too(farm, open_project):
    project = open_project(devices=5)

    class Killed(BaseException):
        """Unlike a signal, it leaves the jobs running."""

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Killed):
        raise_at_first_sleep(patch, project, Killed)
        project.submit()
    assert builds(farm) == [2]
    assert (project.resume().code, builds(farm), farm.dropped) == (0, [2, 2, 1], [])


@pytest.mark.parametrize("signal", [KeyboardInterrupt, Terminated])
def test_a_job_that_waits_is_never_started_after_a_signal(farm, open_project, signal):
    project = open_project(devices=3)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(signal):
        raise_at_first_sleep(patch, project, signal)
        project.submit()
    assert project.resume().code in (3, 4)
    assert [job.cancelled for job in farm.jobs] == [True]


def raise_at_first_sleep(patch, project, error):
    def sleep(secs):
        raise error

    patch.setattr(project.services.clock, "sleep", sleep)


@pytest.mark.parametrize("status", ["skipped", "timed out", "cancelled"])
def test_a_session_dropped_behind_other_users_is_followed_up(farm, open_project, status):
    farm.dropped_status = status
    ending = open_project(devices=2, others_secs=20 * 60).submit()
    assert (ending.code, builds(farm), len(farm.dropped)) == (0, [2, 2], 2), ending.text


def test_a_queue_that_drops_every_try_exits_3_and_says_why(farm, open_project):
    ending = open_project(devices=1, others_secs=10 * 3600).submit()
    assert (ending.code, builds(farm)) == (3, [1, 1, 1])
    assert "never started" in ending.results.results[0].error


def test_without_the_plan_a_run_goes_ahead_in_one_build(farm, open_project):
    farm.without, farm.parallels = {"plan"}, 3
    assert (open_project(devices=3).submit().code, builds(farm)) == (0, [3])
