import pytest

from dgcloud.gate import wording
from dgcloud.gate.verdict import judge
from dgcloud.schema.contrast import Agreement, BaselineMatch
from dgcloud.schema.policy import GatePolicy, GateSettings
from dgcloud.schema.records import Accuracy, Backend, Memory, OutputError
from dgcloud.schema.results import Amounts, Latency, Problem
from dgcloud.schema.work import Work
from tests.support import models
from tests.support.gate.runs import MB, cell, check, jobs, nights, pairs, run, unmeasured, verdict_of
from tests.support.suite.samples import QUICK

GPU = Backend(requested="gpu", observed="gpu", delegated_nodes=120, total_nodes=120)
BUDGETS = {"max_median_ms": 20, "max_p90_ms": 24, "max_load_ms": 100, "max_memory_mb": 50, "max_size_mb": 3}


@pytest.mark.parametrize(("key", "figure"), BUDGETS.items())
def test_a_budget_blocks_just_past_its_figure(key, figure):
    measured = cell(20, load_ms=100, peak_mb=50, model_size_bytes=3 * MB)
    # With no history, only a budget for latency can stand in for it.
    alone = "pass" if key in ("max_median_ms", "max_p90_ms") else "inconclusive"
    assert verdict_of(measured, **{key: figure}).outcome == alone
    assert verdict_of(measured, stored=nights(), **{key: figure}).outcome == "pass"
    over = verdict_of(measured, **{key: figure * 0.99})
    assert over.outcome == "regression"
    assert "net / cpu on shiba:34" in over.summary
    assert f"over {key}" in over.summary


def test_the_budget_for_loading_holds_the_first_load():
    measured = cell(20, load_ms=37, load_samples_ms=[80, 37, 37])
    assert "first load of 80" in verdict_of(measured, stored=nights(), max_load_ms=50).summary


def test_throughput_is_the_rate_that_was_achieved():
    measured = cell(latency_ms=Latency(median=20, mean=30), work=Work(settings={"run_delay": 0.02}))
    measured.add_rates(Amounts(items=2))
    assert measured.metrics["items_per_sec"] == pytest.approx(40)


@pytest.mark.parametrize("key", BUDGETS)
def test_a_budget_whose_figure_is_not_stated_is_incomplete(key):
    verdict = verdict_of(cell(latency_ms=Latency(mean=1, min=1)), **{key: 1000})
    assert verdict.outcome == "incomplete"
    assert key in verdict.summary


@pytest.mark.parametrize("median_ms", [0, -1, float("nan"), float("inf")])
def test_an_impossible_latency_never_passes(median_ms):
    assert verdict_of(cell(median_ms), max_median_ms=5).outcome == "incomplete"
    assert verdict_of(cell(median_ms), stored=nights()).outcome == "incomplete"


def test_nothing_to_compare_with_is_inconclusive_unless_budgets_are_met():
    bare, budgeted = verdict_of(cell()), verdict_of(cell(), max_median_ms=25)
    assert (bare.outcome, budgeted.outcome) == ("inconclusive", "pass")
    assert "It needs 5 more runs" in bare.summary
    assert "Only budgets were checked" in budgeted.notes[0]


def test_a_models_own_settings_apply_to_it_alone():
    policy = GatePolicy(suite=GateSettings(max_median_ms=25), models={"strict": GateSettings(max_median_ms=10)})
    verdict = judge(run(cell(), cell(model="strict")), policy)
    assert [judged.outcome for judged in verdict.cells] == ["pass", "regression"]


@pytest.mark.parametrize(
    ("peaks_mb", "outcome"),
    [((100, 130), "regression"), ((100, 109), "pass"), ((1, 4), "pass"), ((0, 40), "regression"), ((90, 40), "pass")],
)
def test_memory_growth_must_clear_both_the_share_and_the_noise_floor(peaks_mb, outcome):
    assert verdict_of(cell(pairs=jobs(0, peaks_mb=peaks_mb))).outcome == outcome
    assert verdict_of(cell(peak_mb=peaks_mb[1]), stored=nights(peak_mb=peaks_mb[0])).outcome == outcome


def test_memory_growth_says_which_cell_and_by_how_much():
    summary = verdict_of(cell(pairs=jobs(0, peaks_mb=(100, 130)))).summary
    assert "net / cpu on shiba:34: Peak memory is 130 MB (+30.0%) against 100 MB" in summary


def test_memory_that_always_varies_is_not_growth():
    stored = [run(cell(peak_mb=peak_mb), night=night) for night, peak_mb in enumerate((40, 52, 44, 58, 47, 38))]
    assert verdict_of(cell(peak_mb=57), stored=stored).outcome == "pass"


