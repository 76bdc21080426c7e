import itertools
import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from dgcloud.runs.journal import Journal
from dgcloud.runs.pruning import prune
from dgcloud.store.runs import Store, new_run_id
from tests.support.gate.runs import cell, nights, run, save


def with_logs(run_id):
    logs = Store.at().folder(run_id) / "logs"
    (logs / "j1").mkdir(parents=True)
    (logs / "j1" / "logcat.txt").write_text("x" * 1000)
    return logs


def test_only_old_logs_go(cli):
    old, new = map(with_logs, save(run(cell(), night=0), run(cell(), run_id=new_run_id(time.time()))))
    assert "Would remove the logs of 1 run" in cli("prune", "--dry-run").stdout
    assert old.exists()
    pruning = json.loads(cli("prune", "--json").stdout)
    assert (pruning["pruned"], pruning["freed_bytes"]) == ([old.parent.name], 1000)
    assert (old.exists(), new.exists()) == (False, True)
    assert json.loads(cli("history", "--json").stdout)["runs_shown"] == 2


@pytest.mark.parametrize(("keep", "left"), [(2, [False, True, True]), (4, [True] * 3)])
def test_the_latest_runs_can_be_spared(cli, keep, left):
    logs = [with_logs(run_id) for run_id in save(*nights([20, 20, 20]))]
    cli("prune", "--keep", keep)
    assert [folder.exists() for folder in logs] == left


@pytest.mark.parametrize("content", [None, "{"])
def test_logs_that_are_the_only_evidence_stay(cli, content):
    logs = with_logs("20240101-000000-000abcdef")
    if content:
        (logs.parent / "results.json").write_text(content)
    assert "Kept the logs" in cli("prune", "--older-than", 0).stdout
    assert logs.exists()


@pytest.mark.parametrize("finished", [False, True])
def test_logs_stay_while_resume_would_rebuild_the_results_from_them(cli, finished):
    results = run(cell())
    logs = with_logs(*save(results))
    empty = {name: {} for name in ("farms", "runtimes", "budget", "deadlines", "plans")}
    journal = Journal(
        **results.model_dump(include={"run_id", "created_at", "selection"}) | empty,
        dgcloud_version="0",
        unsupported=[],
        order=[],
        targets=[],
        finished=finished,
    )
    (logs.parent / "journal.json").write_text(journal.model_dump_json())
    cli("prune")
    assert logs.exists() != finished


def test_links_are_not_followed(cli, project):
    (project / "mine").mkdir()
    (project / "mine" / "notes.txt").write_text("keep")
    first, second = save(*nights([20, 20]))
    (Store.at().folder(first) / "logs").symlink_to(project / "mine")
    (with_logs(second) / "link").symlink_to(project / "mine")
    assert cli("prune").returncode == 0
    assert (project / "mine" / "notes.txt").exists()


def test_two_at_once_both_succeed(project):
    logs = [with_logs(run_id) for run_id in save(*nights([20] * 30))]
    for folder, number in itertools.product(logs, range(30)):
        (folder / "j1" / str(number)).touch()
    options = {"older_than_days": 0, "keep": 0, "now_secs": time.time(), "dry_run": False}
    with ThreadPoolExecutor() as pool:
        prunings = list(pool.map(lambda _: prune(Store.at(), **options), range(4)))
    assert len({run_id for pruning in prunings for run_id in pruning.pruned}) == 30
    assert not any(folder.exists() for folder in logs)
