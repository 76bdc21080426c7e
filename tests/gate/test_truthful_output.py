"""What the commands say agrees with what was judged."""

import csv
import json
import random
import shutil
import subprocess
import sys
import time
from xml.etree import ElementTree

import pytest

from dgcloud import api
from dgcloud.gate.steps import find_steps
from dgcloud.schema.results import Latency
from dgcloud.store.runs import Store, new_run_id
from tests.runs.conftest import Bench
from tests.support.gate.runs import STEADY_MS, cell, jobs, nights, pairs, run, save, verdict_of
from tests.support.logs.samples import TFLITE


def suite(ms, night):
    cells = [cell(ms, scenario=scenario, device=device) for scenario in ("a", "b_2") for device in ("A", "B,C")]
    return run(*cells, night=night)


@pytest.mark.parametrize(
    ("flags", "code", "cells"),
    [
        ("--device A --device Z", 2, None),
        ("--device A,Z", 2, None),
        ("--scenario a --scenario z", 2, None),
        ("--scenario a,", 2, None),
        ("--scenario a,b_2", 0, 4),
        ("--scenario B-2", 0, 2),
        ("--scenario all --device B,C", 0, 2),
    ],
)
def test_every_name_given_must_match_a_cell(cli, flags, code, cells):
    save(*(suite(ms, night) for night, ms in enumerate(STEADY_MS)))
    done = cli("gate", "--json", *flags.split())
    assert done.returncode == code
    assert cells is None or len(json.loads(done.stdout)["cells"]) == cells


def test_a_regressions_interval_always_clears_the_tolerance():
    dice, regressions = random.Random(0), 0
    for _ in range(300):
        earlier = nights([20 * dice.lognormvariate(0, 0.08) for _ in range(5)])
        (judged,) = verdict_of(cell(dice.uniform(22, 60), conditions={"model_sha256": "d" * 64}), named=earlier).cells
        if judged.outcome == "regression":
            regressions += 1
            assert judged.change.low_percent > 2
    assert regressions > 30


def test_a_paired_cell_shows_the_medians_that_were_judged(cli):
    save(run(cell(21.6, pairs=jobs(50, 50, 50, sd=0))))
    assert "| 20.0 | 30.0 |" in cli("report", "--format", "markdown").stdout
    assert ">30.0 ms<" in cli("report", "--format", "html").stdout


def test_no_name_means_the_run_last_started_here(cli, project):
    (project / "log.txt").write_text(TFLITE)
    own = json.loads(cli("extract", "log.txt", "--save", "--json").stdout)["run_id"]
    other = Store.at(project / "other")
    for ahead_secs in (0, 7200):
        other.save(run(cell(), run_id=new_run_id(time.time() + ahead_secs)))
    other.mark_started(other.run_ids()[-1])
    shutil.copytree(other.root, Store.at().root, dirs_exist_ok=True)
    assert api.load().run_id == own
    # On a new machine, which started nothing, it is the latest that is not from the future.
    shutil.rmtree(Store.at().root / "started")
    assert api.load().run_id == other.run_ids()[0]


def test_a_step_names_a_range_of_commits_and_says_when_it_is_not_confirmed(cli):
    save(*(run(cell(ms), night=night, git_commit="a" * 40) for night, ms in enumerate(STEADY_MS[:2])))
    save(run(cell(40), night=2, git_commit="c" * 40))
    for report in (cli("history").stdout, cli("report", "--format", "html").stdout):
        assert "commits aaaaaaaaaa..cccccccccc" in report
        assert "not confirmed yet" in report
    save(*(run(cell(40), night=night, git_commit="c" * 40) for night in (3, 4)))
    assert "commits aaaaaaaaaa..cccccccccc" in cli("history").stdout
    assert "not confirmed" not in cli("history").stdout


def test_the_api_gives_text_and_refuses_what_it_cannot_use(project):
    results = run(cell())
    assert "Complete: 1 of 1 cell measured." in api.report(results, "text")
    with pytest.raises(api.UsageError, match="no report format 'pdf'"):
        api.report(results, "pdf")
    for call in (api.submit, lambda config: api.gate(results, config=config)):
        with pytest.raises(api.UsageError, match="`config` must be the path of a file, not a dict"):
            call(config={"models": []})


