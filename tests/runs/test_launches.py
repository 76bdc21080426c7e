"""Launches and energy, from the configuration to the verdict, on a scripted phone."""

import itertools

import pytest

from dgcloud import api
from dgcloud.errors import UsageError
from dgcloud.runs.schedule import _estimate_secs
from dgcloud.runs.submit import Submission, dry_run, submit
from dgcloud.schema.devices import Device
from dgcloud.schema.launches import Launches, LaunchTimes
from dgcloud.suite.request import SuiteRequest
from tests.support.runs.features import PLAIN_BUDGET, branch_from, failed_checks, feature, result_of, run


def launched(results):
    return {result.model: len(result.launches.first_samples_ms) for result in results.results if result.launches}


@pytest.mark.parametrize(
    ("keys", "tables", "flags", "expected"),
    [
        ("", feature(), {}, {}),
        ("", feature(), {"cold_start": True}, {"net": 5, "other": 5, "both": 5}),
        ("cold_start = true\ntiming = { launch_runs = 3 }", feature(), {}, {"net": 3}),
        ("gate = { max_later_result_ms = 300 }", "", {}, {"net": 5}),
        ("", feature(cold_start="true"), {}, {"both": 5}),
        ("", feature(gate="{ max_first_result_ms = 300 }"), {}, {"both": 5}),
        ("", "gate = { max_first_result_ms = 300 }", {}, {"net": 5, "other": 5}),
        ("", "[gate]\nmax_first_result_ms = 300\n[timing]\nlaunch_runs = 4", {}, {"net": 4, "other": 4}),
    ],
)
def test_a_key_a_flag_or_a_budget_turns_launches_on(team, keys, tables, flags, expected):
    team.configure(keys=keys, tables=tables)
    assert launched(run(team, gate=False, **flags)) == expected


def test_each_launch_has_its_budget_column_and_history(team):
    team.configure(tables=feature(gate="{ max_first_result_ms = 150, max_later_result_ms = 150 }") + PLAIN_BUDGET)
    assert (team.gate(), failed_checks(team), team.phone.executions) == (1, ["first_launch_budget"], 1)
    metrics = result_of(team.last).metrics
    assert (metrics["first_result_ms"], metrics["later_result_ms"]) == (160, 80)
    assert "first launch ms" in team.said("markdown")
    assert "Later launch" in team.said("html")
    assert "160" in team.cli("history", "--metric", "first_result_ms").stdout


@pytest.mark.parametrize(("later_jobs", "code"), [([1, 1, 1, 1, 1], 0), ([1, 3, 3, 3, 3], 1)])
def test_a_budget_that_some_launches_meet_takes_three_jobs_to_break(team, later_jobs, code):
    team.configure(names=["net"], keys="gate = { max_first_result_ms = 100 }", tables=PLAIN_BUDGET)
    factors = itertools.chain([1, 3, 3, 3, 3], itertools.cycle(later_jobs))
    team.phone.launch_factor = lambda sides: next(factors)
    assert (team.gate(), team.phone.executions) == (code, 3)


def test_a_single_slow_launch_is_all_that_max_secs_left_and_does_not_fail_at_once(team):
    team.configure(names=["net"], keys="gate = { max_first_result_ms = 100 }", tables=PLAIN_BUDGET)
    times_ms = itertools.chain([300], itertools.repeat(80))
    team.phone.launches = lambda *_: Launches(candidate=LaunchTimes(first_ns=[next(times_ms) * 1_000_000]))
    assert (team.gate(), team.phone.executions) == (0, 3)


def test_a_launch_that_was_not_measured_does_not_pass_its_budget(team):
    team.configure(names=["net"], keys="gate = { max_first_result_ms = 100 }", tables=PLAIN_BUDGET)
    team.phone.cell_changes = {0: {"launches": None}}
    assert (team.gate(), failed_checks(team, "net")) == (4, ["first_launch_budget"])


@pytest.mark.parametrize(("slow_jobs", "code", "jobs"), [(1, 0, 2), (3, 1, 3)])
def test_launches_that_grew_over_the_baselines_block_once_three_jobs_have_shown_it(team, slow_jobs, code, jobs):
    team.configure(keys="cold_start = true")
    team.git.commit()
    team.branch()
    known = set(team.phone.costs_ms)
    team.retrain()

    def factor(sides):
        is_new = sides[0].workload.file.identity_sha256 not in known
        return 4 if is_new and team.phone.executions <= slow_jobs else 1

    team.phone.launch_factor = factor
    assert (team.gate("main"), team.phone.executions) == (code, jobs)
    assert failed_checks(team, "net") == ["first_launch", "later_launch"] * code


def test_a_branch_that_removes_a_budget_is_still_measured_and_held_to_it(team):
    branch_from(team, "[gate]\nmax_first_result_ms = 80.5")
    team.configure()
    team.retrain(4.04)
    assert (team.gate("main"), failed_checks(team, "net")) == (1, ["first_launch_budget"])


def test_a_budget_of_a_set_that_the_branch_renamed_is_still_measured(team):
    team.configure(tables="gate = { max_first_result_ms = 100 }")
    config = team.folder / "dgcloud.toml"
    config.write_text(config.read_text().replace("devices.set", "devices.old"))
    team.git.commit()
    team.branch()
    team.configure()
    team.retrain()
    assert (team.gate("main"), launched(team.last)) == (0, {"net": 5, "other": 5})


