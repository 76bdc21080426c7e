"""A feature against its earlier version, on a scripted phone."""

import shutil

import pytest

from dgcloud import api
from tests.support.runs.features import HIGH_SET, PLAIN_BUDGET, branch_from, failed_checks, feature, result_of, run


def test_a_first_budget_that_allows_more_missed_frames_is_listed_under_the_features_own_key(team):
    branch_from(team, feature(secs=6))
    team.configure(tables=feature(secs=6, gate="{ max_missed_frames_percent = 60 }"))
    assert team.gate("main") == 0
    assert [change.key for change in team.last.gate.rule_changes] == ["features.both.gate.max_missed_frames_percent"]


def test_a_broken_budget_of_the_base_that_was_accepted_is_not_listed_as_met(team):
    branch_from(team, feature(secs=6, gate="{ max_p99_ms = 8.02 }"))
    team.retrain(4.04)
    team.configure(tables=feature(secs=6, gate="{ max_p99_ms = 9 }"))
    assert team.gate("main") == 1
    team.accept()
    assert team.gate("main") == 0
    rows = [line for line in team.said("markdown").splitlines() if line.startswith("|") and "p99" in line]
    assert any("| 9 |" in row for row in rows) and not any("| 8.02 |" in row for row in rows)


def test_against_a_revision_a_model_that_only_runs_hotter_is_caught_and_can_be_accepted(team):
    branch_from(team, feature())
    known = set(team.phone.costs_ms)
    team.retrain()

    def hotter(secs, sides):
        return 2 if secs > 40 and sides[0].workload.file.identity_sha256 not in known else 1

    team.phone.slowness_after = hotter
    assert team.gate("main") == 1
    result = result_of(team.last)
    assert (result.feature.baseline_curve[-1].median_ms, result.feature.curve[-1].median_ms) == (8, 16)
    assert (team.cell("net").outcome, len(result.pairs)) == ("pass", 3)
    assert "sustained_slowdown" in failed_checks(team)
    assert team.last.gate.accept_command == 'dgcloud accept both --reason "..."'
    team.accept()
    assert team.gate("main") == 0


def test_an_equal_retraining_passes_in_one_job_and_an_unchanged_feature_runs_once(team):
    branch_from(team, feature() + feature("alone", ["other"]))
    team.retrain()
    assert (team.gate("main"), team.phone.executions) == (0, 1)
    assert [result_of(team.last, name).baseline.state for name in ("both", "alone")] == ["paired", "unchanged"]
    assert not result_of(team.last, "alone").feature.baseline_curve

    narrowed = run(team, against="main", changed_only=True)
    assert [result.model for result in narrowed.results] == ["net", "other", "both"]
    assert narrowed.left_out.cases == ["alone / cpu_1thread"]


@pytest.mark.parametrize(
    "change", [{"secs": 6}, {"fps": 10}, {"models": ["net"]}, {"scenarios": '{ net = "cpu_2threads" }'}], ids=str
)
def test_a_branch_that_asks_for_other_work_is_held_until_accepted(team, change):
    keys = 'scenarios = ["cpu_1thread", "cpu_2threads"]'
    team.configure(keys=keys, tables=feature())
    team.git.commit()
    team.branch()
    team.configure(keys=keys, tables=feature(**change))
    assert team.gate("main") == 5
    accepted = api.accept(reason="Meant", by="Test", project=team.folder)
    assert "both" in [acceptance.model for acceptance in accepted.acceptances]
    assert team.gate("main") == 0


def test_a_branch_cannot_loosen_or_drop_a_feature_to_pass_a_changed_model(team):
    branch_from(team, feature(gate="{ max_p99_ms = 8.02 }"))
    team.retrain(4.04)
    team.configure(tables=feature("renamed", gate="{ max_p99_ms = 9 }"))
    assert team.gate("main") == 1
    team.configure()
    assert team.gate("main") == 5
    assert [change.key for change in team.last.gate.rule_changes] == ["features.both"]


