"""Runners that keep nothing, pull requests and outages, with a shared history."""

import http.client
import json
import shutil
from dataclasses import replace

import pytest

from dgcloud import api
from dgcloud.errors import DgcloudError, UsageError
from dgcloud.gate.baselines import MIN_RUNS
from dgcloud.runs import control
from dgcloud.runs.submit import Submission, submit
from dgcloud.store.runs import Store
from dgcloud.store.shared.log import SharedRun, digest_of
from dgcloud.suite.request import SuiteRequest
from tests.support.rehearsal.buckets import CLOSED_PORT
from tests.support.runs.team import DAY_SECS


def long(*values):
    return [pytest.param(value, marks=pytest.mark.long) for value in values]


def use(team, shared):
    team.configure(tables=f"[history]\nstore = '{shared.url}'\n")
    team.git.commit()


def forget(team):
    shutil.rmtree(team.folder / ".dgcloud")


def ids_in(shared):
    return [key.split("_")[1] for key in shared.contents() if key.endswith(".json")]


def start_history(team, shared):
    """The first night is measured, and the others are its copies, a little slower each."""
    use(team, shared)
    first = team.submit(gate=False)
    for number in range(2, MIN_RUNS + 1):
        for result in first.results:
            result.latency_ms.median *= 1.001
            result.samples_ms = [1.001 * sample for sample in result.samples_ms]
        plant(shared, number, first.model_copy(update={"run_id": f"{first.run_id}{number}"}))
    forget(team)


def plant(shared, number, results):
    content = results.model_dump_json().encode()
    shared.put(f"runs/{SharedRun(number, results.run_id, digest_of(content)).name}", content)


@pytest.mark.parametrize("any_store", ["s3", *long("gcs", "shared_folder")], indirect=True)
def test_runners_that_keep_nothing_share_one_history(team, any_store, cli):
    start_history(team, any_store)
    assert team.gate() == 0
    forget(team)
    team.retrain(cost_ms=6)
    assert team.gate() == 1
    assert "the version that last passed" in team.last.results[0].baseline.revision
    red = team.last
    forget(team)

    assert len(ids_in(any_store)) == MIN_RUNS + 2
    assert json.loads(cli("history", "--json").stdout)["runs_stored"] == MIN_RUNS + 2
    forget(team)
    assert api.load(red.run_id, project=team.folder).model_dump() == red.model_dump()
    assert cli("gate", red.run_id).returncode == 1
    for command in ("gate", "report"):
        unnamed = cli(command)
        assert (unnamed.returncode, f"The newest is {red.run_id}" in unnamed.stderr) == (2, True)

    stored = b"".join(any_store.contents().values())
    assert all(key.endswith((".json", "README.txt")) for key in any_store.contents())
    for private in (
        b"writer-",
        (team.folder / "net.onnx").read_bytes()[-64:],
        str(team.folder).encode(),
        b"farm.invalid",
    ):
        assert private not in stored


def test_a_laptop_pins_the_nights_and_sends_nothing(team, gcs, monkeypatch):
    start_history(team, gcs)
    gcs.sign_in_as("reader")
    monkeypatch.setenv("DGCLOUD_HISTORY_READ_ONLY", "1")
    team.pin("--last", MIN_RUNS)
    assert team.gate() == 0
    assert len(ids_in(gcs)) == MIN_RUNS


def test_a_slow_clock_still_has_the_earlier_runs_as_its_baseline(team, shared_folder):
    start_history(team, shared_folder)
    team.clock.sleep(-30 * DAY_SECS)
    assert team.gate() == 0


@pytest.mark.parametrize(
    ("who", "suffix", "code", "words"),
    [
        ("stranger", "", 3, "refused"),
        (None, "", 3, "No credentials"),
        ("reader", "", 3, "DGCLOUD_HISTORY_READ_ONLY=1"),
        ("reader", "-typo", 2, "no bucket"),
    ],
)
def test_a_refusal_costs_nothing(bench, bucket, monkeypatch, who, suffix, code, words):
    monkeypatch.setenv("DGCLOUD_HISTORY", bucket.url + suffix)
    bucket.sign_in_as(who)
    with pytest.raises(DgcloudError, match=words) as caught:
        bench.submit()
    assert caught.value.exit_code == code
    assert (bench.farm.jobs, bench.services.packager.orders, bench.store.run_ids()) == ({}, [], [])
    assert bench.dry_run().cells == 2


