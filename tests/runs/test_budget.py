"""What confirming jobs may cost, and a budget that is raised after it has held jobs back."""

import pytest

from dgcloud.errors import UsageError
from dgcloud.runs.pruning import prune
from dgcloud.runs.submit import Submission, dry_run, submit
from dgcloud.schema.exit_codes import exit_code
from dgcloud.suite.request import SuiteRequest
from tests.runs.test_forewarning import PAIRED, said_before_paying
from tests.runs.test_money import slower_on


def allow(bench, minutes):
    bench.configure(models=2, model_keys=PAIRED, tables=f"[budget]\nmax_device_minutes = {minutes}")


def gated_dry_run(bench):
    return dry_run(Submission(SuiteRequest(cwd=bench.folder), ["set"], gate=True), bench.services)


def model_copies(bench):
    return [path for path in bench.store.runs_folder.glob("*/plans/*/*/*") if path.is_file()]


def prune_all(bench, dry_run=False):
    return prune(bench.store, older_than_days=0, keep=0, now_secs=4e9, dry_run=dry_run)


@pytest.fixture
def held_back(bench):
    allow(bench, 6)
    bench.farm.phone.latency_ms = slower_on("p2", 15)
    results = bench.submit(gate=True)
    assert exit_code(results) == 5
    return results


def test_a_gated_dry_run_states_enough_to_confirm_every_cell(bench):
    bench.configure(models=2, model_keys=PAIRED)
    assert bench.dry_run().confirmation is None
    plan = gated_dry_run(bench)
    minutes = plan.cost.device_minutes + plan.confirmation.device_minutes * 2 // 11  # A regression takes two jobs.
    bench.farm.phone.latency_ms = lambda device, model, side: 6 if side == "candidate" else 5
    for budget, code in ((minutes, 1), (minutes - 1, 5)):
        allow(bench, budget)
        assert bool(said_before_paying(bench, "confirm")) == (code == 5)
        assert exit_code(bench.resume()) == code


def test_a_pair_may_add_eleven_jobs_and_history_two(bench):
    bench.configure()
    two_jobs = gated_dry_run(bench).confirmation.device_minutes
    bench.configure(model_keys=PAIRED)
    assert gated_dry_run(bench).confirmation.device_minutes == two_jobs / 2 * 11


def test_the_dry_run_prints_it(bench, cli):
    bench.configure(model_keys=PAIRED)
    assert (
        "Confirming jobs could add up to 44 paid device minutes"
        in cli("submit", "-d", "set", "--gate", "--dry-run").stdout
    )


def test_resume_confirms_under_a_raised_budget_without_repeating_the_first_job(bench, held_back):
    assert f"dgcloud resume {held_back.run_id}" in held_back.warnings[0]
    assert bench.resume() == held_back
    allow(bench, 6.5)
    [warning] = bench.resume().warnings
    assert "max_device_minutes = 6.5" in warning
    assert model_copies(bench)

    allow(bench, 100)
    results = bench.resume()
    assert (exit_code(results), results.warnings, model_copies(bench)) == (1, [], [])
    assert [(call.device, call.cases) for call in bench.farm.phone.calls[2:]] == [("p2", [1])] * 2
    assert [job.may_exist for job in bench.farm.jobs.values()] == [False, True, True]
    allow(bench, 200)
    assert (bench.resume(), len(bench.farm.jobs)) == (results, 3)


def test_resume_starts_a_follow_up_that_the_budget_held_back(bench):
    bench.configure(tables="[budget]\nmax_device_minutes = 4")
    bench.farm.outcomes = {(1, "p2"): "infrastructure"}
    assert not bench.submit().complete
    bench.configure()
    assert (exit_code(bench.resume()), bench.farm.phone.executions) == (0, 2)


@pytest.mark.parametrize("text", [None, "[budget", "[budget]\nmax_device_minutes = 2"])
def test_a_lost_or_damaged_configuration_or_a_lower_budget_changes_nothing(bench, held_back, text):
    config = bench.folder / "dgcloud.toml"
    config.write_text(text) if text else config.unlink()
    assert (bench.resume(), len(bench.farm.jobs)) == (held_back, 1)


def test_only_the_runs_own_configuration_can_raise_its_budget(bench):
    allow(bench, 6)
    own = (bench.folder / "dgcloud.toml").rename(bench.folder / "nightly.toml")
    allow(bench, 100)
    bench.farm.phone.latency_ms = slower_on("p2", 15)
    submit(Submission(SuiteRequest(cwd=bench.folder, config=own), ["set"], gate=True), bench.services)
    assert exit_code(bench.resume()) == 5
    own.write_text(own.read_text().replace("minutes = 6", "minutes = 60"))
    assert exit_code(bench.resume()) == 1


def test_prune_frees_the_models_of_a_run_that_waited_for_a_budget(bench, held_back):
    prune_all(bench)
    allow(bench, 100)
    assert (model_copies(bench), bench.resume(), len(bench.farm.jobs)) == ([], held_back, 1)


def test_prune_frees_the_models_of_a_cancelled_run_but_not_of_a_live_one(bench):
    folder = bench.store.folder(bench.submit(detach=True).run_id)
    assert not prune_all(bench).freed_bytes
    (folder / "cancelled").touch()
    size_bytes = sum(path.stat().st_size for path in model_copies(bench))
    assert prune_all(bench, dry_run=True).freed_bytes == size_bytes > 0
    assert (prune_all(bench).freed_bytes, model_copies(bench)) == (size_bytes, [])


def test_a_job_has_one_allowance_for_cooling_inside_its_estimate_and_its_time_out(bench):
    jobs = []
    for wait_secs in (0, 90):
        timing = f"[timing]\nmin_secs = 10\ncool_down_max_secs = {wait_secs}\ncharge_max_secs = {wait_secs}"
        bench.configure(models=4, tables=timing)
        jobs += bench.dry_run().jobs
    without, usual = jobs
    assert (usual.estimate_secs - without.estimate_secs, usual.timeout_secs - without.timeout_secs) == (90, 90)


def test_a_long_allowance_for_cooling_leaves_less_of_the_farm_s_limit_to_the_cases(bench):
    bench.configure(models=10, tables="[timing]\nmin_secs = 140\ncool_down_max_secs = 1800")
    assert all(job.estimate_secs < job.timeout_secs for job in bench.dry_run().jobs)

    bench.configure(tables="[timing]\ncool_down_max_secs = 2700")
    with pytest.raises(UsageError, match="45 minutes of waiting"):
        bench.dry_run()