@pytest.mark.parametrize(
    ("keys", "lost"),
    [
        ('devices = ["high"]', "models.net.devices"),
        ('scenarios = ["dsp_hexagon", "cpu_1thread"]', "features.both.scenarios.net"),
        ("min_sdk = 34", "models.net.min_sdk"),
    ],
)
def test_a_branch_cannot_keep_a_changed_models_feature_from_running_through_another_of_its_models(team, keys, lost):
    tables = HIGH_SET + feature(secs=6) + "[gate]\nallow_unsupported = true"
    branch_from(team, tables)
    team.configure(keys=keys, tables=tables)
    team.retrain(name="other")
    assert (team.gate("main"), failed_checks(team, "other")) == (5, ["base_rules"])
    assert [change.key for change in team.last.gate.rule_changes] == [lost]


def test_a_first_list_of_scenarios_that_moves_a_feature_off_the_default_is_other_work(team):
    branch_from(team, feature(secs=6))
    team.configure(keys='scenarios = ["cpu_4threads", "cpu_1thread"]', tables=feature(secs=6))
    assert team.gate("main") == 5
    assert "net went from cpu_1thread to cpu_4threads" in team.last.gate.summary
    team.configure(keys='scenarios = ["cpu_1thread", "cpu_4threads"]', tables=feature(secs=6))
    assert team.gate("main") == 0


HEAVIER = ["net", "other", "net", "other"]
REPLACEMENTS = {
    "under its name": feature("both", HEAVIER, secs=6),
    "renamed": feature("heavy", HEAVIER, secs=6),
    "beside a light one": feature("heavy", HEAVIER, secs=6) + feature("light", ["net"], secs=6),
}


@pytest.mark.parametrize("is_retrained", [False, True], ids=["unchanged", "retrained"])
@pytest.mark.parametrize("against", ["main", None])
@pytest.mark.parametrize("replacement", REPLACEMENTS)
def test_a_feature_of_twice_the_work_cannot_take_anothers_place_unaccepted(team, replacement, against, is_retrained):
    team.configure(tables=feature(secs=6, gate="{ max_p99_ms = 9 }"))
    team.nights()
    team.branch()
    team.configure(tables=REPLACEMENTS[replacement])
    if is_retrained:
        team.retrain()
    assert team.gate(against) in (1, 5)
    assert team.cell("both" if replacement == "under its name" else "heavy").outcome != "pass"
    team.accept()
    assert team.gate(against) == 0, team.last.gate.summary


def test_a_further_feature_of_the_same_models_is_new(team):
    branch_from(team, feature(secs=6))
    team.configure(tables=feature(secs=6) + feature("faster", secs=6, fps=60))
    assert team.gate("main") == 0
    assert [result_of(team.last, name).baseline.state for name in ("both", "faster")] == ["unchanged", "new"]


def test_features_of_the_same_models_may_all_be_renamed(team):
    branch_from(team, feature("slow", secs=6) + feature("fast", secs=6, fps=60))
    team.configure(tables=feature("preview", secs=6, fps=60) + feature("idle", secs=6))
    assert (team.gate("main"), team.last.gate.rule_changes) == (0, [])


def test_retraining_one_model_does_not_clear_the_failure_that_another_gave_their_feature(team):
    team.configure(tables=feature())
    team.nights()
    team.retrain()
    hot = list(team.phone.costs_ms)[-1]
    team.phone.slowness_after = lambda secs, sides: (
        2 if secs > 20 and sides[0].workload.file.identity_sha256 == hot else 1
    )
    assert (team.gate(), team.cell("net").outcome) == (1, "pass")
    team.retrain(name="other")
    assert (team.gate(), team.cell("both").outcome) == (1, "regression")


