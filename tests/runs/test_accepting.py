"""`dgcloud accept`: a change that is meant passes, and becomes the baseline for the next."""

import json
import shutil

import pytest

from dgcloud import api
from dgcloud.errors import UsageError
from dgcloud.runs.submit import Submission, submit
from dgcloud.suite.request import SuiteRequest


def forget_runs(team):
    shutil.rmtree(team.folder / ".dgcloud", ignore_errors=True)


def accepted_slow_down(team, cost_ms=8):
    """Merges a slower `net`, as a pull request would."""
    team.branch()
    team.retrain(cost_ms)
    assert team.gate("main") == 1
    team.accept()
    team.git.commit()
    team.merge()


def test_a_slower_model_passes_once_accepted_and_a_still_slower_one_does_not(team):
    team.branch()
    team.retrain(8)
    assert team.gate("main") == 1
    for form in ("text", "markdown", "html"):
        assert "dgcloud accept net --reason" in team.said(form)
    forget_runs(team)
    team.accept()

    calls = len(team.phone.calls)
    assert team.gate("main") == 0
    assert len(team.phone.calls) == calls + 1
    assert team.cell().change.percent == pytest.approx(100, abs=5)
    assert "accepted" in team.said() and team.last.gate.accept_command is None
    assert "loosens" not in team.said()

    team.retrain(10)
    assert team.gate("main") == 1
    assert team.cell().change.percent == pytest.approx(25, abs=3)


def test_a_gate_against_an_older_tag_takes_the_accepted_version_as_its_baseline(team):
    team.git("tag", "v1")
    accepted_slow_down(team)
    forget_runs(team)
    assert team.gate("v1") == 0
    team.retrain(8)
    assert team.gate("v1") == 0
    assert "the accepted version" in team.last.results[0].baseline.revision
    team.retrain(10)
    assert team.gate("v1") == 1


@pytest.mark.parametrize("pinned", [False, True])
def test_nightlies_follow_an_acceptance(team, pinned):
    team.nights()
    if pinned:
        team.pin("--last", 5)
    accepted_slow_down(team)
    assert [team.gate() for _ in range(7)] == [0] * 7
    team.retrain(8)
    assert team.gate() == 0
    team.retrain(10)
    assert team.gate() == 1


def test_a_pull_request_after_an_acceptance_is_not_held_to_the_older_pin(team):
    team.nights()
    team.pin("--last", 5)
    accepted_slow_down(team)
    forget_runs(team)
    team.branch("next")
    team.retrain(8)
    assert team.gate("main") == 0
    team.retrain(10)
    assert team.gate("main") == 1


def test_an_old_acceptance_does_not_excuse_undoing_a_speed_up(team):
    accepted_slow_down(team)
    slow = (team.folder / "net.onnx").read_bytes()
    team.retrain(4)
    team.git.commit()
    team.branch("revert")
    (team.folder / "net.onnx").write_bytes(slow)
    assert team.gate("main") == 1
    team.accept()
    assert team.gate("main") == 0


def test_an_acceptance_covers_one_model_and_one_version_of_it(team):
    team.branch()
    team.retrain(8)
    team.retrain(8, name="other")
    assert team.gate("main") == 1
    assert team.last.gate.accept_command == 'dgcloud accept net other --reason "..."'
    api.accept("net", reason="Meant")
    assert team.gate("main") == 1
    assert [team.cell(name).outcome for name in ("net", "other")] == ["pass", "regression"]
    team.configure(keys="inputs.x.shape = [2, 16]")
    assert team.gate("main") == 1 and team.cell().outcome == "regression"


@pytest.mark.parametrize("is_named", [True, False])
def test_two_branches_that_accept_different_models_merge(team, is_named):
    for name in ("net", "other"):
        team.branch(name)
        team.retrain(8, name=name)
        api.accept(*[name] * is_named, reason="Meant")
        team.git.commit()
    team.git("tag", "v1", "main")
    team.merge("net")
    team.merge("other")
    assert team.gate("v1") == 0


def test_accepting_a_model_on_a_branch_that_left_it_alone_does_not_undo_mains_gain(team):
    team.branch()
    api.accept("net", reason="Meant")
    team.git.commit()
    team.git("switch", "main")
    team.retrain(1)
    team.git.commit()
    team.git("tag", "v2")
    team.merge()
    team.retrain(4)
    assert team.gate("v2") == 1


def test_pinning_a_run_accepts_its_models(team):
    team.branch()
    team.retrain(8)
    assert team.gate("main") == 1
    team.pin()
    assert team.gate("main") == 0
    team.retrain(10)
    assert team.gate("main") == 1


