"""`bisect` over real repositories, with scripted times, and once with real ones."""

import hashlib
import json

import numpy as np
import pytest

from dgcloud.errors import InfrastructureError, UsageError
from dgcloud.gate import search
from dgcloud.runs import bisecting
from dgcloud.runs.bisecting import bisector
from dgcloud.runs.estimate import cost_of
from dgcloud.runs.run import Run
from dgcloud.runs.submit import Submission
from dgcloud.suite import versions
from dgcloud.suite.fingerprint import fingerprint
from dgcloud.suite.request import SuiteRequest
from tests.support import models
from tests.support.phone.scripted import ScriptedPhone

SET = '[devices.set]\nfarm = "firebase"\ndevices = ["p1"]\n'


class History(ScriptedPhone):
    """A repository, and a phone that knows what each of its models costs."""

    def __init__(self, bench, git):
        super().__init__()
        self.bench, self.git, self.costs_ms, self.commits = bench, git, {}, []
        bench.farm.phone = self
        self.configure()
        self.retrain()

    def time_ms(self, device, case, role, side):
        (tensor,) = side.workload.sequences[0][0].inputs
        return self.costs_ms[side.workload.file.identity_sha256] * tensor.shape[0]

    def configure(self, rows=1, tables=""):
        text = f'[[models]]\nfile = "model.onnx"\ninputs.x.shape = [{rows}, 16]\n{SET}{tables}'
        (self.bench.folder / "dgcloud.toml").write_text(text)

    def retrain(self, cost_ms=10, seed=None):
        path = self.bench.folder / "model.onnx"
        models.onnx_model(path, seed=len(self.commits) if seed is None else seed, rows="rows")
        self.costs_ms[hashlib.sha256(path.read_bytes()).hexdigest()] = cost_ms
        return self.commit()

    def commit(self):
        self.commits.append(self.git.commit())
        return self.commits[-1]

    def bisect(self, good=None, bad="main", sets=("set",), **flags):
        submission = Submission(SuiteRequest(cwd=self.bench.folder, **flags), sets)
        with bisector(good or self.commits[0], bad, submission, self.bench.services) as bisection:
            return bisection.find()


@pytest.fixture
def history(bench, git):
    return History(bench, git)


def states(bisection):
    return [version.state for version in bisection.versions]


def test_a_slow_down_among_30_commits_is_found_in_two_rounds_of_jobs(history):
    for number in range(1, 31):
        history.retrain(13 if number >= 17 else 10)
    bisection = history.bisect()
    assert bisection.first_bad == history.commits[17]
    assert bisection.versions[16].change.percent == pytest.approx(30, abs=1)
    # One job holds the good version and the 30 others. Then the first two suspects are confirmed, side by side.
    assert [call.cases for call in history.calls] == [list(range(31)), [17, 18], [17, 18]]
    assert history.git("status", "--porcelain", "--", "model.onnx") == ""


def test_only_distinct_versions_are_measured_and_a_configuration_is_one(history):
    history.commit()
    second = history.retrain(seed=7)
    history.configure(tables="# A comment.")
    history.commit()
    history.retrain(seed=0)
    history.retrain(seed=7)
    history.configure(rows=2)
    larger = history.commit()
    history.commit()
    bisection = history.bisect()
    assert [version.commit for version in bisection.versions] == [second, larger]
    assert (bisection.first_bad, bisection.commits) == (larger, 7)


@pytest.mark.parametrize("mending_seed", [0, 9], ids=["reverted", "retrained"])
@pytest.mark.parametrize("last_seed", [5, 6], ids=["brought back", "another"])
def test_the_commit_named_is_the_one_that_is_still_to_blame(history, mending_seed, last_seed):
    history.retrain(14, seed=5)
    history.retrain(10, mending_seed)
    guilty = history.retrain(14, last_seed)
    history.retrain(14, seed=7)
    bisection = history.bisect()
    assert bisection.first_bad == guilty
    assert guilty in [version.commit for version in bisection.versions]


def test_a_slow_down_that_stays_mended_blames_nobody_and_is_not_confirmed(history):
    slow = history.retrain(15)
    history.retrain()
    bisection = history.bisect()
    assert bisection.first_bad is None and slow[:10] in bisection.notes[0]
    assert len(history.calls) == 1


def test_revisions_that_cannot_run_are_skipped_and_named(history):
    history.retrain()
    (history.bench.folder / "dgcloud.toml").write_text("[[models")
    history.commit()
    history.configure()
    history.retrain()
    models.onnx_graph(
        history.bench.folder / "model.onnx", [("Unknown", ["x"], ["y"])], *[{"x": ("float32", [1, 16])}] * 2
    )
    broken = history.commit()
    slow = history.retrain(15)
    bisection = history.bisect()
    assert states(bisection) == ["pass", "skipped", "pass", "skipped", "blocked"]
    assert bisection.first_bad == slow
    assert broken[:10] in bisection.summary
    assert bisection.versions[3].reason.startswith("model.onnx")


