"""Which side of a comparison is recommended on each device, and what is paid to find out."""

import csv

import pytest

from dgcloud import api
from dgcloud.gate.ranking import ranked_sides
from dgcloud.schema.policy import GatePolicy
from dgcloud.suite.models import preflight
from tests.support.phone.scripted import ScriptedPhone, output_error
from tests.support.probes import NearProbe
from tests.support.runs.comparing import compare
from tests.support.runs.fakes import phones


@pytest.fixture(autouse=True)
def _in_this_process(tmp_path_factory, monkeypatch):
    monkeypatch.setattr(preflight, "Probe", lambda *_: NearProbe(tmp_path_factory.mktemp("probe")))


def with_times(bench, *times_ms, devices=1, tables="", model_keys="", **script):
    """The models m0, m1 and so on take these times on p1, twice as long on p2, and so on."""
    bench.configure(models=len(times_ms), devices=devices, tables=tables, model_keys=model_keys)

    def time_ms(device, model, role):
        return int(device[1:]) * times_ms[0 if role == "baseline" else int(model[1:])]

    bench.farm.phone = ScriptedPhone(time_ms, **script)


def shipped(results):
    return [(side.device, side.model) for side in results.comparison if side.recommended]


def said(bench, results, form="text"):
    return api.report(results, form, project=bench.folder)


def test_each_device_gets_the_fastest_side_within_its_own_budgets_or_the_reason_for_none(bench):
    tables = (
        '[gate]\nmax_median_ms = 10\n[devices.low]\nfarm = "firebase"\ndevices = ["p2", "p3"]\ngate.max_median_ms = 20'
    )
    with_times(bench, 16, 9, 4, tables=tables + "\ngate.min_snr_db = 20", model_keys='scenarios = ["xnnpack_3threads"]')
    bench.farm.devices = phones(3, chip="Tensor G3", ram_bytes=8_000_000_000)
    bench.farm.phone.output_difference = lambda before, after: [
        output_error("y", snr_db=9 if after.workload.name == "m2" else 60)
    ]
    text = (bench.folder / "dgcloud.toml").read_text()
    (bench.folder / "dgcloud.toml").write_text(text.replace("[gate]\n", "gate.min_snr_db = 5\n[gate]\n"))
    results = compare(bench, devices=["set", "low"])

    assert shipped(results) == [("p1", "m2"), ("p2", "m1")]
    assert api.exit_code(results) == 0
    assert all(side.recommended == (side.why_not is None) for side in results.comparison)
    on_p3 = [side.why_not for side in results.comparison[6:]]
    assert ["max_median_ms = 20" in why for why in on_p3] == [True, True, False] and "min_snr_db" in on_p3[2]
    best = results.comparison[2]
    facts = best.device_name, best.chip, best.ram_bytes, best.backend, best.num_threads
    assert facts == ("Phone 1", "Tensor G3", 8_000_000_000, "xnnpack", 3)
    assert best.budgets[0].margin_percent == pytest.approx(60, abs=1)

    for form in ("text", "markdown", "html"):
        report = said(bench, results, form)
        assert report.count("What to ship") == (2 if form == "html" else 1)
        assert "On Phone 3 (p3): m1 is not recommended. The median latency" in report
        assert "On Phone 2 (p2), Phone 3" not in report and "m2 is passed over" in report
    rows = [row for row in csv.DictReader(said(bench, results, "csv").splitlines()) if row["recommended"] == "true"]
    keys = "device", "model", "device_name", "chip", "ram_bytes", "backend", "num_threads"
    assert [[row[key] for key in keys] for row in rows] == [
        ["p1", "m2", "Phone 1", "Tensor G3", "8000000000", "xnnpack", "3"],
        ["p2", "m1", "Phone 2", "Tensor G3", "8000000000", "xnnpack", "3"],
    ]


UNEXAMINED = {
    "failed": ({"status": "failed", "error": "out of memory"}, "", "out of memory"),
    "unsupported": ({"status": "unsupported", "error": "no GPU", "pairs": None}, "", "no GPU"),
    "no turns": ({"pairs": None}, "", "did not take turns"),
    "no memory": ({"memory": None}, "[gate]\nmax_memory_mb = 100", "state no peak memory"),
    "fell back": ({"backend": {"requested": "gpu", "observed": "cpu"}}, "", "fell back"),
    "NaN": ({"accuracy": {"passed": False, "problem": "y[0] is NaN"}}, "", "outputs are wrong"),
    "constant": ({"accuracy": {"passed": True, "varies": False}}, "", "do not depend"),
}


