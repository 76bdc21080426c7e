"""Sweeps through the gate, history, `compare` and `bisect`, with scripted times, and once with real ones."""

import csv
import hashlib
import io
import json
import re

import pytest

from dgcloud import api
from dgcloud.errors import UsageError
from dgcloud.runs.bisecting import bisector
from dgcloud.runs.submit import Submission, submit
from dgcloud.suite.request import SuiteRequest
from tests.support import models
from tests.support.phone.scripted import ScriptedPhone

SET = '[devices.set]\nfarm = "firebase"\ndevices = ["p1"]\n'


class Project(ScriptedPhone):
    """A repository, and a phone that knows what each model costs at each number of rows."""

    def __init__(self, bench, git):
        super().__init__()
        self.bench, self.git, self.costs = bench, git, {}
        bench.farm.phone = self
        self.export()
        self.configure("sweep.rows = [2, 8]")
        self.first = git.commit()

    def time_ms(self, device, case, role, side):
        (tensor,) = side.workload.sequences[0][0].inputs
        return self.costs[side.workload.file.identity_sha256](tensor.shape[0])

    def configure(self, keys):
        (self.bench.folder / "dgcloud.toml").write_text(f'[[models]]\nfile = "model.onnx"\n{keys}\n{SET}')

    def export(self, cost_ms=lambda rows: 10 * rows, file="model.onnx", rows="rows"):
        path = models.onnx_model(self.bench.folder / file, seed=len(self.costs), rows=rows)
        self.costs[hashlib.sha256(path.read_bytes()).hexdigest()] = cost_ms

    def submit(self, *files, gate=True, libraries=None, **flags):
        request = SuiteRequest(cwd=self.bench.folder, models=[self.bench.folder / file for file in files], **flags)
        return submit(Submission(request, ["set"], gate, libraries=libraries), self.bench.services)


@pytest.fixture
def swept(bench, git):
    return Project(bench, git)


def outcomes(results):
    return {cell.model: cell.outcome for cell in results.gate.cells}


def slow_when_large(rows):
    return 10 * rows * (1.5 if rows >= 8 else 1)


def test_against_blames_only_the_size_that_slowed_whatever_sizes_were_added(swept):
    swept.export(slow_when_large)
    swept.configure("sweep.rows = [8, 4, 2]")
    results = swept.submit(against="main")
    assert [cell.outcome for cell in results.gate.cells] == ["regression", "pass", "pass"]
    assert [cell.change.percent for cell in results.gate.cells] == pytest.approx([50, 0, 0], abs=3)


def test_a_size_added_to_an_unchanged_model_changes_nothing(swept):
    swept.configure("sweep.rows = [2, 4, 8]")
    results = swept.submit(against="main")
    assert [result.baseline.state for result in results.results] == ["unchanged"] * 3
    assert results.gate.outcome == "pass"


def test_a_size_that_the_old_export_cannot_take_is_not_compared(swept):
    swept.export(rows=2)
    swept.configure("")
    swept.git.commit()
    swept.export()
    results = swept.submit(against="main", sweeps=["rows=8"])
    assert outcomes(results) == {"model {rows=8}": "inconclusive"}
    assert "At main: The sweep of model: the model has no open dimension 'rows'" in results.gate.summary


@pytest.mark.parametrize(
    ("dimension", "keys", "rows"), [("n", "sweep.n = [2, 8]", [2, 8]), ("rows", "inputs.x.shape = [5, 16]", [5])]
)
def test_a_renamed_dimension_or_a_dropped_sweep_is_compared_on_equal_work(swept, dimension, keys, rows):
    swept.export(rows=dimension)
    swept.configure(keys)
    results = swept.submit(against="main")
    # Sizes that the changed model is no longer measured at might have blocked it.
    assert results.gate.outcome == ("pass" if rows == [2, 8] else "inconclusive")
    assert [cell.change.baseline_ms for cell in results.gate.cells] == pytest.approx([10 * n for n in rows], rel=0.05)


def test_a_baseline_file_serves_every_size(swept):
    swept.export(slow_when_large, "new.onnx")
    results = swept.submit("new.onnx", baseline="model.onnx", sweeps=["rows=2,8"])
    assert outcomes(results) == {"new {rows=2}": "pass", "new {rows=8}": "regression"}


