"""History, runs and dry runs from a script; their rows; and what a notebook shows of them."""

import csv
import io
import json
import subprocess
import sys

import bs4
import pytest

from dgcloud import api
from dgcloud.store.runs import Store
from tests.support.gate.runs import cell, nights, run, save, verdict_of
from tests.support.models import onnx_model
from tests.support.runs.team import Team

HOSTILE = '<img src=x onerror=alert(1)> $x$ "=1+1" &amp;'


def texts_of(found):
    page = bs4.BeautifulSoup(found._repr_html_(), "html.parser")
    assert not page.select("img, script, style") and "mathjax_ignore" in page.div["class"]
    return [each.get_text() for each in page.select("td")]


def test_the_rows_of_runs_are_those_runs(project):
    run_ids = save(*nights())
    assert [row["run_id"] for row in api.rows(api.runs())] == run_ids


def test_history_is_the_commands_and_pandas_takes_its_rows(project, cli):
    pandas = pytest.importorskip("pandas")
    save(*nights([20, 21, 30], peak_mb=100), run(cell(5, model="other"), night=3))
    found = api.history(filter="net", last=2)
    assert found.model_dump(mode="json") == json.loads(cli("history", "--filter", "net", "-n", "2", "--json").stdout)
    frame = pandas.DataFrame(api.rows(found))
    assert (list(frame.model), frame.value.dtype) == (["net", "net"], "float64")
    assert list(frame.value) == pytest.approx([21, 30], rel=0.02)
    assert pandas.to_datetime(frame.created_at).is_monotonic_increasing
    memory = api.rows(api.history(metric="peak_memory_mb", last=None, devices="shiba:34", filter="net"))
    assert [(row["figure"], round(row["value"])) for row in memory] == [("peak_memory_mb", 100)] * 3
    for options in ({"metric": "speed"}, {"last": 0}, {"last": "3"}, {"filter": "("}):
        with pytest.raises(api.UsageError):
            api.history(**options)


def test_runs_lists_each_with_its_verdict_and_says_which_cannot_be_read(project):
    assert api.runs() == [] and api.rows(api.history()) == []
    stored = nights([20, 20, 20])
    stored[1].gate = verdict_of(stored[1], max_median_ms=10)
    save(*stored)
    (Store.at().folder(stored[2].run_id) / "results.json").write_text("{")
    listed = api.runs()
    assert [row["run_id"] for row in listed] == [each.run_id for each in stored]
    assert [(row["outcome"], row["exit_code"]) for row in listed] == [(None, 0), ("regression", 1), (None, None)]
    assert listed[2]["problem"] and api.runs(last=1) == listed[2:]
    assert api.load(listed[0]["run_id"]).run_id == stored[0].run_id


def test_a_laptop_sees_the_shared_runs_or_is_told_that_it_cannot(project, cli, gcs, monkeypatch, tmp_path_factory):
    monkeypatch.setenv("DGCLOUD_HISTORY", gcs.url)
    save(*nights([20, 21]))
    assert cli("share").returncode == 0
    assert len(api.runs(project=tmp_path_factory.mktemp("laptop"))) == 2
    assert len(api.rows(api.history(project=tmp_path_factory.mktemp("laptop")))) == 2
    gcs.sign_in_as("stranger")
    for read in (api.runs, api.history):
        with pytest.raises(api.InfrastructureError):
            read(project=tmp_path_factory.mktemp("laptop"))


def test_a_dry_run_is_the_commands_and_stores_nothing(project, cli):
    onnx_model(project / "net.onnx")
    planned = api.dry_run("net.onnx", scenarios=["cpu_1thread", "cpu_4threads"])
    printed = cli("submit", "net.onnx", "--scenario", "cpu_1thread,cpu_4threads", "--dry-run", "--json").stdout
    assert planned.model_dump(mode="json") == json.loads(printed)
    assert [(row["farm"], row["cases"], row["devices"]) for row in api.rows(planned)] == [("host", 2, "host")]
    assert "host" in texts_of(planned) and not (project / ".dgcloud").exists()


def test_rows_of_results_are_the_csvs_with_numbers_as_numbers_and_text_as_it_is():
    results = run(cell(20, model=f"={HOSTILE}"), cell(30, model="0012"))
    rows = api.rows(results)
    assert list(rows[0]) == next(csv.reader(io.StringIO(api.report(results, "csv"))))
    assert [row["model"] for row in rows] == [f"={HOSTILE}", "0012"]
    assert [row["median_ms"] for row in rows] == [each.latency_ms.median for each in results.results]


def test_every_kind_has_flat_rows_and_shows_names_as_text(project, cli, git):
    team = Team(project, cli)
    team.configure(keys=f"name = '{HOSTILE}'")
    team.submit(gate=False)
    team.retrain(6)
    results = team.submit()
    for found in (results, results.gate, api.history(), api.rows(results)):
        assert HOSTILE in texts_of(found)
    assert "Gate failed" in results._repr_html_() and "regression" in texts_of(api.runs())
    for found in (results, results.gate, api.history(), results.results, results.gate.cells[0].checks):
        rows = api.rows(found)
        assert len({tuple(row) for row in rows}) == 1
        assert {type(value) for row in rows for value in row.values()} <= {str, int, float, bool, type(None)}
    assert max(row["change_percent"] or 0 for row in api.rows(results.gate)) == pytest.approx(50, abs=3)
    assert "change_percent" in api.rows(verdict_of(run(cell())))[0]
    with pytest.raises(api.UsageError, match="no rows"):
        api.rows("latest")


def test_a_long_table_shows_its_ends():
    texts = texts_of(api.Rows({"number": number, "empty": None} for number in range(1000)))
    assert texts == list(map(str, [*range(30), *range(970, 1000)]))


def test_importing_the_api_loads_no_writer_and_no_client():
    code = "import sys, dgcloud.api; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"pandas", "IPython", "jinja2", "httpx", "rich", "botocore", "onnx"} & set(loaded)