@pytest.mark.parametrize(
    ("before", "after", "allowed", "outcome"),
    [
        (MB, 1.09 * MB, None, "pass"),
        (MB, 1.11 * MB, None, "regression"),
        (1000, 9000, None, "pass"),
        (1000, 9000, 50, "regression"),
        (MB, 2 * MB, 150, "pass"),
    ],
)
def test_a_file_may_grow_by_a_tenth_and_a_tiny_one_by_more(before, after, allowed, outcome):
    grown = cell(pairs=jobs(0, baseline_size_bytes=before), model_size_bytes=round(after))
    assert verdict_of(grown, max_size_growth_percent=allowed).outcome == outcome
    in_history = cell(model_size_bytes=round(after), conditions={"model_sha256": "d" * 64})
    earlier = nights(model_size_bytes=before)
    assert verdict_of(in_history, stored=earlier, max_size_growth_percent=allowed).outcome == outcome


def test_a_nan_output_blocks_a_faster_model():
    verdict = verdict_of(cell(pairs=jobs(-50), accuracy=Accuracy(passed=False, problem="logits[1] is NaN")))
    assert verdict.outcome == "regression"
    assert "net / cpu on shiba:34: Outputs are wrong: logits[1] is NaN." in verdict.summary


WAITS = "No confirming job is run until the cell's other checks pass"


def test_no_confirming_job_is_asked_for_a_cell_that_has_already_failed():
    verdict = verdict_of(cell(pairs=jobs(15), accuracy=Accuracy(passed=False)))
    assert not verdict.cells[0].confirm
    assert any(note.startswith(WAITS) for note in verdict.notes)


@pytest.mark.parametrize(("slower_percent", "confirms"), [(15, True), (-15, False)])
def test_on_this_computer_a_failed_cells_slow_down_is_confirmed_for_free(slower_percent, confirms):
    failed = cell(pairs=jobs(slower_percent), accuracy=Accuracy(passed=False), conditions={"farm": "host"})
    assert verdict_of(failed).cells[0].confirm == confirms


@pytest.mark.parametrize(("slower_percent", "accurate"), [(15, True), (0, False)])
def test_only_a_cell_that_goes_without_its_confirming_jobs_is_said_to(slower_percent, accurate):
    verdict = verdict_of(cell(pairs=jobs(slower_percent), accuracy=Accuracy(passed=accurate)))
    assert not any(note.startswith(WAITS) for note in verdict.notes)


@pytest.mark.parametrize(
    ("outputs", "allowed", "outcome"),
    [
        ([OutputError(name="y", passed=True, max_abs_error=5)], 0.1, "regression"),
        ([OutputError(name="y", passed=True, max_abs_error=0)], 0, "pass"),
        ([OutputError(name="y", passed=False, problem="another shape")], 9, "regression"),
        ([], 9, "incomplete"),
    ],
)
def test_outputs_are_held_to_the_baselines_where_a_limit_is_set(outputs, allowed, outcome):
    verdict = verdict_of(cell(pairs=[pairs(output_difference=outputs)]), max_output_difference=allowed)
    assert verdict.outcome == check(verdict, "output_difference").outcome == outcome


def test_a_divergence_is_not_said_to_be_over_the_samples():
    """It is taken over the passage, which has many more tokens."""
    diverged = cell(pairs=[pairs()], agreement=Agreement(samples=8, snr_db=15, max_abs_error=5, kl_divergence=0.19))
    message = check(verdict_of(diverged, max_kl_divergence=0.05), "kl_divergence").message
    assert message == "The outputs' KL divergence against the baseline's is 0.190, over max_kl_divergence = 0.05."
    assert wording.agreement(diverged.agreement) == (
        "Outputs against the baseline's, over 8 samples: SNR 15.0 dB, largest error 5. The KL divergence is 0.1900."
    )


@pytest.mark.parametrize(
    "backend",
    [Backend(requested="gpu", observed="cpu"), GPU.model_copy(update={"delegated_nodes": 0})],
    ids=["observed", "no nodes"],
)
def test_a_fall_back_to_the_cpu_blocks(backend):
    verdict = verdict_of(cell(pairs=jobs(0), backend=backend))
    assert verdict.outcome == "regression"
    assert "net / cpu on shiba:34: Asked for gpu, it fell back to cpu" in verdict.summary


def test_a_back_end_that_the_baseline_had_is_missed():
    on_cpu = Backend(observed="cpu")
    for verdict in (
        verdict_of(cell(pairs=[pairs(baseline_backend=GPU)], backend=on_cpu)),
        verdict_of(cell(backend=on_cpu), stored=nights(backend=GPU)),
    ):
        assert verdict.outcome == "regression"
        assert "gpu back end is lost" in verdict.summary


def test_a_change_that_leaves_its_back_end_unverified_is_held():
    unverified = Backend(requested="gpu")
    verdict = verdict_of(cell(pairs=[pairs(baseline_backend=GPU)], backend=unverified))
    assert verdict.outcome == "inconclusive"
    assert "no evidence that it still runs on gpu" in verdict.summary
    assert verdict_of(cell(pairs=[pairs(baseline_backend=unverified)], backend=unverified)).outcome == "pass"


