"""A folder that is moved under a running command, or a job that is lost, never costs another job its result."""

import pytest

from dgcloud.errors import DgcloudError, InfrastructureError
from dgcloud.farms.port import JobState
from dgcloud.store.runs import Store
from tests.runs.test_bisect import History

LOST = JobState("ended", error="The farm lost the job.")


@pytest.fixture
def move(bench, tmp_path_factory, monkeypatch):
    """Moves the project while a command follows it, at the farm's `count`th call of `method`."""
    bench.services.packager.folder = tmp_path_factory.mktemp("cache")
    old, new = bench.folder, tmp_path_factory.mktemp("moved") / "project"

    def move_at(method, count):
        calls, original = [], getattr(bench.farm, method)

        def moving(job, ticket):
            calls.append(job)
            if len(calls) == count:
                bench.folder, bench.store = old.rename(new), Store.at(new)
            return original(job, ticket)

        monkeypatch.setattr(bench.farm, method, moving)

    return move_at


def pay_once_for_each_token(farm, monkeypatch):
    """As the adapters do: note the attempt, and only then look for the job that an earlier attempt made."""
    start = farm.start

    def careful_start(job, ticket):
        if ticket.get("tried"):
            for number in [number for number, known in farm.jobs.items() if known.token == job.token]:
                ticket.save(id=number)
        ticket.save(tried="yes")
        return start(job, ticket)

    monkeypatch.setattr(farm, "start", careful_start)


@pytest.mark.parametrize(("method", "count"), [("start", 1), ("start", 2), ("poll", 1), ("poll", 4), ("collect", 1)])
def test_a_search_whose_folder_is_moved_stops_and_carries_on_there(bench, git, move, monkeypatch, method, count):
    history = History(bench, git)
    slow = history.retrain(15)
    pay_once_for_each_token(bench.farm, monkeypatch)
    move(method, count)
    with pytest.raises(DgcloudError, match="moved or removed") as stop:
        history.bisect()
    assert stop.value.exit_code == 3
    bisection = history.bisect()
    assert (bisection.first_bad, len(bisection.runs), len(bench.farm.jobs)) == (slow, 1, 3)


def test_a_run_whose_folder_is_moved_starts_no_job_that_resume_would_start_again(bench, move, monkeypatch):
    bench.configure(tables='[devices.other]\nfarm = "firebase"\ndevices = ["p3"]')
    pay_once_for_each_token(bench.farm, monkeypatch)
    old = bench.folder
    move("start", 1)
    with pytest.raises(DgcloudError, match="moved or removed"):
        bench.submit(["set", "other"])
    assert not old.exists()
    assert "may still be running" in bench.services.progress
    assert bench.resume().complete
    assert len(bench.farm.jobs) == 2


@pytest.mark.parametrize("answers", [[LOST], [LOST, LOST], [KeyboardInterrupt()]], ids=["lost", "twice", "Ctrl-C"])
def test_a_repeated_search_pays_only_for_the_job_that_failed(bench, git, monkeypatch, answers):
    history = History(bench, git)
    history.configure(tables='[devices.other]\nfarm = "firebase"\ndevices = ["p2"]')
    history.retrain()
    farm, poll, answers_left = bench.farm, bench.farm.poll, list(answers)

    def poll_with_faults(job, ticket):
        farm.phases = [answers_left.pop() if answers_left and job.devices[0].id == "p2" else "ended"]
        return poll(job, ticket)

    def cancel_unless_ended(job, ticket):
        if job.devices[0].id == "p2":
            farm.cancelled.append(job.token)

    monkeypatch.setattr(farm, "poll", poll_with_faults)
    monkeypatch.setattr(farm, "cancel", cancel_unless_ended)
    for _ in answers:
        with pytest.raises((InfrastructureError, KeyboardInterrupt)):
            history.bisect(sets=["set", "other"])
    bisection = history.bisect(sets=["set", "other"])
    assert [version.state for version in bisection.versions] == ["pass"]
    assert [job.devices[0].id for job in farm.jobs.values()] == ["p1", "p2", *["p2"] * len(answers)]
    assert not list(bench.store.root.glob("runs/*/plans/*/blobs"))
