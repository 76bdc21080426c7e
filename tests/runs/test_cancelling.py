"""No exit leaves a paid job unmentioned, and nothing is called cancelled before the farm has stopped it."""

import errno
from pathlib import Path

import pytest

from dgcloud.errors import InfrastructureError
from dgcloud.runs.run import Run

TWO_SETS = '[devices.more]\nfarm = "firebase"\ndevices = ["p3"]'


def raising(error):
    def fail(*arguments, **options):
        raise error

    return fail


def test_a_signal_cancels_every_job_before_anything_is_said(bench):
    def interrupt(job, ticket):
        progress = bench.services.progress
        progress.step = progress.notice = progress.warning = raising(BrokenPipeError())
        raise KeyboardInterrupt

    bench.configure(tables=TWO_SETS)
    bench.farm.poll = interrupt
    with pytest.raises(KeyboardInterrupt):
        bench.submit(["set", "more"])
    assert len(bench.farm.cancelled) == 2


@pytest.mark.parametrize("obstacle", [InfrastructureError("503"), KeyboardInterrupt()])
def test_a_run_is_not_called_cancelled_while_its_job_goes_on(bench, obstacle):
    bench.farm.phases = [KeyboardInterrupt(), "running"]
    bench.farm.cancel = raising(obstacle)
    with pytest.raises(KeyboardInterrupt):
        bench.submit()
    assert "is cancelled" not in bench.services.progress
    assert "j1 on firebase may still be running" in bench.services.progress
    status = bench.status()
    assert (status.state, status.cancel_requested) == ("in_progress", True)

    del bench.farm.cancel
    assert bench.cancel().state == bench.status().state == "cancelled"


def test_a_start_in_doubt_is_cancelled_only_once_the_farm_has_been_told(bench):
    bench.farm.start_errors = [KeyboardInterrupt()]
    bench.farm.cancel = raising(InfrastructureError("503"))
    with pytest.raises(KeyboardInterrupt):
        bench.submit()
    assert bench.status().state == "in_progress"
    del bench.farm.cancel
    bench.cancel()
    assert bench.status().state == "cancelled"


def test_cancel_works_in_a_read_only_folder(bench, monkeypatch):
    bench.submit(detach=True)
    # Permissions would not stop root.
    for writer in ("touch", "mkdir"):
        monkeypatch.setattr(Path, writer, raising(OSError(errno.EROFS, "Read-only file system")))
    assert bench.cancel().state == "cancelled"
    assert len(bench.farm.cancelled) == 1
    assert "could not be recorded" in bench.services.progress


def test_one_job_that_cannot_be_cancelled_does_not_spare_the_next(bench):
    def cancel(job, ticket):
        if job.token.endswith("j1"):
            raise PermissionError(errno.EACCES, "Permission denied")
        bench.farm.cancelled.append(job.token)

    bench.configure(tables=TWO_SETS)
    bench.submit(["set", "more"], detach=True)
    bench.farm.cancel = cancel
    with pytest.raises(InfrastructureError, match="j1 may still be running"):
        bench.cancel()
    assert len(bench.farm.cancelled) == 1


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left on device"), ZeroDivisionError()])
def test_a_failure_that_leaves_a_job_says_so(bench, monkeypatch, error):
    bench.submit(detach=True)
    monkeypatch.setattr(Run, "save", raising(error))
    with pytest.raises(type(error)):
        bench.resume()
    assert "j1 on firebase may still be running" in bench.services.progress
    assert "dgcloud cancel" in bench.services.progress


def test_an_outage_that_leaves_a_job_says_so(bench):
    bench.farm.phases = [InfrastructureError("503")]
    bench.submit()
    assert "j1 on firebase may still be running" in bench.services.progress


def test_a_run_that_ends_speaks_of_no_job_left(bench):
    assert bench.submit().complete
    assert "may still be running" not in bench.services.progress