@pytest.mark.parametrize(
    ("tables", "fault", "code"),
    [
        ("[gate]\nmax_median_ms = 6", {}, 1),
        ("", {"accuracy": {"passed": False, "problem": "y[0] is NaN"}}, 1),
        ("", {"status": "failed", "error": "out of memory"}, 4),
    ],
    ids=["budget", "NaN", "failed"],
)
def test_what_no_acceptance_excuses_prints_no_command(team, tables, fault, code):
    team.branch()
    team.configure(tables=tables)
    team.retrain(8)
    team.phone.cell_changes = {0: fault}
    assert team.gate("main") == code
    assert team.last.gate.accept_command is None
    api.accept("net", reason="Meant")
    assert team.gate("main") == code


def test_accepting_a_projects_first_models_passes_its_first_night(team):
    assert team.gate() == 5
    team.accept()
    assert [team.gate() for _ in range(3)] == [0] * 3
    team.retrain(8)
    assert team.gate() == 1


def test_the_file_says_who_accepted_what_when_and_why(team, cli):
    done = cli("accept", "net", "--reason", "Größer", "--by", "Reviewer", "--json")
    (file,) = json.loads(done.stdout)["files"]
    written = json.loads((team.folder / file).read_text(encoding="utf-8"))
    assert file == "dgcloud-accepted/net.json"
    assert list(written) == ["format", "model", "accepted_at", "accepted_by", "reason", "fingerprint"]
    assert (written["accepted_by"], written["reason"]) == ("Reviewer", "Größer")


@pytest.mark.parametrize("name", ["a b", "-x", "it's", "$(id)", "../up", "CON", "Net"])
def test_the_printed_command_works_for_any_name(team, name):
    team.configure(keys=f"name = {json.dumps(name)}")
    team.git.commit()
    team.branch()
    team.retrain(8)
    assert team.gate("main") == 1
    team.accept()
    assert team.gate("main") == 0
    assert len(list((team.folder / "dgcloud-accepted").iterdir())) == 1


@pytest.mark.parametrize(
    ("arguments", "said"),
    [(["nett", "-m", "x"], "Did you mean"), (["net", "-m", " "], "needs a reason"), (["net"], "--reason")],
)
def test_bad_arguments_write_nothing(team, cli, arguments, said):
    done = cli("accept", *arguments)
    assert done.returncode == 2 and said in done.stderr
    assert not (team.folder / "dgcloud-accepted").exists()


@pytest.mark.parametrize("damage", ["", "{", '{"model": "net"}', "{\n<<<<<<< HEAD\n"])
def test_a_damaged_acceptance_stops_a_gate_before_any_job(team, damage):
    api.accept("net", reason="Meant")
    (team.folder / "dgcloud-accepted/net.json").write_text(damage)
    with pytest.raises(UsageError, match=r"net\.json"):
        team.gate()
    assert not team.phone.calls
    api.accept("net", reason="Meant")
    assert team.gate("HEAD^") == 0


def test_two_configurations_in_one_folder_each_keep_their_pin(team):
    team.configure(names=["other"])
    (team.folder / "dgcloud.toml").rename(team.folder / "second.toml")
    team.configure(names=["net"])
    team.nights(1)
    team.pin()
    request = SuiteRequest(cwd=team.folder, config=team.folder / "second.toml")
    team.clock.sleep(60)
    submit(Submission(request, ["set"]), team.services())
    team.pin()
    shown = team.cli("baseline", "show").stdout
    assert "net" in shown and "other" in shown


def test_a_revert_does_not_bring_an_earlier_acceptance_back_to_life(team, cli):
    assert cli("accept", "--reason", "First version").returncode == 0
    team.git.commit()
    team.retrain(2)
    assert cli("accept", "net", "--reason", "Faster").returncode == 0
    team.git.commit()
    team.branch()
    team.git("revert", "--no-edit", "HEAD")
    assert team.gate("main") == 1
    team.accept()
    assert team.gate("main") == 0


def test_what_was_accepted_is_not_printed_as_the_failure(team, cli):
    team.configure(tables="[gate]\nmax_median_ms = 6")
    team.git.commit()
    team.branch()
    team.retrain(8)
    assert cli("accept", "net", "--reason", "Meant").returncode == 0
    assert team.gate("main") == 1
    (failure,) = [line for line in team.said("text").splitlines() if line.startswith("FAIL")]
    assert "max_median_ms" in failure


def test_gate_does_not_pass_a_checkout_by_a_run_of_other_model_files(team):
    assert team.cli("accept", "--reason", "First").returncode == 0
    passed = team.submit()
    (team.folder / "notes.txt").write_text("Nothing that is measured.")
    team.git.commit()
    assert team.cli("gate").returncode == 0
    team.retrain(cost_ms=12)
    team.git.commit()
    refused = team.cli("gate")
    assert (refused.returncode, f"dgcloud gate {passed.run_id}" in refused.stderr) == (2, True)
    assert team.cli("gate", passed.run_id).returncode == team.cli("gate", "latest").returncode == 0
