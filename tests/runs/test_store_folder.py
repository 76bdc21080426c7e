"""`git add --all` must not pick up `.dgcloud/`, since every pull request is refused once it is committed."""

import shutil

import pytest

from dgcloud import api
from dgcloud.selftest.run import self_test


def submit(team, shared):
    team.submit(gate=False)


def fetch_shared_runs(team, shared):
    team.configure(tables=f"[history]\nstore = '{shared.url}'\n")
    team.submit(gate=False)
    shutil.rmtree(team.folder / ".dgcloud")
    assert api.runs()


def save_an_import(team, shared):
    (team.folder / "results.json").write_text(team.submit(gate=False).model_dump_json())
    shutil.rmtree(team.folder / ".dgcloud")
    assert team.cli("extract", "results.json", "--save").returncode == 0


def prepare_a_self_test(team, shared):
    self_test(team.folder, None, ["host"], "litert")


@pytest.mark.parametrize("first_use", [submit, fetch_shared_runs, save_an_import, prepare_a_self_test])
def test_git_ignores_a_new_folder_of_runs(team, shared_folder, first_use):
    first_use(team, shared_folder)
    assert team.git("status", "--porcelain", "--ignored", "--", ".dgcloud") == "!! .dgcloud/\n"


def test_a_folder_that_was_there_is_left_to_its_owner(team):
    (team.folder / ".dgcloud").mkdir()
    team.submit(gate=False)
    assert team.git("status", "--porcelain", "--", ".dgcloud")
