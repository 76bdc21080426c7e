"""What the reports say of operators."""

import csv
import io
import json
from xml.etree import ElementTree

import pytest

from dgcloud.errors import IncompleteError
from dgcloud.runs.reporting import render
from dgcloud.schema.results import OperatorChange
from dgcloud.store.runs import Store
from tests.support import needs, operator_models
from tests.support.report import samples

CHANGES = [
    OperatorChange(name="neck/conv", type="Conv", baseline_ms=1.2, candidate_ms=4.85),
    OperatorChange(name="upsample", type="Resize", baseline_ms=0, candidate_ms=2, kind="fell_back"),
    OperatorChange(name="<b>@team</b>", type="Erf", baseline_ms=0, candidate_ms=1, kind="appeared"),
]


def results_with_changes(slower):
    cell = samples.measured("net", "cpu", "phone", slower=slower, jobs=3)
    cell.operator_changes = CHANGES
    return samples.judged([cell])


@pytest.mark.parametrize("form", ["text", "markdown", "html", "junit"])
def test_a_blocked_cell_names_its_operators_and_a_passing_one_does_not(project, form):
    blocked = render(results_with_changes(1.3), form, Store.at())
    assert "neck/conv (Conv) grew from 1.20 to 4.85 ms; upsample (Resize) fell back to the CPU" in blocked
    assert form == "text" or "<b>@team" not in blocked
    assert "neck/conv" not in render(results_with_changes(1), form, Store.at())


def test_junit_has_them_in_the_failure_itself(project):
    root = ElementTree.fromstring(render(results_with_changes(1.3), "junit", Store.at()))
    assert "Operators: neck/conv" in root.find(".//failure").text


def test_a_cell_that_was_blocked_without_confirming_jobs_says_how_to_get_them(project):
    cell = samples.measured("net", "cpu", "phone", slower=1.3)
    cell.accuracy.passed, cell.accuracy.enforced = False, True
    assert "`submit --profile` shows which got slower" in render(samples.judged([cell]), "text", Store.at())


def test_the_csv_keeps_its_columns_and_adds_the_median(project):
    results = results_with_changes(1)
    results.results[0].profile[0].median_ms = 4.5
    header, first, *_ = csv.reader(io.StringIO(render(results, "profile-csv", Store.at())))
    assert header[5:] == ["node", "op_type", "provider", "count", "mean_ms", "percent", "median_ms", "min_ms"]
    assert first[-2] == "4.5"


@pytest.mark.parametrize(
    ("runtime", "backend", "advice"),
    [
        ("litert", "cpu", "submit --profile"),
        ("litert", "gpu", "cannot profile its GPU"),
        ("pytorch", "cpu", "Android API has no profiler"),
        ("executorch", "cpu", "no profiler"),
    ],
)
def test_the_flag_is_advised_only_where_it_would_help(project, runtime, backend, advice):
    results = results_with_changes(1)
    (cell,) = results.results
    cell.profile, cell.conditions.runtime, cell.backend.requested = [], runtime, backend
    with pytest.raises(IncompleteError) as refusal:
        render(results, "profile-csv", Store.at())
    assert advice in refusal.value.remedy
    assert ("--profile" in refusal.value.remedy) == ("--profile" in advice)


@pytest.mark.parametrize("suffix", ["onnx", "tflite"])
def test_a_gate_on_the_host_names_a_planted_operator_first_unasked(cli, project, cpu_clock, suffix):
    needs.modules("ai_edge_litert")
    chain = operator_models.onnx_chain if suffix == "onnx" else operator_models.tflite_chain
    chain(project / f"old.{suffix}", operator_models.EVEN)
    chain(project / f"new.{suffix}", operator_models.INSERTED)
    timing = "[timing]\nnum_runs = 5\nmin_secs = 0\nwarmup_min_secs = 0\nload_runs = 1\npaired_blocks = 10\n"
    (project / "dgcloud.toml").write_text(
        f"{timing}[gate]\nmax_memory_growth_percent = 1e4\nmax_size_growth_percent = 1e4\n"
    )
    done = cli("submit", f"new.{suffix}", "--baseline", f"old.{suffix}", "--gate", "--devices", "host", "--json")
    assert done.returncode == 1, done.stderr
    (result,) = json.loads(done.stdout)["results"]
    assert (result["operator_changes"][0]["name"], result["profile"]) == ("planted", [])
    assert "planted (" in done.stderr
    assert "planted (" in cli("gate").stdout
