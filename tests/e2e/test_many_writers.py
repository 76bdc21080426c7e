"""Eight fresh clones write to one store at once, and some are killed."""

import http.client
import multiprocessing
import os
import signal
import sys

import pytest

from dgcloud.progress import Progress
from dgcloud.runs.submit import Submission, submit
from dgcloud.store.runs import Store
from dgcloud.store.shared.cache import SharedCache
from dgcloud.store.shared.log import SharedLog
from dgcloud.suite.request import SuiteRequest
from tests.support import forking
from tests.support.models import onnx_model
from tests.support.runs.fakes import MemoryFarm, quick_services

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="forks")

DEATHS = [None, "before", None, "during", None, "after", None, "during"]
"""When each writer is killed, relative to the request that sends its run."""
PATIENCE_SECS = 600


def die(*arguments):
    os.kill(os.getpid(), signal.SIGKILL)


def write(clone, death, barrier):
    """In a child process. Every writer has listed the store before any sends, so all take the same number."""
    append, send = SharedLog.append, http.client.HTTPConnection.send

    def send_half(connection, data):
        data = data.read() if hasattr(data, "read") else data
        if b'"run_id"' in data:
            send(connection, data[: len(data) // 2])
            die()
        send(connection, data)

    def append_together(log, *arguments):
        barrier.wait(PATIENCE_SECS)
        if death == "before":
            die()
        if death == "during":
            http.client.HTTPConnection.send, os.fsync = send_half, die
        if death == "after":
            SharedLog.refresh = die
        append(log, *arguments)

    SharedLog.append = append_together
    services = quick_services(clone / "apks", open_farm=lambda name, context: MemoryFarm())
    try:
        submit(Submission(SuiteRequest(cwd=clone), ["set"]), services)
    except BaseException:
        barrier.abort()
        raise


@pytest.mark.parametrize(
    "kind", ["s3", pytest.param("gcs", marks=pytest.mark.long), pytest.param("shared_folder", marks=pytest.mark.long)]
)
def test_no_finished_run_is_lost_or_half_read(request, kind, project, git, cli, monkeypatch):
    shared = request.getfixturevalue(kind)
    onnx_model(project / "net.onnx")
    (project / "dgcloud.toml").write_text(
        f"[history]\nstore = '{shared.url}'\n[[models]]\nfile = 'net.onnx'\npreflight = false\n"
        "[devices.set]\nfarm = 'firebase'\ndevices = ['p1']\n"
    )
    git.commit()
    clones = [project / f"clone-{number}" for number in range(len(DEATHS))]
    for clone in clones:
        git("clone", "--quiet", project, clone)
    reader = Store.at(project)

    def read_all():
        with SharedCache.opened(reader, shared.url) as cache:
            cache.pull(Progress())
            assert cache.notes() == []
        return {run_id: reader.load(run_id).model_dump() for run_id in reader.run_ids()}

    assert read_all() == {}
    forking.warm_up()
    forks = multiprocessing.get_context("fork")
    barrier = forks.Barrier(len(clones))
    writers = [forks.Process(target=write, args=(*pair, barrier)) for pair in zip(clones, DEATHS, strict=True)]
    try:
        for writer in writers:
            writer.start()
        for writer in writers:
            writer.join()
            assert all(results["complete"] for results in read_all().values())
    finally:
        for writer in filter(forks.Process.is_alive, writers):
            writer.kill()
    assert [writer.exitcode for writer in writers] == [-signal.SIGKILL if death else 0 for death in DEATHS]

    made = [Store.at(clone).load(None).model_dump() for clone in clones]
    arrived = [results for results, death in zip(made, DEATHS, strict=True) if death in (None, "after")]
    assert read_all() == {results["run_id"]: results for results in arrived}

    for clone, death in zip(clones, DEATHS, strict=True):
        if death:  # Its next command sends what was kept.
            monkeypatch.chdir(clone)
            assert cli("history").returncode == 0
    assert read_all() == {results["run_id"]: results for results in made}
    assert sum(key.endswith(".json") for key in shared.contents()) == len(made)