@pytest.mark.parametrize("nights", [1, 6])
def test_equal_retrainings_of_a_features_models_pass_night_after_night(team, nights):
    team.configure(tables=feature(secs=6) + PLAIN_BUDGET)
    team.nights(nights)
    for name in ("net", "other", "net"):
        team.retrain(name=name)
        assert team.gate() == 0
    team.configure(tables=feature("renamed", secs=6) + feature("further", ["net"], secs=6) + PLAIN_BUDGET)
    team.retrain()
    assert team.gate() == 0, team.last.gate.summary


def test_a_slow_down_that_was_accepted_and_never_run_is_not_held_against_the_next_retraining(team):
    team.configure(tables=feature(secs=6))
    team.nights()
    team.retrain(8)
    api.accept(reason="Larger", by="Test", project=team.folder)
    team.git.commit()
    team.retrain(8)
    assert team.gate() == 0, team.last.gate.summary


@pytest.mark.parametrize("is_stored", [True, False], ids=["stored runs", "only the pin"])
def test_a_heavier_model_of_the_same_shapes_cannot_join_a_feature_behind_a_retraining(team, is_stored):
    names = ("net", "other", "heavy")
    team.retrain(12, name="heavy")
    team.configure(names=names, tables=feature(secs=6))
    team.nights()
    if not is_stored:
        team.pin("--last", "5")
        shutil.rmtree(team.folder / ".dgcloud")
    team.configure(names=names, tables=feature(models=["net", "heavy"], secs=6))
    team.retrain()
    assert team.gate() in (1, 5)
    assert team.cell("both").outcome != "pass"


THREE = ("net", "other", "heavy")


def accept_feature(team, tables, *, nights):
    """Commits and accepts `both`, beside a model that is three times as slow as its own and of the same shapes."""
    team.retrain(12, name="heavy")
    team.configure(names=THREE, tables=feature(secs=6) + PLAIN_BUDGET)
    team.git.commit()
    team.git("tag", "v1")
    team.nights(nights)
    team.configure(names=THREE, tables=tables + PLAIN_BUDGET)
    api.accept(*THREE, "both", reason="Meant", by="Test", project=team.folder)
    team.git.commit()


@pytest.mark.parametrize("nights", [0, 5])
@pytest.mark.parametrize("is_retrained", [False, True], ids=["unchanged", "retrained"])
def test_an_acceptance_that_never_ran_does_not_cover_another_change_of_the_feature(team, nights, is_retrained):
    accept_feature(team, feature(models=["other", "net"], secs=6), nights=nights)
    team.configure(names=THREE, tables=feature(models=["heavy", "net"], secs=6) + PLAIN_BUDGET)
    if is_retrained:
        team.retrain()
    for _ in range(2):
        assert team.gate() == 5
        assert "`models` went from other, net to heavy, net" in team.last.gate.summary
        assert not result_of(team.last).feature.baseline_curve
    team.configure(names=THREE, tables=feature(models=["other", "net"], secs=6) + PLAIN_BUDGET)
    if not is_retrained:
        assert team.gate() == 0, team.last.gate.summary


@pytest.mark.parametrize("against", ["v1", None])
@pytest.mark.parametrize(
    "accepted", [feature(secs=6, fps=24), feature(models=["net", "heavy"], secs=6)], ids=["fps", "models"]
)
def test_an_accepted_change_of_a_feature_outlasts_an_equal_retraining_and_no_slower_one(team, accepted, against):
    accept_feature(team, accepted, nights=5)
    team.retrain()
    assert (team.gate(against), team.gate(against)) == (0, 0), team.last.gate.summary
    team.retrain(12)
    assert (team.gate(against), team.cell("both").outcome) == (1, "regression")


@pytest.mark.parametrize("is_larger", [False, True], ids=["slower model", "further model"])
def test_a_budget_that_was_raised_with_an_acceptance_does_not_block_the_release(team, is_larger):
    team.configure(tables=feature(secs=6, gate="{ max_p99_ms = 9 }"))
    team.git.commit()
    team.git("tag", "v1")
    cost_ms, models = (4, ["net", "other", "other"]) if is_larger else (8, ["net", "other"])
    team.retrain(cost_ms)
    team.configure(tables=feature(models=models, secs=6, gate="{ max_p99_ms = 13 }"))
    assert team.gate("v1") == 1
    team.accept()
    team.git.commit()
    team.retrain(cost_ms)
    assert team.gate("v1") == 0, team.last.gate.summary