@pytest.mark.parametrize("arguments", ["submit --json --num-runs 0", "gate --json --nonsense", "extract --json"])
def test_a_bad_flag_gives_the_error_document(cli, arguments):
    done = cli(*arguments.split())
    assert json.loads(done.stdout)["error"]["exit_code"] == done.returncode == 2


def test_only_a_stored_run_is_said_to_be_stored(cli, project):
    (project / "results.json").write_text(run(cell()).model_dump_json())
    assert "Stored" not in cli("extract", "results.json").stdout
    assert "Stored as run 20250515" in cli("extract", "results.json", "--save").stdout


def test_no_report_of_an_interrupted_gate_is_green(cli, project):

    bench = Bench(project)
    bench.configure(model_keys='baseline = "old.onnx"')
    bench.farm.phone.latency_ms = lambda device, model, side: 10 if side == "candidate" else 5
    poll = bench.farm.poll

    def interrupted_in_confirming_jobs(job, ticket):
        if not job.token.endswith("j1"):
            raise KeyboardInterrupt
        return poll(job, ticket)

    bench.farm.poll = interrupted_in_confirming_jobs
    with pytest.raises(KeyboardInterrupt):
        bench.submit(gate=True)
    (path,) = project.glob(".dgcloud/runs/*/results.json")
    for _ in ("as stored now", "as the last release stored it"):
        junit = ElementTree.fromstring(cli("report", "--format", "junit").stdout)
        assert int(junit.get("errors")) + int(junit.get("failures"))
        assert "Gate incomplete" in cli("report", "--format", "markdown").stdout
        assert api.exit_code(api.load()) == 4
        path.write_text(json.dumps(json.loads(path.read_text()) | {"gate": None}))


NEW_METRIC = """
from dgcloud.schema.metrics import METRICS, Metric
METRICS.append(Metric("fps", "frame rate", "a second", "higher", column="frames/s", budget="min_fps"))
from dgcloud.cli.main import main
main()
"""


def test_a_new_metric_is_one_entry_in_the_table(project):
    def dgcloud(*arguments):
        return subprocess.run([sys.executable, "-c", NEW_METRIC, *arguments], capture_output=True, text=True)

    save(*nights(metrics={"fps": 30}))
    assert "frames/s" in dgcloud("report").stdout
    assert next(csv.DictReader(dgcloud("report", "--format", "csv").stdout.splitlines()))["fps"] == "30.0"
    assert "Frame rate" in dgcloud("report", "--format", "html").stdout
    for least, code in ((30, 0), (31, 1)):
        (project / "dgcloud.toml").write_text(f"[gate]\nmin_fps = {least}")
        assert dgcloud("gate").returncode == code

    # As another tool's metric, it is a cell of its own.
    (project / "dgcloud.toml").unlink()
    save(*nights([30, 30.2, 29.9, 30.1, 30], first=10, metric="fps"))
    for night, (fps, code) in enumerate(((60, 0), (15, 1)), 20):
        save(run(cell(fps, metric="fps"), night=night))
        assert dgcloud("gate").returncode == code


def test_a_short_step_has_its_own_size():
    steps = find_steps([10] * 10 + [30] * 2 + [15] * 6)
    assert steps == pytest.approx({10: 200, 12: -50})


def test_history_says_what_it_cannot_draw(cli):
    save(run(cell(latency_ms=Latency(mean=20))))
    assert "no run states a median" in cli("history").stderr


def test_a_pass_names_the_other_work_that_paid_for_it(cli):
    smaller = "input 'x' float32 [512] -> float32 [32]"
    save(run(cell(pairs=[pairs(-50, changes=["model file a -> b", smaller])])))
    for arguments in (["gate"], ["report"], ["report", "--format", "junit"]):
        assert "The two sides also differ in: input 'x' float32 [512]" in cli(*arguments).stdout


def test_the_api_asks_for_results_where_it_is_given_an_id():
    for call in (api.gate, api.exit_code, lambda given: api.report(given, "text")):
        with pytest.raises(api.UsageError, match="Results are needed here, not a str"):
            call("20260101")