@pytest.mark.parametrize(
    ("before", "after", "name", "key"),
    [
        ({"keys": "cold_start = true"}, {}, "net", "models.net.cold_start"),
        (
            {"tables": feature(secs=6, cold_start="true")},
            {"tables": feature(secs=6)},
            "both",
            "features.both.cold_start",
        ),
    ],
    ids=["model", "feature"],
)
def test_a_branch_that_removes_cold_start_hides_no_slower_launch(team, before, after, name, key):
    team.configure(**before)
    team.git.commit()
    team.branch()
    known = set(team.phone.costs_ms)
    team.configure(**after)
    team.retrain()
    team.phone.launch_factor = lambda sides: 1 if sides[0].workload.file.identity_sha256 in known else 4
    assert (team.gate("main"), failed_checks(team, name)) == (1, ["first_launch", "later_launch"])
    assert [change.key for change in team.last.gate.rule_changes] == [key]


@pytest.mark.parametrize(
    ("keys", "shipped"), [("gate = { max_first_result_ms = 100 }", "net"), ("cold_start = true", "other")]
)
def test_a_compared_file_that_is_not_listed_is_launched_and_judged_as_the_first_model_is(team, keys, shipped):
    team.configure(names=["net"], keys=keys)
    known = set(team.phone.costs_ms)
    team.retrain(2, name="other")
    team.phone.launch_factor = lambda sides: 1 if sides[0].workload.file.identity_sha256 in known else 4
    request = SuiteRequest(cwd=team.folder, models=["net.onnx", "other.onnx"])
    results = submit(Submission(request, ["set"], libraries=()), team.services())
    assert launched(results) == {"net": 5, "other": 5}
    assert [side.model for side in results.comparison if side.recommended] == [shipped]


def estimate_secs(team, monkeypatch, tables, sdk=35):
    found = []

    def noting(cases, traits, purpose, devices):
        found.append(_estimate_secs(cases, traits, purpose, [Device(id="p1", name="p1", sdk=sdk)]))
        return found[-1]

    monkeypatch.setattr("dgcloud.runs.schedule._estimate_secs", noting)
    team.configure(keys="expected_ms = 10", tables=tables)
    dry_run(Submission(SuiteRequest(cwd=team.folder), ["set"]), team.services())
    return found[0]


def test_the_estimate_counts_the_launches_and_the_idling_of_a_phone_that_may_have_rails(team, monkeypatch):
    plain_secs = estimate_secs(team, monkeypatch, feature())
    assert estimate_secs(team, monkeypatch, feature(cold_start="true")) > plain_secs + 11
    assert estimate_secs(team, monkeypatch, feature(energy="true")) == pytest.approx(plain_secs + 90, abs=0.5)
    assert estimate_secs(team, monkeypatch, feature(energy="true"), sdk=34) == pytest.approx(plain_secs, abs=0.5)


@pytest.mark.parametrize(("most_mj", "code"), [(70, 0), (58, 1)])
def test_an_energy_budget_turns_the_measurement_on_and_is_held(team, most_mj, code):
    team.configure(tables=feature(gate=f"{{ max_energy_mj = {most_mj} }}") + PLAIN_BUDGET)
    team.phone.working_watts = 8
    assert (team.gate(), failed_checks(team)) == (code, ["energy_budget"] * code)
    result = result_of(team.last)
    assert result.metrics["energy_mj"] == pytest.approx(64, abs=result.energy.noise_mj)
    assert all(text in team.said("html") for text in ("Energy above idle", "Gross energy", "VDD_G3D", "noise"))


def test_energy_is_not_measured_unasked_and_blocks_nothing_without_a_budget(team):
    team.phone.working_watts = 8
    team.configure(tables=feature())
    assert result_of(run(team, gate=False)).energy is None
    branch_from(team, feature(energy="true"))
    team.retrain(4.01)
    team.phone.watts_factor = {"baseline": 1, "candidate": 5}
    assert team.gate("main") == 0
    both = result_of(team.last).pairs[0].metrics["energy_mj"]
    assert both.candidate[0][0] == pytest.approx(5 * both.baseline[0][0], rel=0.1)


def test_a_refused_figure_leaves_its_budget_inconclusive_even_after_an_acceptance(team):
    team.configure(tables=feature(gate="{ max_energy_mj = 1000 }") + PLAIN_BUDGET)
    api.accept(reason="First version", by="Test", project=team.folder)
    assert (team.gate(), failed_checks(team), team.phone.executions) == (5, ["energy_budget"], 1)
    assert "max_energy_mj could not be checked. The device has no power rails" in team.last.gate.summary
    assert "energy_mj" not in result_of(team.last).metrics


@pytest.mark.parametrize(
    ("tables", "flags", "words"),
    [
        (feature(secs=59, energy="true"), {}, "its energy needs 60"),
        (feature(secs=59) + "[gate]\nmax_energy_mj = 5", {}, "its energy needs 60"),
        ("", {"energy": True}, "this run has none"),
    ],
)
def test_energy_that_no_phone_could_give_is_refused_before_a_job(team, tables, flags, words):
    team.configure(tables=tables)
    with pytest.raises(UsageError, match=words):
        run(team, **flags)
    assert not team.phone.executions