def test_an_unsupported_cell_is_incomplete_unless_allowed():
    results = run(cell(pairs=jobs(0)), unmeasured("unsupported", "it fell back to the CPU", scenario="gpu"))
    assert verdict_of(results).outcome == "incomplete"
    assert "net / gpu on shiba:34: It is unsupported: it fell back to the CPU." in verdict_of(results).summary
    assert verdict_of(results, allow_unsupported=True).outcome == "pass"


@pytest.mark.parametrize(("baseline_ran_on", "outcome"), [("gpu", "regression"), ("cpu", "pass")])
def test_a_fall_back_is_a_loss_only_where_the_baseline_did_not_fall_back_too(baseline_ran_on, outcome):
    fallen = unmeasured(
        "unsupported",
        scenario="gpu",
        backend=Backend(requested="gpu", observed="cpu"),
        pairs=[pairs(baseline_backend=Backend(requested="gpu", observed=baseline_ran_on))],
    )
    assert verdict_of(run(cell(pairs=jobs(0)), fallen), allow_unsupported=True).outcome == outcome


def test_allowing_unsupported_cells_does_not_excuse_one_that_used_to_run():
    results = run(unmeasured("unsupported", "it fell back to the CPU"))
    verdict = verdict_of(results, stored=nights(backend=GPU), allow_unsupported=True)
    assert verdict.outcome == "regression"
    assert "back end is lost" in verdict.summary


@pytest.mark.parametrize(
    "results",
    [
        run(),
        run(unmeasured("unsupported")),
        run(cell(pairs=jobs(0)), unmeasured("failed", model="other"), complete=True),
        run(cell(pairs=jobs(0)), unmeasured("missing", device="tokay:35"), complete=True),
        run(cell(pairs=jobs(0)), complete=False),
        run(cell(latency_ms=None, model_size_bytes=1)),
    ],
    ids=["empty", "only unsupported", "failed", "missing", "not complete", "no latency"],
)
def test_missing_evidence_never_passes(results):
    assert verdict_of(results, allow_unsupported=True).outcome == "incomplete"


def test_an_incomplete_run_gives_its_cause():
    crash = Problem(kind="native_crash", message="SIGSEGV in libonnxruntime.so", device="shiba:34")
    assert "on shiba:34: SIGSEGV" in verdict_of(run(cell(pairs=jobs(0)), complete=False, problems=[crash])).summary


def test_the_worst_outcome_wins():
    cells = [cell(model="a", pairs=jobs(0)), cell(model="b", pairs=jobs(15)), unmeasured("missing", model="c")]
    assert verdict_of(run(*cells)).outcome == "incomplete"
    verdict = verdict_of(run(*cells, cell(model="d", pairs=jobs(15, 15, 15))))
    assert verdict.outcome == "regression"
    assert verdict.summary.startswith("1 of 4 cells failed. d / cpu")


def test_a_peak_that_was_reset_is_not_held_against_one_that_was_not():
    verdict = verdict_of(cell(memory=Memory(peak_bytes=200 * MB, peak_reset=True)), stored=nights(peak_mb=0))
    assert verdict.outcome == "pass"
    assert "Peak memory was measured in another way" in verdict.notes[0]


def test_times_that_do_not_cover_the_work_never_pass():
    assert verdict_of(cell(flags=["unfinished"], pairs=[pairs()])).outcome == "inconclusive"


def test_a_budget_is_advised_only_where_it_would_decide():
    assert "max_median_ms" in verdict_of(cell()).summary
    changed = cell(conditions={"model_sha256": "d" * 64})
    for budget in ({}, {"max_median_ms": 25}):
        verdict = verdict_of(changed, stored=nights()[:2], **budget)
        assert verdict.outcome == "inconclusive" and "max_median_ms" not in verdict.summary


def test_against_is_not_advised_to_a_run_that_had_it():
    assert "--against" in verdict_of(cell()).summary
    assert "--against" not in verdict_of(cell(baseline=BaselineMatch(revision="main", state="new"))).summary


@pytest.mark.parametrize(("config", "exit_code"), [("other.toml", 0), ("dgcloud.toml", 5)])
def test_a_model_takes_the_place_only_of_one_from_its_own_configuration(cli, project, config, exit_code):
    for seed, name in enumerate(("dgcloud.toml", config)):
        models.onnx_model(project / f"m{seed}.onnx", seed=seed)
        (project / name).write_text(f"[[models]]\nfile = 'm{seed}.onnx'\ngate.max_median_ms = 1e6{QUICK}")
        done = cli("submit", "--gate", "--config", name)
    assert (done.returncode, "m0" in done.stdout) == (exit_code, bool(exit_code))


def test_a_finding_without_a_remedy_ends_with_its_message():
    assert verdict_of(cell(status="failed", error="SIGSEGV")).summary.endswith("It failed: SIGSEGV.")
