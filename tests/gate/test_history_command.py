import io
import json
import math
import os
import random
import shutil

import pytest
from rich.console import Console

from dgcloud.gate.steps import find_steps, to_trends
from dgcloud.report.trend_tables import draw_history
from dgcloud.schema.metrics import MEDIAN, PEAK_MEMORY, RECORDED
from dgcloud.schema.summary import CellSummary, RunSummary, Series
from dgcloud.schema.trends import History
from dgcloud.store import history
from dgcloud.store.runs import Store
from tests.support.gate.runs import STEADY_MS, cell, nights, run, save, summaries


def results_file(run_id):
    return Store.at().folder(run_id) / "results.json"


def medians(done):
    return [[point["median_ms"] for point in trend["points"]] for trend in json.loads(done.stdout)["trends"]]


@pytest.fixture
def parsed(monkeypatch):
    """Each results.json that history has had to parse."""
    calls = []
    parse = history.read_results
    monkeypatch.setattr(history, "read_results", lambda *arguments: calls.append(arguments) or parse(*arguments))
    return calls


@pytest.mark.parametrize(
    ("values", "starts"),
    [
        ([20] * 6 + [23] * 6, [6]),
        ([20] * 6 + [15] * 2, [6]),
        ([20] * 6 + [30] * 4 + [20] * 6, [6, 10]),
        ([20] * 6 + [30], [6]),
        ([20] * 6 + [22], []),
        ([20] * 6 + [60] + [20] * 6, []),
        ([20] * 6 + [60, 20], []),
        ([60] + [20] * 6, []),
        ([20 * 1.03**night for night in range(12)], []),
        ([20, 30], []),
    ],
)
def test_a_step_is_a_lasting_change_of_level(values, starts):
    assert list(find_steps(values)) == starts


def test_noise_seldom_looks_like_a_step_and_seldom_hides_one():
    rng = random.Random(1)
    series = [[20 * math.exp(rng.gauss(0, 0.04)) for _ in range(30)] for _ in range(200)]
    assert sum(bool(find_steps(values)) for values in series) <= 6
    stepped = (values[:17] + [1.3 * value for value in values[17:]] for values in series)
    assert sum(list(find_steps(values)) == [17] for values in stepped) >= 185


def test_history_shows_another_metric_with_its_steps(cli):
    save(*nights(peak_mb=100), *nights([20] * 3, first=10, peak_mb=150))
    printed = json.loads(cli("history", "--metric", "peak_memory_mb", "--json").stdout)
    points = printed["trends"][0]["points"]
    assert (printed["metric"], printed["unit"]) == ("peak_memory_mb", "MB")
    assert [point["value"] for point in points] == [100] * 6 + [150] * 3
    assert points[6]["step_percent"] == pytest.approx(50)
    drawn = cli("history", "--metric", "peak_memory_mb").stdout
    assert "latest MB" in drawn and "+50.0%" in drawn


@pytest.mark.parametrize("metric", RECORDED, ids=lambda metric: metric.name)
def test_every_metric_of_the_table_is_drawn_even_from_zero(metric):
    values = [1, 2, 3] if metric is MEDIAN else [0, 0, 3]
    cells = [CellSummary(model="net", series={metric.name: Series(values=[value])}) for value in values]
    (trend,) = to_trends([RunSummary(name=str(place), cells=[each]) for place, each in enumerate(cells)], metric)
    assert [point.value for point in trend.points] == values
    console = Console(file=io.StringIO(), width=120)
    draw_history(console, History(trends=[trend]), metric)
    assert f"latest {metric.unit}" in console.file.getvalue()


@pytest.mark.parametrize("later_runs", [1, 5])
@pytest.mark.parametrize(("later_mb", "is_step"), [(0.9, False), (8, True)])
def test_a_few_pages_of_memory_are_no_step(later_mb, is_step, later_runs):
    peaks_mb = [0.4] * 5 + [later_mb] * later_runs
    runs = [run(cell(20 + night / 100, peak_mb=peak_mb), night=night) for night, peak_mb in enumerate(peaks_mb)]
    (trend,) = to_trends(summaries(runs), PEAK_MEMORY)
    assert any(point.step_percent for point in trend.points) == is_step