def test_a_models_own_budgets_hold_each_size_also_when_judged_again(swept, cli):
    amounts = 'sweep.rows = [2, 8]\naudio_secs = "rows / 10"\nitems = "rows"\n'
    swept.export(slow_when_large)
    swept.configure(amounts + "gate = { max_real_time_factor = 0.12, min_items_per_sec = 80 }")
    results = swept.submit()
    small, large = results.results
    assert (small.metrics["real_time_factor"], small.metrics["items_per_sec"]) == pytest.approx((0.1, 100), rel=0.03)
    assert (large.metrics["real_time_factor"], large.metrics["items_per_sec"]) == pytest.approx((0.15, 66.7), rel=0.03)
    assert outcomes(results) == {"model {rows=2}": "pass", "model {rows=8}": "regression"}
    failed = {check.name for check in results.gate.cells[1].checks if check.outcome == "regression"}
    assert failed == {"real_time_budget", "items_budget"}
    assert cli("gate", "--filter", "model").returncode == 1
    assert cli("gate", "--filter", "model {rows=2}").returncode == 0
    row = next(csv.DictReader(io.StringIO(cli("report", "--format", "csv").stdout)))
    assert float(row["items_per_sec"]) == small.metrics["items_per_sec"]
    assert re.search(r"RTF \| items/s", cli("report", "--format", "markdown").stdout)


def test_history_and_the_pin_follow_each_size(swept, cli):
    for _ in range(5):
        swept.submit(gate=False)
    assert cli("baseline", "accept", "--last", "5").returncode == 0
    assert len(json.loads(cli("history", "--filter", "model", "--json").stdout)["trends"]) == 2
    narrowed = swept.submit(sweeps=["rows=2"])
    assert narrowed.gate.outcome == "pass", narrowed.gate.summary
    swept.export(slow_when_large)
    assert outcomes(swept.submit()) == {"model {rows=2}": "pass", "model {rows=8}": "regression"}


def test_compare_holds_each_side_against_the_reference_of_its_size(swept, cli):
    swept.export(lambda rows: 40, "flat.onnx")
    results = swept.submit("model.onnx", "flat.onnx", libraries=(), gate=False)
    sides = [(side.sizes["rows"], side.model, side.reference, side.fastest) for side in results.comparison]
    assert sides == [
        (2, "model", True, True),
        (2, "flat", False, False),
        (8, "model", True, False),
        (8, "flat", False, True),
    ]
    assert [side.change_percent for side in results.comparison] == pytest.approx([0, 100, 0, -50], abs=5)
    assert re.search(r"rows=2.*Fastest: model.*rows=8.*Fastest: flat", cli("report").stdout, re.DOTALL)
    assert "Median ms against rows" in cli("report", "--format", "html").stdout


def test_compare_refuses_sweeps_that_differ(swept):
    swept.configure('sweep.rows = [2, 8]\n[[models]]\nname = "other"\nfile = "model.onnx"\nsweep.rows = [2, 4]')
    with pytest.raises(UsageError, match="'other' and 'model' are swept over different sizes"):
        swept.submit(libraries=(), gate=False)


def test_bisect_finds_a_slow_down_at_one_size(swept):
    swept.configure("sweep.rows = [2, 4, 8]")
    swept.git.commit()
    swept.export()
    swept.git.commit()
    swept.export(slow_when_large)
    culprit = swept.git.commit()
    swept.export(slow_when_large)
    swept.git.commit()
    submission = Submission(SuiteRequest(cwd=swept.bench.folder), ["set"])
    with bisector(swept.first, "main", submission, swept.bench.services) as search:
        found = search.find()
    assert found.first_bad == culprit
    assert len(found.versions) == 3
    assert "{rows=8}" in found.versions[1].cell


def test_real_times_grow_with_the_size_on_the_host(project):
    models.onnx_model(project / "net.onnx", layers=8, width=128, rows="rows")
    timing = {"num_runs": 9, "min_secs": 0, "warmup_min_secs": 0, "load_runs": 1}
    small, large = api.submit("net.onnx", sweep={"rows": [4, 1024]}, timing=timing).results
    assert large.model_dump()["sweep"] == {"model": "net", "sizes": {"rows": 1024}}
    assert large.work.inputs["x"].shape == [1024, 128]
    assert large.latency_ms.min > 5 * small.latency_ms.min
