"""Which baseline a model gets: under --against, and in a nightly with no flag."""

import shutil

import pytest

from dgcloud import api
from dgcloud.errors import UsageError
from dgcloud.runs import kept_models
from dgcloud.runs.submit import Submission, submit
from dgcloud.suite.request import SuiteRequest
from tests.support.runs.team import DAY_SECS


def states(team):
    return {result.model: result.baseline and result.baseline.state for result in team.last.results}


@pytest.mark.parametrize("against", ["main", None])
def test_a_new_model_passes_as_new_unless_its_outputs_are_constant(team, against):
    team.nights()
    team.branch()
    team.configure(names=["net", "other", "third"])
    team.retrain(name="third")
    assert team.gate(against) == 0
    assert team.cell("third").is_new and "new" in team.said("text")
    team.configure(names=["net", "other", "third", "fourth"])
    team.retrain(name="fourth")
    team.phone.varies = lambda side: side.workload.name != "fourth"
    assert team.gate(against) == 1


def test_what_main_gained_since_the_branch_left_it_is_not_counted(team):
    team.branch()
    (team.folder / "README.md").write_text("Words.")
    team.configure(names=["net", "other", "ours"])
    team.retrain(9, name="ours")
    team.git.commit()
    team.git("switch", "main")
    team.retrain(1)
    team.configure(names=["net", "other", "theirs"])
    team.retrain(1, name="theirs")
    team.git.commit()
    team.git("switch", "change")
    assert team.gate("main") == 0
    assert states(team) == {"net": "unchanged", "other": "unchanged", "ours": "new"}


@pytest.mark.parametrize("against", ["main", None])
def test_models_that_are_moved_together_are_known_by_their_content(team, against):
    team.nights()
    team.branch()
    team.git("mv", "net.onnx", "b.onnx")
    team.git("mv", "other.onnx", "a.onnx")
    team.configure(names=["a", "b"])
    assert team.gate(against) == 0
    assert not any(cell.is_new for cell in team.last.gate.cells)


def test_a_commit_is_not_compared_with_itself_unless_by_its_tag(team):
    team.nights(1)
    services = team.services()
    for name in ("main", "HEAD"):
        with pytest.raises(UsageError, match="nothing would be compared"):
            submit(Submission(SuiteRequest(cwd=team.folder, against=name), ["set"], gate=True), services)
    team.git("tag", "v1")
    request = SuiteRequest(cwd=team.folder, against="v1")
    assert api.exit_code(submit(Submission(request, ["set"], gate=True), services)) == 0


@pytest.mark.parametrize(("cost_ms", "code"), [(4, 0), (4.5, 1)])
def test_a_nightly_pairs_a_changed_model_with_the_version_that_last_passed(team, cost_ms, code):
    team.nights()
    team.retrain(cost_ms)
    assert team.gate() == code
    assert states(team) == {"net": "paired", "other": None}
    assert team.cell().change.percent == pytest.approx(100 * (cost_ms / 4 - 1), abs=2)


@pytest.mark.parametrize(
    ("company", "pinned"), [("an OS update", False), ("a rename", False), ("a rename", True), ("a larger input", True)]
)
def test_no_number_of_nights_accepts_a_slower_model(team, company, pinned):
    team.nights()
    if pinned:
        team.pin("--last", 5)
    name = "renamed" if company == "a rename" else "net"
    team.configure(names=[name, "other"], keys="inputs.x.shape = [2, 16]" * (company == "a larger input"))
    team.retrain(12, name=name)
    if company == "an OS update":
        team.phone.os_build = "second"
    assert [team.gate() for _ in range(7)] == [1] * 7
    team.accept()
    assert [team.gate() for _ in range(2)] == [0, 0]


def test_after_an_os_update_a_changed_model_meets_the_pinned_version_itself(team):
    team.nights()
    team.pin("--last", 5)
    shutil.rmtree(team.folder / ".dgcloud")
    team.phone.os_build, team.phone.slowness = "second", 2
    assert team.gate() == 0
    team.retrain(4)
    assert team.gate() == 0
    team.retrain(40)
    assert team.gate() == 1


def test_a_branch_answers_for_no_model_that_it_did_not_change(team):
    team.nights()
    team.pin("--last", 5)
    team.branch()
    team.phone.slowness = 2
    assert team.gate("main") == 0