def test_a_wrong_output_is_held_to_the_golden_file_of_its_own_commit(history):
    folder = history.bench.folder
    text = (folder / "dgcloud.toml").read_text().replace(SET, f'outputs.y.file = "y.bin"\n{SET}')
    (folder / "dgcloud.toml").write_text(text)
    goldens = [bytes([number]) * 64 for number in range(3)]
    for golden in goldens:
        (folder / "y.bin").write_bytes(golden)
        history.commit()
    history.bisect(history.commits[1])
    (order,) = history.bench.services.packager.orders
    packed = [workload.sequences[0][0].expected[0].tensor.blob.sha256 for workload in order.bundle.plan.workloads]
    assert packed == [hashlib.sha256(golden).hexdigest() for golden in goldens]


@pytest.mark.parametrize(("minutes", "finds"), [(16, True), (3, False)])
def test_a_budget_narrows_the_search_and_is_never_passed(history, minutes, finds):
    for number in range(1, 13):
        history.retrain(13 if number >= 5 else 10)
    timing = "[timing]\nmin_secs = 40\ncool_down_max_secs = 0\ncharge_max_secs = 0"
    history.configure(tables=f"{timing}\n[budget]\nmax_device_minutes = {minutes}")
    bisection = history.bisect()
    jobs = [job for run_id in bisection.runs for job in Run.open(history.bench.store, run_id).journal.jobs]
    assert 0 < cost_of(jobs).device_minutes <= minutes
    assert bisection.first_bad == (history.commits[5] if finds else None)
    assert "not_measured" in states(bisection)
    if not finds:
        history.configure(tables=timing)
        further = history.bisect()
        assert (further.first_bad, further.runs[0]) == (history.commits[5], bisection.runs[0])


def test_after_an_outage_the_same_command_pays_for_no_job_twice(history):
    history.retrain()
    slow = history.retrain(15)
    history.bench.farm.phases = [InfrastructureError("The farm is down.")]
    with pytest.raises(InfrastructureError, match="carries on from there"):
        history.bisect()
    history.bench.farm.phases = ["ended"]
    bisection = history.bisect()
    assert (bisection.first_bad, len(bisection.runs), len(history.bench.farm.jobs)) == (slow, 1, 3)


def interrupted(history):
    """Leaves a search with its job on the farm. Returns the slow commit."""
    history.commit()
    history.retrain()
    slow = history.retrain(15)
    history.bench.farm.phases = [SystemExit()]
    with pytest.raises(SystemExit):
        history.bisect()
    history.bench.farm.phases = ["ended"]
    return slow


@pytest.mark.parametrize("change", ["a later commit", "a later good commit", "a moved folder", "another search"])
def test_a_killed_search_is_taken_up_whatever_else_has_changed(history, change, tmp_path_factory, monkeypatch):
    history.bench.services.packager.folder = tmp_path_factory.mktemp("cache")
    slow, good, other_jobs = interrupted(history), None, 0
    if change == "a later commit":
        history.commit()
    elif change == "a later good commit":
        good = history.commits[1]
    elif change == "a moved folder":
        moved = history.bench.folder.rename(tmp_path_factory.mktemp("moved") / "project")
        history.bench.folder = moved
        monkeypatch.chdir(moved)
    else:
        history.bisect(history.commits[2])
        other_jobs = len(history.bench.farm.jobs) - 1
    bisection = history.bisect(good)
    assert (bisection.first_bad, len(bisection.runs), len(history.bench.farm.jobs) - other_jobs) == (slow, 1, 3)


def test_a_search_that_ctrl_c_stopped_while_it_confirmed_keeps_its_first_job(history, monkeypatch):
    history.commit()
    slow, farm = history.retrain(15), history.bench.farm
    poll = farm.poll

    def poll_until_confirming(job, ticket):
        if len(farm.jobs) > 1 and not farm.cancelled:
            raise KeyboardInterrupt
        return poll(job, ticket)

    monkeypatch.setattr(farm, "poll", poll_until_confirming)
    with pytest.raises(KeyboardInterrupt):
        history.bisect()
    bisection = history.bisect()
    assert (bisection.first_bad, len(farm.jobs) - len(farm.cancelled)) == (slow, 3)
    assert not any("no further job" in note for note in bisection.notes)


def test_an_amended_commit_keeps_its_finding(history):
    interrupted(history)
    history.git("commit", "--amend", "--no-edit", "-m", "Reworded")
    assert history.bisect().first_bad == history.git("rev-parse", "main").strip()
    assert len(history.bench.farm.jobs) == 3


@pytest.mark.parametrize("tables", ["[gate]\nlimit_percent = 20", "[timing]\nnum_runs = 70"])
def test_a_round_under_other_rules_is_not_taken_up(history, tables):
    interrupted(history)
    (killed,) = history.bench.store.run_ids()
    history.configure(tables=tables)
    assert killed not in history.bisect().runs


def test_a_search_that_ended_is_measured_afresh(history):
    history.retrain(15)
    assert set(history.bisect().runs).isdisjoint(history.bisect().runs)


