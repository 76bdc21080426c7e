"""A branch is judged by its base's rules as well as its own."""

import numpy as np
import onnxruntime
import pytest

from dgcloud import api

LOOSE = "tolerance_percent = 300\nlimit_percent = 400\nhistory_limit_percent = 400"


def loosened(team):
    return [change.key for change in team.last.gate.rule_changes]


@pytest.mark.parametrize("in_model", [False, True])
def test_a_raised_tolerance_is_named_and_lets_nothing_of_its_own_branch_through(team, in_model):
    team.branch()
    team.configure(**{"keys": f"[models.gate]\n{LOOSE}"} if in_model else {"tables": f"[gate]\n{LOOSE}"})
    assert team.gate("main") == 0
    key = "models.net.gate.tolerance_percent" if in_model else "gate.tolerance_percent"
    assert key in loosened(team)

    team.retrain(12)
    assert team.gate("main") == 1
    for form in ("text", "markdown", "html", "junit"):
        assert "tolerance" in team.said(form) and "300" in team.said(form), form
    team.accept()
    assert team.gate("main") == 0


def test_once_merged_a_looser_rule_holds(team):
    team.configure(tables=f"[gate]\n{LOOSE}")
    team.git.commit()
    team.branch()
    team.retrain(12)
    assert team.gate("main") == 0 and not loosened(team)


def test_a_deleted_budget_still_holds_and_can_be_accepted(team):
    team.configure(tables=f"[gate]\nmax_median_ms = 4.1\n{LOOSE}")
    team.git.commit()
    team.branch()
    team.configure(tables=f"[gate]\n{LOOSE}")
    team.retrain(5)
    assert team.gate("main") == 1
    assert loosened(team) == ["gate.max_median_ms"]
    team.accept()
    assert team.gate("main") == 0


def write_golden(team):
    inputs = np.ones((1, 16), np.float32)
    (outputs,) = onnxruntime.InferenceSession(team.folder / "net.onnx").run(None, {"x": inputs})
    np.save(team.folder / "golden.npy", outputs)
    team.configure(keys='inputs.x = { constant = 1, shape = [1, 16] }\noutputs.y.file = "golden.npy"')


@pytest.mark.parametrize("edit", ["deleted", "replaced"])
def test_a_golden_file_that_would_block_a_change_cannot_be_removed_with_it(team, edit):
    write_golden(team)
    team.git.commit()
    team.branch()
    team.retrain()
    if edit == "replaced":
        write_golden(team)
    else:
        team.configure(keys="inputs.x = { constant = 1, shape = [1, 16] }")
        (team.folder / "golden.npy").unlink()
    assert team.gate("main") == 1
    assert loosened(team) == ["models.net.outputs.y.file"]
    team.accept()
    assert team.gate("main") == 0


def test_a_deleted_pin_still_holds(team):
    team.nights()
    team.pin("--last", 5)
    team.retrain(6)
    team.git.commit()
    team.branch()
    team.retrain(6)
    (team.folder / "dgcloud-baseline.json").unlink()
    assert team.gate("main") == 1
    assert loosened(team) == ["dgcloud-baseline.json, set"]


@pytest.mark.parametrize(("is_changed", "code"), [(False, 0), (True, 5)])
def test_a_dropped_model_is_named_and_held_if_it_changed_too(team, is_changed, code):
    team.branch()
    team.configure(names=["other"])
    if is_changed:
        team.retrain(12)
    assert team.gate("main") == code
    assert loosened(team) == ["models.net"]
    if is_changed:
        team.accept()
        assert api.exit_code(team.submit("main")) == 0