def test_an_unknown_or_absent_metric_is_explained(cli):
    save(*nights())
    refused = cli("history", "--metric", "peak_memory")
    assert refused.returncode == 2 and "Did you mean 'peak_memory_mb'?" in refused.stderr
    assert "No recent run states a perplexity" in cli("history", "--metric", "perplexity").stdout


def test_history_marks_the_run_where_a_step_began_and_what_changed(cli):
    ids = save(*nights(), *nights([26, 26.2, 25.9], first=10, conditions={"runtime_version": "1.21.0"}))
    shown = cli("history").stdout
    assert f"from run {ids[6]} (runtime version 1.20.0 -> 1.21.0)" in shown
    assert "▁|█" in shown.replace("▂", "▁")
    (trend,) = json.loads(cli("history", "--json").stdout)["trends"]
    assert [point["run_id"] for point in trend["points"] if point["step_percent"]] == [ids[6]]


def test_filters_reach_past_runs_that_do_not_match(cli):
    ids = save(*nights([20, 21, 22]), *nights([5] * 4, first=10, device="host", model="other"))
    assert medians(cli("history", "--json", "--last", 2, "--device", "shiba:34")) == [[21, 22]]
    assert medians(cli("history", "--json", "--filter", "oth.*", "--last", 1)) == [[5]]
    assert medians(cli("history", "--json", "--until", ids[1])) == [[20, 21]]
    assert "No recent run" in cli("history", "--scenario", "gpu").stdout


def test_an_empty_history_is_no_error_and_leaves_no_files(cli, project):
    assert (cli("history").returncode, medians(cli("history", "--json"))) == (0, [])
    assert list(project.iterdir()) == []


def test_names_stay_text(cli):
    save(*nights(model="[red]x\x1b[2J"))
    assert "[red]x\\x1b[2J" in cli("history").stdout


@pytest.mark.parametrize("command", ["history", "gate"])
@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b'{"format": 1, "res', "damaged"),
        (b"[]", "damaged"),
        (b"\xff\xfe\x00", "damaged"),
        (b'{"format": 7}', "Upgrade"),
    ],
)
def test_an_unreadable_run_is_reported_and_skipped(cli, command, content, said):
    ids = save(*nights([*STEADY_MS, 20]))
    cli(command)
    results_file(ids[2]).write_bytes(content)
    done = cli(command)
    assert done.returncode == 0
    assert f"Skipped run {ids[2]}" in done.stdout + done.stderr
    assert said in done.stdout + done.stderr


def test_runs_merge_by_copying_folders(cli, project):
    other = Store.at(project / "other")
    for results in nights([21, 22], first=1):
        other.save(results)
    save(run(cell(20), night=0), run(cell(23), night=3))
    cli("history")
    shutil.copytree(other.root, Store.at().root, dirs_exist_ok=True)
    assert medians(cli("history", "--json")) == [[20, 21, 22, 23]]


def test_summaries_are_reused_and_repair_themselves(cli, parsed):
    ids = save(*nights([20, 21, 22]))
    cli("history")
    cli("history")
    assert len(parsed) == 3
    save(run(cell(25.5), night=0))
    (history.summaries_folder(Store.at()) / f"{ids[1]}.json").write_text("{")
    assert medians(cli("history", "--json")) == [[25.5, 21, 22]]
    assert len(parsed) == 5


def test_history_works_where_no_summary_can_be_written(cli):
    save(*nights([20, 21]))
    history.summaries_folder(Store.at()).touch()
    assert medians(cli("history", "--json")) == [[20, 21]]


def test_history_reads_only_the_runs_that_it_shows(cli, parsed):
    save(*nights([20] * 60))
    cli("history")
    assert len(parsed) == 30


def test_the_gate_judges_each_old_run_once_even_if_its_files_are_touched(cli, parsed):
    ids = save(*nights([*STEADY_MS] + [40] * 54))
    assert cli("gate").returncode == 1
    for run_id in ids:
        os.utime(results_file(run_id), (1, 1))
    parsed.clear()
    assert cli("gate").returncode == 1
    assert len(parsed) < 10
    for run_id in ids[:6]:
        shutil.rmtree(results_file(run_id).parent)
    assert cli("gate").returncode == 0