@pytest.mark.parametrize(
    ("store", "words"),
    [("ftp://team", "history.store.*not an address"), ("drive/team", "no folder"), ("model.onnx", "not a folder")],
)
def test_a_bad_store_costs_nothing(bench, store, words):
    bench.configure(tables=f"[history]\nstore = '{store}'")
    with pytest.raises(UsageError, match=words):
        bench.submit()
    assert bench.farm.jobs == {}


@pytest.mark.parametrize("bucket", ["gcs", *long("s3")], indirect=True)
def test_an_outage_keeps_the_run_and_holds_the_gate(team, bucket, monkeypatch, cli):
    start_history(team, bucket)
    assert team.gate() == 0  # The cache alone would now pass the next run.
    with monkeypatch.context() as outage:
        outage.setenv(bucket.endpoint_variable, CLOSED_PORT)
        assert team.gate() == 4
        kept = team.last
        assert "shared history could not be read" in kept.gate.summary
        assert (kept.complete, kept.gate.failure, kept.gate.accept_command) == (True, "new", None)
        assert "<error" in team.said("junit")
        assert cli("share").returncode == 3
        assert "runs may be missing" in cli("history").stderr

        team.branch()
        team.retrain(cost_ms=6)
        assert team.gate("main") == 1
        assert "No cell needed it" in " ".join(team.last.gate.notes)
    assert kept.run_id not in ids_in(bucket)
    team.git("switch", "main")
    assert cli("gate", kept.run_id).returncode == 0
    assert ids_in(bucket)[MIN_RUNS + 1 :] == [kept.run_id]


def test_a_drive_that_is_gone_is_an_outage(team, shared_folder, cli):
    start_history(team, shared_folder)
    assert cli("history").returncode == 0
    away = shared_folder.path.rename(shared_folder.path.with_name("away"))
    assert team.gate() == 4
    assert cli("history", "--out", "site").returncode == 3
    assert not shared_folder.path.exists() and not (team.folder / "site").exists()
    away.rename(shared_folder.path)
    assert team.gate() == 0
    assert len(ids_in(shared_folder)) == MIN_RUNS + 2


def test_only_a_finished_run_is_sent(bench, shared_folder, monkeypatch, cli):
    monkeypatch.setenv("DGCLOUD_HISTORY", shared_folder.url)
    cancelled = bench.submit(detach=True).run_id
    bench.cancel()
    bench.resume()
    detached = bench.submit(detach=True).run_id
    left_out = json.loads(cli("share", "--json").stdout)["left_out"]
    assert left_out == {cancelled: "it was cancelled", detached: "it has not finished"}
    monkeypatch.delenv("DGCLOUD_HISTORY")
    bench.resume()
    assert ids_in(shared_folder) == [detached]


def test_share_sends_the_runs_that_a_team_had_once(team, shared_folder, cli):
    team.nights(2)
    assert cli("share").returncode == 2
    use(team, shared_folder)
    assert "Sent 2 runs" in cli("share").stdout
    assert "Sent 0 runs" in cli("share").stdout
    assert ids_in(shared_folder) == Store.at(team.folder).run_ids()

    imported = team.last.model_copy(update={"run_id": None, "results": team.last.results[:1]})
    (team.folder / "tool.json").write_text(imported.model_dump_json())
    assert cli("extract", "tool.json", "--save").returncode == 0
    assert len(ids_in(shared_folder)) == 3


@pytest.mark.parametrize(
    ("variables", "against", "table"),
    [
        ({"GITHUB_EVENT_NAME": "pull_request"}, None, "[history]\nstore = 'gs://team'"),
        ({"CI_MERGE_REQUEST_IID": "7"}, "main", ""),
        ({}, "main", "[history]\nstore = 'gs://team'"),
    ],
    ids=["github redirects", "gitlab removes", "an unknown system redirects"],
)
def test_a_pull_request_reads_its_bases_store_and_never_writes(
    team, shared_folder, gcs, monkeypatch, cli, variables, against, table
):
    use(team, shared_folder)
    team.nights(1)
    forget(team)
    before = shared_folder.contents()
    team.branch()
    team.configure(tables=table)
    team.retrain(cost_ms=6)
    with monkeypatch.context() as job:
        for name, value in variables.items():
            job.setenv(name, value)
        assert team.gate(against) == 1
    assert Store.at(team.folder).shared_run_ids() == ids_in(shared_folder)

    team.git("switch", "main")  # A runner that keeps its folder.
    assert "it is a pull request's" in cli("share").stdout
    assert (shared_folder.contents(), gcs.requests) == (before, [])