def test_only_a_rounds_versions_are_on_disk_and_each_content_once(history, tmp_path_factory, monkeypatch):
    folder, scratch = history.bench.folder, tmp_path_factory.mktemp("scratch")
    (folder / "samples").mkdir()
    for number in range(3):
        np.save(folder / f"samples/{number}.npy", np.full((1, 16), number, np.float32))
    config = folder / "dgcloud.toml"
    config.write_text(config.read_text().replace("inputs.x.shape = [1, 16]", 'dataset.inputs.x.file = "samples"'))
    good = history.commit()
    for number in range(1, 9):
        if number == 4:
            np.save(folder / "samples/0.npy", np.full((1, 16), 9, np.float32))
        history.retrain(15 if number >= 6 else 10)
    monkeypatch.setattr(bisecting, "MAX_VERSIONS_A_ROUND", 2)
    seen = []

    def look(*arguments):
        seen.append([len({path.stat().st_ino for path in scratch.rglob(name)}) for name in ("*.onnx", "*.npy")])
        return fingerprint(*arguments)

    monkeypatch.setattr(versions, "fingerprint", look)
    submission = Submission(SuiteRequest(cwd=folder), ["set"])
    search = bisecting.Bisector(good, "main", submission, history.bench.services, scratch)
    assert search.find().first_bad == history.commits[-3]
    seen.append([len({path.stat().st_ino for path in scratch.rglob(name)}) for name in ("*.onnx", "*.npy")])
    assert (max(each[0] for each in seen), max(each[1] for each in seen)) == (3, 4)


def test_too_many_commits_are_refused(history, monkeypatch):
    monkeypatch.setattr(bisecting, "MAX_COMMITS", 1)
    history.commit()
    history.commit()
    with pytest.raises(UsageError, match=r"2 commits after .* over the limit of 1"):
        history.bisect()


def test_no_commit_is_named_where_the_good_one_is_blocked_too(history):
    history.retrain()
    history.configure(tables="[gate]\nmax_median_ms = 1")
    bisection = history.bisect()
    assert bisection.first_bad is None
    assert "does not pass the gate itself" in bisection.summary


def test_a_merge_is_named_with_the_way_inside(history):
    history.git("switch", "-c", "branch")
    history.retrain()
    slow = history.retrain(15)
    history.git("switch", "main")
    history.git("merge", "--no-ff", "branch", "-m", "Merge")
    bisection = history.bisect()
    assert bisection.first_bad == history.git("rev-parse", "main").strip()
    assert slow[:10] in bisection.notes[0]
    assert history.bisect(bad=slow).first_bad == slow


def test_revisions_in_the_wrong_order_or_unknown_are_refused(history):
    history.retrain()
    with pytest.raises(UsageError, match="does not come after"):
        history.bisect("main", history.commits[0])
    with pytest.raises(UsageError, match="no revision '--all'"):
        history.bisect("--all")


def test_an_even_spread_has_no_repeats_and_ends_on_the_last_when_asked():
    for length in range(1, 30):
        for count in range(1, length + 1):
            for with_last in (True, False):
                chosen = search.spread(range(length), count, with_last=with_last)
                assert chosen == sorted(set(chosen))
                assert len(chosen) == count
                assert not with_last or chosen[-1] == length - 1
    assert search.spread(range(9), 1, with_last=False) == [4]


def test_on_the_host_it_exits_0_with_a_commit_and_5_without(cli, git, project, cpu_clock):
    timing = "[timing]\nnum_runs = 5\nmin_secs = 0\nwarmup_min_secs = 0\npaired_blocks = 8\n"
    limits = "[gate]\ntolerance_percent = 60\nlimit_percent = 150\nhistory_limit_percent = 150\n"
    (project / "dgcloud.toml").write_text(f'[[models]]\nfile = "net.onnx"\n{timing}{limits}')
    commits = []
    for seed, layers in enumerate((8, 8, 48)):
        models.onnx_model(project / "net.onnx", seed=seed, layers=layers, width=128, rows=32)
        commits.append(git.commit())
    done = cli("bisect", "HEAD~2", "HEAD", "--json")
    assert (done.returncode, json.loads(done.stdout)["first_bad"]) == (0, commits[2])
    git.commit()
    done = cli("bisect", "HEAD~1", "HEAD")
    assert (done.returncode, done.stdout.splitlines()[-1][:9]) == (5, "No commit")


def test_a_model_that_is_newer_than_the_good_revision_is_named_in_the_result(history):
    models.onnx_model(history.bench.folder / "late.onnx")
    history.configure(tables='[[models]]\nfile = "late.onnx"')
    history.commit()
    bisection = history.bisect()
    assert "a model that the good revision has" in bisection.summary
    (note,) = bisection.notes
    assert "late" in note and "later good revision" in note


def test_no_job_is_paid_for_a_scenario_that_no_phone_can_run(history):
    slow = history.retrain(13)
    with pytest.raises(UsageError, match="has no QNN"):
        history.bisect(scenarios=["qnn"])
    assert not history.bench.farm.jobs

    bisection = history.bisect(scenarios=["qnn,cpu_1thread"])
    assert bisection.first_bad == slow
    plans = [Run.open(history.bench.store, run_id).journal.plans["onnx"] for run_id in bisection.runs]
    assert {case.scenario for plan in plans for case in plan.cases} == {"cpu_1thread"}