def test_a_member_may_be_renamed_and_retrained_on_one_day(team):
    team.configure(tables=feature(secs=6))
    team.nights(5)
    team.retrain(name="renamed")
    team.configure(names=["renamed", "other"], tables=feature(models=["renamed", "other"], secs=6))
    assert team.gate() == 0, team.last.gate.summary


def test_three_jobs_that_are_all_far_slower_fail_although_one_is_far_from_the_others(team):
    branch_from(team, feature(secs=6, fps=5))
    known = set(team.phone.costs_ms)
    team.retrain()

    def slower(secs, sides):
        if sides[0].workload.file.identity_sha256 in known:
            return 1
        return 4 if team.phone.executions == 2 else 8

    team.phone.slowness_after = slower
    assert (team.gate("main"), team.cell("both").outcome) == (1, "regression")
    assert [check.outcome for check in team.cell("both").checks if "in 3 jobs" in check.message] == ["regression"]


@pytest.mark.parametrize("nights", [0, 5])
@pytest.mark.parametrize("against", ["v1", None])
def test_accepting_only_a_slower_model_and_retraining_it_does_not_pass_its_feature(team, against, nights):
    accept_feature(team, feature(secs=6), nights=0)
    team.git("tag", "--force", "v1")
    team.nights(nights)
    team.retrain(8)
    api.accept("net", reason="Larger", by="Test", project=team.folder)
    team.git.commit()
    team.retrain(8)
    assert (team.gate(against), team.cell("net").outcome) == (1 if nights else 5, "pass")
    team.accept()
    assert team.gate(against) == 0, team.last.gate.summary


def test_a_feature_that_passed_with_an_accepted_model_does_not_block_the_release(team):
    accept_feature(team, feature(secs=6), nights=0)
    team.git("tag", "--force", "v1")
    team.nights(1)
    team.retrain()
    api.accept("net", reason="Other outputs", by="Test", project=team.folder)
    assert team.gate() == 0
    team.retrain()
    assert team.gate("v1") == 0, team.last.gate.summary


@pytest.mark.parametrize(("models", "code"), [(["net", "other"], 0), (["net", "heavy"], 5)], ids=["same", "heavier"])
def test_with_no_history_a_renamed_feature_is_held_to_its_acceptance(team, models, code):
    accept_feature(team, feature(secs=6), nights=0)
    team.configure(names=THREE, tables=feature("renamed", models, secs=6) + PLAIN_BUDGET)
    assert team.gate() == code
    api.accept("renamed", reason="Meant", by="Test", project=team.folder)
    assert team.gate() == 0


def test_a_feature_that_is_back_as_it_last_passed_does_not_run_beside_the_version_that_failed(team):
    team.configure(tables=feature(secs=6))
    team.nights(5)
    team.retrain(8)
    api.accept("net", reason="Larger", by="Test", project=team.folder)
    assert (team.gate(), team.cell("net").outcome) == (1, "pass")
    team.git("checkout", "HEAD^", "--", "net.onnx")
    assert (team.gate(), result_of(team.last).feature.baseline_curve) == (0, [])


def test_an_old_acceptance_does_not_excuse_going_back_to_a_version_that_ran_hotter(team):
    hot = set(team.phone.costs_ms)
    team.phone.slowness_after = lambda secs, sides: (
        2 if secs > 20 and sides[0].workload.file.identity_sha256 in hot else 1
    )
    accept_feature(team, feature(), nights=0)
    team.nights(1)
    team.retrain()
    assert team.gate() == 0
    team.git("checkout", "HEAD^", "--", "net.onnx")
    assert (team.gate(), team.cell("both").outcome) == (1, "regression")