def test_a_dashboard_names_an_object_that_it_could_not_use(team, shared_folder, cli):
    use(team, shared_folder)
    damaged = SharedRun(1, "20240101-000000-abc", digest_of(b"whole")).name
    shared_folder.put(f"runs/{damaged}", b"half")
    assert cli("history", "--out", "site").stderr.count(damaged) == 1
    assert damaged in (team.folder / "site/index.html").read_text(encoding="utf-8")


def test_a_push_that_is_held_against_its_parent_is_shared(team, shared_folder):
    use(team, shared_folder)
    team.retrain()
    assert ids_in(shared_folder) == []
    assert [team.submit("HEAD^").run_id] == ids_in(shared_folder)


def test_a_pull_request_without_its_base_needs_the_variable(team, shared_folder, monkeypatch, cli):
    use(team, shared_folder)
    team.git("branch", "--move", "change")
    monkeypatch.setenv("GITHUB_EVENT_NAME", "pull_request")
    with pytest.raises(UsageError, match="Set DGCLOUD_HISTORY"):
        team.submit()
    monkeypatch.setenv("DGCLOUD_HISTORY", shared_folder.url)
    team.submit()
    assert cli("share").returncode == 2
    assert shared_folder.contents() == {}

    team.git("add", "--force", ".dgcloud/shared")
    with pytest.raises(UsageError, match="could forge"):
        team.submit()


@pytest.mark.parametrize(
    ("variables", "against", "committed"),
    [
        ({"GITHUB_EVENT_NAME": "pull_request"}, None, ".dgcloud/runs/20240101-000000-abc/results.json"),
        ({"CI_MERGE_REQUEST_IID": "7", "DGCLOUD_HISTORY": "none"}, None, ".dgcloud/summaries/.checkpoint"),
        ({}, "main", ".DGCLOUD/shared/runs/20240101-000000-abc/results.json"),
    ],
    ids=["runs", "summaries", "as a file system may spell it"],
)
def test_a_pull_request_brings_no_history_of_its_own_without_a_store(team, monkeypatch, variables, against, committed):
    team.branch()
    team.retrain(cost_ms=6)
    (team.folder / committed).parent.mkdir(parents=True)
    (team.folder / committed).write_text("{}")
    team.git("add", committed)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(UsageError, match="could forge"):
        team.submit(against)


def test_a_pull_request_may_keep_an_empty_folder_for_the_runs(team):
    team.branch()
    team.retrain()
    (team.folder / ".dgcloud").mkdir()
    (team.folder / ".dgcloud/.gitignore").write_text("*\n")
    team.git("add", "--force", ".dgcloud/.gitignore")
    assert team.gate("main") == 0


def test_a_forks_own_main_is_no_base(team, shared_folder, gcs, monkeypatch):
    use(team, shared_folder)
    team.nights(1)
    forget(team)
    monkeypatch.setenv("GITHUB_SHA", team.git.commit())
    use(team, gcs)
    team.git("update-ref", "refs/remotes/origin/main", "HEAD")
    monkeypatch.setenv("GITHUB_EVENT_NAME", "pull_request_target")
    monkeypatch.setenv("GITHUB_BASE_REF", "main")
    team.submit()
    assert (Store.at(team.folder).shared_run_ids(), gcs.requests) == (ids_in(shared_folder), [])


def test_a_detached_pull_request_stays_one(team, shared_folder):
    use(team, shared_folder)
    services = team.services()
    request = Submission(SuiteRequest(cwd=team.folder), ["set"], detach=True)
    submit(request, replace(services, environ={"BUILDKITE_PULL_REQUEST": "7"}))
    assert control.resume(Store.at(team.folder), None, services).complete
    assert shared_folder.contents() == {}


@pytest.mark.parametrize("bucket", ["gcs", *long("s3")], indirect=True)
@pytest.mark.parametrize("count", [160, *long(10, 1100)])
def test_a_warm_gate_makes_the_same_requests_for_any_number_of_runs(team, bucket, cli, monkeypatch, count):
    bucket.page_size = 150  # S3's stays 1,000.
    first = team.submit(gate=False)
    for number in range(1, count + 1):
        plant(bucket, number, first.model_copy(update={"run_id": f"20200101-000000-{number:09x}", "results": []}))
    use(team, bucket)
    assert json.loads(cli("history", "--json").stdout)["runs_stored"] == count + 1

    methods, begin = [], http.client.HTTPConnection.putrequest

    def counted(connection, method, *arguments, **options):
        methods.append(method)
        begin(connection, method, *arguments, **options)

    monkeypatch.setattr(http.client.HTTPConnection, "putrequest", counted)
    team.submit()
    assert len(methods) == 6
    cli("gate")
    assert methods[6:] == ["GET"]
