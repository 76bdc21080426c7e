"""The further jobs that `detect_percent` pays for."""

import itertools

import pytest

from dgcloud.farms.port import Refused
from dgcloud.runs.gating import gate_run
from dgcloud.runs.run import Run
from dgcloud.schema.exit_codes import exit_code
from dgcloud.schema.policy import GatePolicy, GateSettings
from dgcloud.store.project import Project

PAIRED = 'baseline = "old.onnx"'
DETECT = "[gate]\ndetect_percent = 5\n"
UNDECIDED = [8.5, -1.5] * 6
"""Twelve jobs can neither blame this nor rule out 5%."""


class Killed(BaseException):
    """Nothing in the product catches it, as with SIGKILL."""


def script(bench, **percents_by_cell):
    """`p2_m1=[6, 0]` makes m1 6% slower in p2's first job, and no slower in any later one."""
    phone = bench.farm.phone

    def latency_ms(device, model, side):
        percents = percents_by_cell.get(f"{device}_{model}", [0])
        job = sum(call.device == device and int(model[1:]) in call.cases for call in phone.calls)
        return 5 * (1 + percents[min(job, len(percents)) - 1] / 100 * (side == "candidate"))

    phone.latency_ms = latency_ms


def further_jobs(bench):
    return [([device.id for device in job.devices], job.arguments["cases"]) for job in bench.farm.jobs.values()][1:]


def test_each_job_holds_only_the_cells_that_are_still_open(bench):
    bench.configure(models=3, model_keys=PAIRED, tables=DETECT)
    script(bench, p2_m0=[3.2, 0], p2_m2=[6])
    results = bench.submit(gate=True)
    assert further_jobs(bench) == [(["p2"], "0_2"), (["p2"], "2")]
    assert [cell.label for cell in results.gate.cells if cell.outcome != "pass"] == [results.results[-1].label]
    assert exit_code(results) == 1
    assert bench.resume() == results
    assert (
        gate_run(results, GatePolicy(suite=GateSettings(detect_percent=5)), Project.of(bench.store, None))
        == results.gate
    )


def test_a_model_with_a_finer_limit_gets_more_jobs(bench):
    bench.configure(models=2, devices=1, model_keys=PAIRED)
    config = bench.folder / "dgcloud.toml"
    config.write_text(config.read_text().replace('name = "m1"', 'name = "m1"\ngate = { detect_percent = 5 }'))
    script(bench, p1_m0=UNDECIDED, p1_m1=UNDECIDED)
    results = bench.submit(gate=True)
    usual, fine = (cell.change.jobs for cell in results.gate.cells)
    assert 3 <= usual < fine == 12
    assert [cases for _, cases in further_jobs(bench)] == ["0-1"] * (usual - 1) + ["1"] * (12 - usual)
    assert not any(cell.confirm for cell in results.gate.cells)


def test_a_cell_that_the_budget_leaves_open_is_inconclusive(bench):
    bench.configure(devices=1, model_keys=PAIRED, tables=f"{DETECT}[budget]\nmax_device_minutes = 10")
    script(bench, p1_m0=UNDECIDED)
    results = bench.submit(gate=True)
    assert (exit_code(results), len(bench.farm.jobs)) == (5, 5)
    assert results.gate.cells[0].change.high_percent < 10, "the limit alone would have passed it"
    assert any("budget.max_device_minutes" in warning for warning in results.warnings)
    assert (bench.resume(), len(bench.farm.jobs)) == (results, 5)


@pytest.mark.parametrize("fault", ["empty log", "failed case", "no blocks", "refused", "infrastructure"])
def test_jobs_that_bring_nothing_end_the_run(bench, fault):
    bench.configure(devices=1, model_keys=PAIRED)
    script(bench, p1_m0=[15])
    bench.submit(gate=True, detach=True)
    farm, start = bench.farm, bench.farm.start

    def start_badly(job, ticket):
        no_blocks = {"pairs": {"blocks": [], "baseline_sha256": "b" * 64, "baseline_size_bytes": 1}}
        changes = {"failed case": {"status": "failed", "error": "out of memory"}, "no blocks": no_blocks}
        farm.phone.cell_changes = {0: changes.get(fault, {})}
        farm.phone.empty_log = fault == "empty log"
        farm.start_errors = [Refused("Over quota.")] * (fault == "refused")
        farm.outcomes[len(farm.jobs) + 1, "p1"] = "infrastructure" if fault == "infrastructure" else "passed"
        return start(job, ticket)

    farm.start = start_badly
    results = bench.resume()
    expected_jobs = 1 + 2 * (3 if fault == "infrastructure" else 1)  # With two follow-ups each.
    assert (exit_code(results), len(farm.jobs)) == (5, expected_jobs)
    assert any("no further job" in warning for warning in results.warnings)
    assert (exit_code(bench.resume()), len(farm.jobs)) == (5, expected_jobs)


def test_a_cancelled_run_plans_no_further_round(bench):
    bench.configure(devices=1, model_keys=PAIRED, tables=DETECT)
    script(bench, p1_m0=UNDECIDED)
    collect = bench.farm.collect

    def cancel_after_the_third(job, ticket):
        executions = collect(job, ticket)
        if len(bench.farm.jobs) == 3:
            bench.cancel()
        return executions

    bench.farm.collect = cancel_after_the_third
    assert (exit_code(bench.submit(gate=True)), len(bench.farm.jobs)) == (5, 3)


@pytest.mark.parametrize("saves_per_process", [1, 2, 3])
def test_a_run_that_is_killed_at_every_step_pays_for_no_job_twice(bench, monkeypatch, saves_per_process):
    bench.configure(devices=1, model_keys=PAIRED, tables=DETECT)
    script(bench, p1_m0=[6, 25, 6])
    bench.farm.phases = ["ended"]
    bench.submit(gate=True, detach=True)
    save, saves = Run.save, itertools.count(1)

    def save_and_die(run):
        save(run)
        if next(saves) % saves_per_process == 0 and not run.journal.finished:
            raise Killed

    monkeypatch.setattr(Run, "save", save_and_die)
    for deaths in range(40):
        try:
            results = bench.resume()
        except Killed:
            continue
        assert deaths > 3
        break
    assert (exit_code(results), results.gate.cells[0].change.jobs) == (1, 4)
    assert len({job.token for job in bench.farm.jobs.values()}) == len(bench.farm.jobs) == 4


def test_init_shows_the_key_and_a_models_own_is_checked_with_the_suites_limit(cli, bench):
    bench.configure(model_keys="gate = { detect_percent = 8 }", tables="[gate]\nlimit_percent = 6")
    refused = cli("submit", "--gate")
    assert refused.returncode == 2
    assert "detect_percent (8) must not exceed limit_percent (6)" in " ".join(refused.stderr.split())
    assert cli("init", "--force").returncode == 0
    assert "\n# detect_percent = 5 " in (bench.folder / "dgcloud.toml").read_text()