def test_runs_dated_ahead_are_still_history_and_a_budget_waives_nothing(team):
    team.configure(tables="[gate]\nmax_median_ms = 1000")
    team.nights()
    team.clock.sleep(-20 * DAY_SECS)
    team.retrain(60)
    assert team.gate() == 1


def make_shallow(team, tmp_path_factory):
    team.git.commit()
    shallow = tmp_path_factory.mktemp("shallow")
    team.git("clone", "--depth=1", team.folder.as_uri(), shallow)
    shutil.rmtree(team.folder / ".git")
    shutil.move(shallow / ".git", team.folder)


def test_a_shallow_clone_leaves_out_another_branchs_faster_run(team, tmp_path_factory):
    team.nights()
    team.branch()
    team.retrain(1)
    team.nights(1)
    team.git("switch", "main")
    make_shallow(team, tmp_path_factory)
    assert team.gate() == 0


def test_a_gate_after_a_refused_submission_does_not_pass_the_run_before(team, cli):
    team.nights()
    assert cli("gate").returncode == 0
    (team.folder / "net.onnx").write_bytes(b"corrupt")
    assert cli("submit", "--devices", "host").returncode == 2
    assert cli("gate").returncode != 0


def ignore_models(team):
    (team.folder / ".gitignore").write_text("*.onnx\n")
    team.git("rm", "--cached", "net.onnx", "other.onnx")


def test_a_model_that_git_ignores_takes_turns_with_a_copy_of_the_version_that_last_passed(team):
    ignore_models(team)
    team.nights()
    team.retrain()
    assert team.gate() == 0, team.last.gate.summary
    assert states(team) == {"net": "paired", "other": None}
    for _ in range(4):  # More versions than are kept.
        team.retrain(5)
        assert team.gate() == 1 and team.cell().change.percent == pytest.approx(25, abs=2)


@pytest.mark.parametrize("lost", ["its copy", "its commit"])
def test_a_changed_file_whose_outputs_nothing_can_check_is_inconclusive(team, lost, tmp_path_factory, monkeypatch):
    if lost == "its copy":
        ignore_models(team)
    team.nights()
    team.retrain()
    if lost == "its copy":
        monkeypatch.setattr(kept_models, "cache_folder", lambda: tmp_path_factory.mktemp("cache"))
    else:
        make_shallow(team, tmp_path_factory)
    assert team.gate() == 5 and "--baseline FILE" in team.last.gate.summary
    team.accept()
    assert team.gate() == 0


def test_a_new_scenario_is_no_change_to_the_others(team):
    team.configure(keys='scenarios = ["cpu_1thread"]')
    api.accept(reason="First version")
    assert team.gate() == 0
    team.configure(keys='scenarios = ["cpu_1thread", "cpu_2threads"]')
    assert [team.gate(), team.gate()] == [0, 0]


def test_a_retrain_that_passed_against_a_pin_of_one_run_stays_passed(team):
    team.nights(1)
    team.pin()
    team.retrain()
    assert [team.gate(), team.gate()] == [0, 0]


def test_a_library_that_git_does_not_hold_is_judged_by_earlier_runs(team):
    (team.folder / ".gitignore").write_text("*.aar\n")
    (team.folder / "ops.aar").write_bytes(b"first")
    team.configure(tables='[runtimes.onnx]\nlibraries = ["ops.aar"]')
    team.nights()
    team.branch()
    assert team.gate("main") == 0
    (team.folder / "ops.aar").write_bytes(b"second")
    team.phone.slowness = 2
    assert team.gate("main") == 1


def test_naming_a_library_is_a_change_that_git_shows(team):
    team.nights(1)
    (team.folder / ".gitignore").write_text("*.aar\n")
    (team.folder / "ops.aar").write_bytes(b"first")
    team.configure(tables='[runtimes.onnx]\nlibraries = ["ops.aar"]')
    team.git.commit()
    team.branch()
    team.retrain()
    assert team.gate("main") == 0


def test_a_pinned_model_that_was_renamed_and_retrained_keeps_its_pin_when_another_is_added(team):
    team.nights(5)
    team.pin("--last", "5")
    team.retrain(name="renamed")
    team.configure(names=["renamed", "other"])
    assert team.gate() == 0
    team.retrain(name="third")
    team.configure(names=["renamed", "other", "third"])
    assert team.gate() == 0, team.last.gate.summary
    assert "pinned_baseline" in [check.name for check in team.cell("renamed").checks]
