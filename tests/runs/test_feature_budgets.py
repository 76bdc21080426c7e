"""A feature's budgets, and those that reach no feature."""

from contextlib import nullcontext
from dataclasses import replace

import pytest

from dgcloud import api
from dgcloud.errors import UsageError
from dgcloud.gate.checks.table import CHECKS
from dgcloud.progress import Progress
from dgcloud.runs.submit import Submission, dry_run, submit
from dgcloud.suite.config.reading import load_config
from dgcloud.suite.features.budgets import idle_budget_warnings
from dgcloud.suite.loading import load_suite
from dgcloud.suite.request import SuiteRequest
from tests.support.runs.features import HIGH_SET, PLAIN_BUDGET, failed_checks, feature


def test_a_feature_that_holds_meets_the_tightest_budgets(team):
    budgets = "max_missed_frames_percent = 0\nmin_achieved_fps = 30\nmin_steady_secs = 60\nmax_p99_ms = 8\n"
    team.configure(tables=feature() + PLAIN_BUDGET + budgets)
    assert team.gate() == 0


@pytest.mark.parametrize(
    ("fps", "budgets", "failed"),
    [
        (130, "", []),
        (250, "", ["missed_frames_budget"]),
        (250, "max_missed_frames_percent = 60", []),
        (250, "min_achieved_fps = 100", []),
    ],
)
def test_a_feature_is_held_to_its_rate_unless_a_budget_says_how_far_it_may_fall_short(team, fps, budgets, failed):
    team.configure(tables=feature(secs=6, fps=fps) + PLAIN_BUDGET + budgets)
    api.accept(reason="First version", by="Test", project=team.folder)
    assert (team.gate(), failed_checks(team)) == (1 if failed else 0, failed)


@pytest.mark.parametrize(
    ("keys", "tables", "sustain_secs", "is_idle"),
    [
        ("gate = { max_p99_ms = 1 }", feature(), None, True),
        ("gate = { max_p99_ms = 1 }", feature(gate="{ max_p99_ms = 9 }"), None, True),
        ("gate = { max_p99_ms = 1 }", feature(), 5, False),
        ("", feature() + "[gate]\nmax_p99_ms = 1\n", None, False),
        ("", feature(fps=None) + "[gate]\nmax_missed_frames_percent = 1\n", None, True),
        ('devices = ["high"]', "gate = { max_p99_ms = 1 }\n" + HIGH_SET + feature(), None, True),
        ('devices = ["high"]', HIGH_SET + "gate = { max_p99_ms = 1 }\n" + feature(), None, False),
        ('devices = ["high"]', HIGH_SET + feature() + "[gate]\nmax_p99_ms = 1\n", None, False),
    ],
)
def test_a_budget_that_reaches_no_feature_is_named(team, keys, tables, sustain_secs, is_idle):
    team.configure(keys=keys, tables=tables)
    set_names = ["set", "high"] if HIGH_SET in tables else ["set"]
    suite = load_suite(SuiteRequest(cwd=team.folder, sustain_secs=sustain_secs))
    assert bool(list(idle_budget_warnings(replace(suite, device_sets=set_names)))) == is_idle


def test_the_report_of_a_comparison_names_a_budget_that_went_unchecked(team):
    team.configure(tables=PLAIN_BUDGET + "max_energy_mj = 1")
    results = submit(Submission(SuiteRequest(cwd=team.folder), ["set"], libraries=()), team.services())
    assert "no feature that they apply to: max_energy_mj" in api.report(results, "text", project=team.folder)


@pytest.mark.parametrize(
    ("keys", "tables", "flags", "is_refused"),
    [
        ("", "[gate]\nmax_energy_mj = 1\n", {}, True),
        ("", "gate = { max_p99_ms = 1 }\n", {}, True),
        ("gate = { max_p99_ms = 1 }", feature(), {}, True),
        ("", "[gate]\nmax_missed_frames_percent = 1\n", {"sustain_secs": 5}, True),
        ("gate = { max_p99_ms = 1 }", "", {"sustain_secs": 5}, False),
        ("", feature() + "[gate]\nmax_p99_ms = 1\n", {"models": ["net"]}, False),
    ],
)
def test_a_gate_is_refused_where_a_budget_could_never_be_checked(team, keys, tables, flags, is_refused):
    team.configure(keys=keys, tables=tables)
    submission = Submission(SuiteRequest(cwd=team.folder, **flags), ["set"], gate=True)
    with pytest.raises(UsageError, match="only for features") if is_refused else nullcontext():
        assert dry_run(submission, team.services()).jobs


def test_an_idle_budget_that_a_compared_file_borrows_is_named_only_where_it_is_written(team):
    team.configure(names=["net"], keys="gate = { max_energy_mj = 1 }")
    request = SuiteRequest(cwd=team.folder, models=["net.onnx", "other.onnx"])
    (warning,) = idle_budget_warnings(Submission(request, libraries=()).load(Progress()))
    assert warning.endswith(": models.net.gate.max_energy_mj.")


def test_a_features_budget_does_not_vouch_for_its_models(team):
    team.configure(tables=feature() + "[gate]\nmax_missed_frames_percent = 1\n")
    assert team.gate() == 5
    assert (team.cell("both").outcome, team.cell("net").outcome) == ("pass", "inconclusive")


def test_a_comparison_says_that_it_did_not_check_a_features_own_budgets(team):
    team.configure(tables=feature(gate="{ max_p99_ms = 9 }"))
    results = submit(Submission(SuiteRequest(cwd=team.folder), ["set"], libraries=()), team.services())
    assert "runs no feature, so its recommendation does not cover both" in " ".join(results.warnings)


@pytest.mark.parametrize("key", [key for check in CHECKS if check.topic == "outputs" for key in check.keys])
def test_a_feature_refuses_each_key_about_outputs_as_it_would_check_nothing(team, key):
    team.configure(tables=feature(gate=f"{{ {key} = {'true' if key.startswith('allow') else 1} }}"))
    with pytest.raises(UsageError, match=rf"(?s)features\[0\].gate.{key}.*outputs"):
        load_config(None, team.folder)
