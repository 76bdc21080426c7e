"""Which of the runs that reach for one shared history become a project's record."""

import json
import shutil

import pytest

from dgcloud import api, ci
from dgcloud.runs.submit import Submission, submit
from dgcloud.suite.request import SuiteRequest
from tests.runs.test_sharing import forget, ids_in, use


@pytest.fixture(autouse=True)
def on_a_laptop(monkeypatch):
    for name in ci.JOB_VARIABLES:
        monkeypatch.delenv(name, raising=False)


def run(team, folder=None, *, gate=False, **flags):
    """Unlike `team.submit`, it commits nothing."""
    team.clock.sleep(60)
    return submit(Submission(SuiteRequest(cwd=folder or team.folder, **flags), ["set"], gate=gate), team.services())


def edit(team, old, new):
    config = team.folder / "dgcloud.toml"
    config.write_text(config.read_text().replace(old, new))


def test_a_phone_that_a_laptop_tried_is_not_missing_from_the_night(team, shared_folder, cli):
    use(team, shared_folder)
    assert cli("accept", "--reason", "First").returncode == 0
    team.nights(1)
    edit(team, '["p1"]', '["p1", "p2"]')
    tried = run(team)
    assert "uncommitted" in json.loads(cli("share", "--json").stdout)["left_out"][tried.run_id]
    team.git("restore", ".")
    forget(team)
    assert team.gate() == 0


@pytest.mark.parametrize(
    "flags",
    [{"shapes": ["x=2,16"]}, {"scenarios": ["cpu_4threads"]}, {"baseline": "other.onnx"}, {"models": ["spare.onnx"]}],
    ids=lambda flags: next(iter(flags)),
)
def test_only_ci_shares_what_flags_chose(team, shared_folder, monkeypatch, flags):
    team.retrain(name="spare")
    use(team, shared_folder)
    flags = {"models": ["net"]} | flags
    run(team, **flags)
    monkeypatch.setenv("CI", "true")
    assert [run(team, **flags).run_id] == ids_in(shared_folder)


def test_a_laptop_shares_a_part_of_the_suite_but_no_model_that_git_lacks(team, shared_folder):
    team.git("rm", "--cached", "other.onnx")
    (team.folder / ".gitignore").write_text("other.onnx\n")
    use(team, shared_folder)
    run(team)
    assert [run(team, models=["net"]).run_id] == ids_in(shared_folder)


def test_a_file_that_the_configuration_named_for_a_while_is_no_baseline(team, cli):
    team.retrain(cost_ms=2, name="lite")
    team.configure(keys='name = "net"')
    assert cli("accept", "--reason", "First").returncode == 0
    team.nights(1)
    edit(team, "net.onnx", "lite.onnx")
    run(team, gate=True)
    team.git("restore", ".")
    assert team.gate() == 0
    assert not team.last.results[0].pairs
    assert team.cell().change.percent == pytest.approx(0, abs=10)


def move_into(team, name):
    folder = team.folder / name
    folder.mkdir()
    for file in ("dgcloud.toml", "net.onnx", "other.onnx"):
        shutil.move(team.folder / file, folder)
    team.git.commit()
    return folder


def drawn(folder):
    return sorted({row["run_id"] for row in api.rows(api.history(project=folder))})


def test_each_folder_of_a_repository_has_its_own_history_and_keeps_it_when_moved(team, shared_folder):
    use(team, shared_folder)
    (team.folder / ".gitignore").write_text(".dgcloud\n")
    camera = move_into(team, "camera")
    first = run(team, camera)
    speech = shutil.copytree(camera, team.folder / "speech", ignore=shutil.ignore_patterns(".dgcloud"))
    team.git.commit()
    assert drawn(speech) == []
    second = run(team, speech, gate=True)
    assert [cell.change for cell in second.gate.cells] == [None, None]

    moved = speech.rename(team.folder / "voice")
    shutil.rmtree(moved / ".dgcloud")
    team.git.commit()
    assert (drawn(camera), drawn(moved)) == ([first.run_id], [second.run_id])


def test_a_shallow_clone_leaves_out_another_repositorys_runs(team, shared_folder, tmp_path_factory):
    use(team, shared_folder)
    team.git("remote", "add", "origin", "https://user:token@git.invalid/team/camera.git")
    theirs = team.submit(gate=False)
    assert b"token@" not in b"".join(shared_folder.contents().values())
    team.git.commit()
    clone = tmp_path_factory.mktemp("clone")
    team.git("clone", "--depth=1", team.folder.as_uri(), clone)
    for name, run_ids in (("Camera", [theirs.run_id]), ("speech", [])):
        team.git("-C", clone, "remote", "set-url", "origin", f"git@git.invalid:team/{name}")
        assert drawn(clone) == run_ids
    assert [cell.change for cell in run(team, clone, gate=True).gate.cells] == [None, None]


def test_a_fresh_clone_pins_no_other_branchs_run(team, shared_folder):
    use(team, shared_folder)
    night = team.submit(gate=False)
    team.branch()
    team.retrain(cost_ms=6)
    team.submit(gate=False)
    team.git("switch", "main")
    forget(team)
    team.pin()
    assert json.loads((team.folder / "dgcloud-baseline.json").read_text())["acceptances"][0]["runs"] == [night.run_id]