@pytest.mark.parametrize("how", UNEXAMINED)
def test_a_faster_side_that_was_not_seen_to_be_sound_is_passed_over(bench, how):
    changes, tables, why = UNEXAMINED[how]
    with_times(bench, 16, 8, 2, tables=tables, cell_changes={2: changes})
    results = compare(bench)
    assert shipped(results) == [("p1", "m1")]
    assert why in results.comparison[2].why_not


def test_a_side_is_not_recommended_on_what_was_never_compared(bench):
    with_times(bench, 16, 8, 2)
    results = compare(bench).results

    def choice(spoil):
        spoilt = [result.model_copy(deep=True) for result in results]
        spoil(spoilt)
        return [side.model for side in ranked_sides(spoilt, {}, GatePolicy()) if side.recommended]

    def uncompared(results):
        results[2].agreement.samples = 0

    def unscored(results):
        for result in results[:2]:
            result.accuracy.metrics = {"top_1": 0.9}

    def missing(results):
        results[2].status, results[2].pairs, results[2].changes = "missing", [], {}

    def wrong_reference(results):
        results[0].accuracy.passed, results[0].accuracy.reference = False, "golden"

    def few_blocks(results):
        del results[2].pairs[0].blocks[2:]

    assert choice(lambda results: None) == ["m2"]
    assert choice(lambda results: results[2].flags.append("unfinished")) == ["m1"]
    assert choice(uncompared) == choice(unscored) == choice(few_blocks) == ["m1"]
    assert choice(missing) == choice(wrong_reference) == []


def test_the_reference_is_recommended_where_nothing_else_runs(bench):
    with_times(bench, 16, 8, cell_changes={1: {"status": "unsupported", "error": "no GPU", "pairs": None}})
    assert shipped(compare(bench)) == [("p1", "m0")]


def test_of_sides_that_tie_one_is_recommended_and_the_report_says_so(bench):
    with_times(bench, 16, 8, 8.05)
    results = compare(bench)
    assert len(shipped(results)) == 1 and sum(side.as_fast for side in results.comparison) == 1
    assert "may be as fast as" in said(bench, results)


def test_other_weights_with_no_floor_are_recommended_only_with_a_warning(bench):
    bench.farm.phone = ScriptedPhone(lambda device, model, role: 2 if (model, role) == ("old", "candidate") else 9)
    results = compare(bench, "model.onnx", "old.onnx")
    assert [side.accuracy_checked for side in results.comparison if side.recommended] == [False, False]
    assert "The accuracy of old was not checked" in said(bench, results)


def test_a_rate_that_one_side_states_holds_the_others_to_its_budget(bench):
    with_times(bench, 16, 8, tables="[gate]\nmin_items_per_sec = 100")
    text = (bench.folder / "dgcloud.toml").read_text()
    (bench.folder / "dgcloud.toml").write_text(text.replace('name = "m0"', 'name = "m0"\nitems = 1'))
    assert shipped(compare(bench)) == [("p1", "m1")]


@pytest.mark.parametrize(
    ("times_ms", "jobs", "code"),
    [((10, 30), 1, 1), ((10, 11.5, 2), 1, 5), ((10, 11.5), 3, 1), ((10, 2), 1, 0)],
    ids=["far slower", "far behind another", "a little slower", "faster"],
)
def test_no_confirming_job_is_paid_for_a_side_that_has_plainly_lost(bench, times_ms, jobs, code):
    with_times(bench, *times_ms)
    text = (bench.folder / "dgcloud.toml").read_text()  # Else each would be held against its own file.
    (bench.folder / "dgcloud.toml").write_text(text.replace("model.onnx", "old.onnx", 1))
    results = compare(bench, gate=True)
    assert (len(bench.farm.jobs), api.exit_code(results)) == (jobs, code), results.gate.summary
    assert api.gate(api.load(project=bench.folder), project=bench.folder) == results.gate


def test_a_run_shows_each_budget_that_was_met_and_names_its_phones(bench):
    with_times(bench, 8, devices=2, tables="[gate]\nmax_median_ms = 10\nmax_size_mb = 1", noise=0)
    results = bench.submit(gate=True)
    uses = [check.budget for cell in results.gate.cells for check in cell.checks if check.budget]
    assert sorted(use.margin_percent for use in uses if use.key == "max_median_ms") == pytest.approx([-60, 20])
    assert [result.key.device for result in results.results] == ["p1", "p2"]
    for form in ("text", "markdown", "html"):
        report = said(bench, results, form)
        budgets = report.partition("Budgets met")[2].partition("Cells, worst first")[0].partition("FAIL")[0]
        assert "Phone 1 (p1)" in budgets and "20%" in budgets and "-60%" not in budgets
        assert "on Phone 2 (p2)" in report
    assert "budget met: max_median_ms = 10, with 20% to spare" in said(bench, results, "junit")
