"""What a release has stored, every later one opens whole. Never edit the files in stored/: add a new release's."""

import json
import shutil
from pathlib import Path

import pytest

from dgcloud import api

STORED = Path(__file__).with_name("stored")


def kept(stored, opened):
    """Whether every stored key still has its value; later releases may add more."""
    if isinstance(stored, dict):
        return all(key in opened and kept(value, opened[key]) for key, value in stored.items())
    if isinstance(stored, list):
        return len(stored) == len(opened) and all(map(kept, stored, opened))
    return stored == opened


def read(path):
    return json.loads(path.read_bytes())


@pytest.fixture(params=sorted(folder.name for folder in STORED.iterdir()))
def stored_runs(request, project):
    """Puts one release's runs and pin in the project."""
    source = STORED / request.param
    shutil.copytree(source / "runs", project / ".dgcloud/runs")
    shutil.copy(source / "dgcloud-baseline.json", project)
    folders = sorted((project / ".dgcloud/runs").iterdir())
    assert folders
    return folders


def test_results_open_whole(cli, stored_runs):
    for folder in stored_runs:
        results, opened = read(folder / "results.json"), json.loads(cli("report", folder.name, "--json").stdout)
        assert kept(results, opened)
        assert not kept(results | {"lost": 1}, opened)


def test_the_journal_and_the_records_give_the_same_cells_again(stored_runs):
    for folder in stored_runs:
        results, journal = read(folder / "results.json"), read(folder / "journal.json")
        (folder / "journal.json").write_text(json.dumps(journal | {"finished": False}), encoding="utf-8")
        (folder / "results.json").unlink()
        assert kept(results["results"], api.resume(folder.name).model_dump(mode="json")["results"])


def test_the_pinned_baseline_opens(cli, project, stored_runs):
    assert kept(read(project / "dgcloud-baseline.json"), json.loads(cli("baseline", "show", "--json").stdout))
