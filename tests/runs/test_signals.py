"""A signal ends a command in the same way wherever it lands, even inside a library that rewraps exceptions."""

import signal

import pytest
from pydantic import BaseModel, field_serializer

from dgcloud.errors import Terminated
from dgcloud.runs.run import Run
from dgcloud.store.runs import Store


class Struck(BaseModel):
    number: int

    @field_serializer("number")
    def _strike(self, number):
        signal.raise_signal(number)


def terminate(number, frame):
    raise Terminated


@pytest.fixture(autouse=True)
def handlers():
    wanted = {signal.SIGINT: signal.default_int_handler, signal.SIGTERM: terminate}
    before = {number: signal.signal(number, handler) for number, handler in wanted.items()}
    yield
    assert {number: signal.signal(number, handler) for number, handler in before.items()} == wanted


@pytest.mark.parametrize(("number", "raised"), [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, Terminated)])
def test_a_signal_while_the_journal_is_serialised_cancels_the_jobs(bench, monkeypatch, number, raised):
    save = Run.save

    def struck_save(run):
        if run.journal.jobs[0].state == "running":
            Struck(number=number).model_dump_json()
        save(run)

    monkeypatch.setattr(Run, "save", struck_save)
    with pytest.raises(raised):
        bench.submit()
    assert bench.farm.cancelled == [bench.farm.jobs["1"].token]
    assert bench.status().state == "cancelled"


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_any_command_ends_with_the_signals_exit_code(cli, monkeypatch, number, code):
    monkeypatch.setattr(Store, "run_ids", lambda store: Struck(number=number).model_dump_json())
    done = cli("prune")
    assert (done.returncode, done.stderr) == (code, "")
