"""One plan, executed by the Java harness and by the host: both follow docs/measuring.md."""

import numpy as np
import pytest

from dgcloud.host.execution import execute
from dgcloud.logs.agreement import agreement_of
from dgcloud.schema.records import CellRecord
from tests.support.android import bench
from tests.support.android.contract_models import LARGE, UNEVEN, all_tables

pytestmark = pytest.mark.android


@pytest.fixture(scope="module")
def cells(tmp_path_factory):
    folder = tmp_path_factory.mktemp("contract")
    bundle = bench.plan(folder, all_tables(folder))
    on_host = [record for record in execute(bundle) if isinstance(record, CellRecord)]
    sides = {"android": bench.execute(bundle).records.cells.values(), "host": on_host}
    return {side: {cell.model: cell for cell in found} for side, found in sides.items()}


@pytest.fixture(params=["android", "host"])
def cell(request, cells):
    return cells[request.param]


WORDING = {"problem": True, "outputs": {"__all__": {"problem"}}}


def figures(cell):
    """All that depends on neither the clock, the process nor the wording."""
    accuracy, pairs = cell.accuracy, cell.pairs
    errors = [accuracy, *accuracy.outputs, *(pairs.output_difference if pairs else ())]
    return {
        "identity": cell.model_dump(
            include={"case", "scenario", "model_sha256", "model_size_bytes", "status", "backend"}
        ),
        "work": cell.work,
        "baseline outputs": pairs and pairs.baseline_outputs,
        "samples": (accuracy.samples, pairs and pairs.disputed_samples),
        "varies": (accuracy.varies, pairs and pairs.baseline_varies),
        "agreement": agreement_of([pairs]).model_dump(exclude=WORDING) if pairs else {},
        "loads": len(cell.load_ns),
        "outputs": [output.name for output in accuracy.outputs],
        "reference": (accuracy.reference, accuracy.enforced),
        "passed": [error.passed for error in errors],
        "undecided": [error.undecided for error in errors],
        "errors": dict(enumerate(figure for error in errors for figure in (error.max_abs_error, error.mse))),
        "metrics": accuracy.metrics,
        "operators": sorted((operator.op_type, operator.provider, operator.count) for operator in cell.profile),
        "pairs": pairs and (pairs.baseline_sha256, [block.order for block in pairs.blocks]),
    }


def close_to(figure):
    if isinstance(figure, dict):
        return {name: close_to(value) for name, value in figure.items()}
    return pytest.approx(figure, rel=1e-9, abs=1e-4) if isinstance(figure, float) else figure


def test_both_give_the_same_records(cells):
    assert cells["android"].keys() == cells["host"].keys()
    for model, on_host in cells["host"].items():
        android, host = figures(cells["android"][model]), figures(on_host)
        for key in ("errors", "metrics", "agreement"):
            host[key] = close_to(host[key])
        assert android == host, model


def test_nan_fails_even_with_nothing_to_compare(cell):
    for accuracy in (cell["nan"].accuracy, cell["nan-unchecked"].accuracy):
        assert (accuracy.passed, accuracy.max_abs_error) == (False, None)
        assert "NaN" in accuracy.problem


def test_errors_are_absolute_and_exact(cell):
    undershoot = cell["undershoot"].accuracy
    assert (undershoot.passed, undershoot.max_abs_error, undershoot.mse) == (False, 5, 12.5)
    assert (cell["huge"].accuracy.passed, cell["huge"].accuracy.max_abs_error) == (False, 1)
    assert cell["half"].accuracy.max_abs_error == 32
    assert (cell["infinite"].accuracy.passed, cell["infinite"].accuracy.max_abs_error) == (True, 0)


def test_state_is_carried_within_a_sequence_and_not_across(cell):
    assert (cell["sum"].accuracy.passed, cell["sum"].accuracy.max_abs_error) == (True, 0)


def test_a_quantised_models_own_noise_passes_and_a_fault_does_not(cell):
    rounded = cell["rounded"].accuracy
    assert (rounded.passed, rounded.undecided) == (True, None)
    assert rounded.max_abs_error > 0.2  # The most that the fixed tolerance allows any value.
    assert "RMS error" in cell["broken"].accuracy.problem


def test_outputs_near_zero_are_undecided(cell):
    assert (cell["faint"].accuracy.passed, cell["faint"].accuracy.undecided) == (True, "near_zero")


def test_top_k(cell):
    assert list(cell["top"].accuracy.metrics.values()) == [0.5, 0.5, 0.75, 0.75, 0.75]
    assert cell["top"].accuracy.passed
    assert "top_1" in cell["top-low"].accuracy.problem


def test_mel_cepstral_distortion_and_log_f0(cell):
    accuracy = cell["mel"].accuracy
    assert accuracy.metrics == pytest.approx({"max_mel_cep_distortion": 2, "max_log_f0_error": 0.02}, rel=1e-4)
    assert not accuracy.passed


def test_phone_error_rate_is_an_edit_distance_and_replaces_the_tolerance(cell):
    assert (cell["phones"].accuracy.metrics, cell["phones"].accuracy.passed) == ({"max_phone_error_rate": 25}, False)
    assert (cell["phones-near"].accuracy.max_abs_error, cell["phones-near"].accuracy.passed) == (2, True)


def test_max_secs_ends_a_hundred_million_runs(cell):
    endless = cell["endless"]
    assert 0 < endless.calls.count < 100_000_000
    # Only the last inference may end after the limit, so this holds however loaded the machine is.
    assert all(window.end_ms < 500 for window in endless.timeline[:-1])
    assert sum(window.count for window in endless.timeline) == endless.calls.count


def test_sampling_is_bounded_and_totals_are_not(cell):
    counted = cell["counted"]
    assert (counted.calls.count, counted.calls.stride, len(counted.calls.samples_ns)) == (1000, 16, 63)
    assert (counted.warmup_count, len(counted.load_ns)) == (7, 2)


def test_with_no_warm_up_the_first_inference_is_the_first_sample(cell):
    assert (cell["cold"].warmup_count, cell["cold"].first_ns) == (0, cell["cold"].calls.samples_ns[0])


def test_a_pause_counts_as_elapsed_time_and_is_in_no_sample(cell):
    assert cell["paused"].timeline[-1].end_ms >= 150
    assert cell["paused"].calls.min_ns < 50e6


def test_min_secs_outlasts_num_runs(cell):
    assert cell["lasting"].calls.count > 1


def test_pairs_have_two_slots_for_each_model_in_each_block_with_three_inferences_a_round(cell):
    pairs = cell["paired"].pairs
    assert len(pairs.blocks) == len(pairs.baseline_load_ns) == len(pairs.candidate_load_ns) == 8
    assert len(cell["heavy"].pairs.blocks) == 6  # It asks for 2.
    shapes = {np.shape([block.baseline_ns, block.candidate_ns]) for block in pairs.blocks}
    assert shapes <= {(2, 2, 3 * rounds) for rounds in range(1, 26)}
    assert shapes != {(2, 2, 3)}, "So fast a model has time for a second round."
    assert pairs.output_difference[0].max_abs_error > 0.01


def test_pairs_tell_the_heavier_model_from_the_lighter(cell):
    pairs = cell["heavy"].pairs
    fastest_ns = min(np.min(block.baseline_ns) for block in pairs.blocks)
    assert all(np.min(block.candidate_ns) > fastest_ns for block in pairs.blocks)
    assert pairs.candidate_memory.peak_bytes > pairs.baseline_memory.peak_bytes + 20e6


def test_outputs_are_compared_with_the_baselines_over_every_sample(cell):
    clipped = agreement_of([cell["clipped"].pairs])
    assert (clipped.samples, clipped.max_abs_error, clipped.problem) == (3, 4, None)
    assert clipped.snr_db == pytest.approx(10 * np.log10(60 / 30))
    assert clipped.cosine == pytest.approx(30 / np.sqrt(60 * 30))
    assert clipped.top1 == pytest.approx(2 / 3)
    assert agreement_of([cell["smallest"].pairs]).top1 == pytest.approx(1 / 3)


def test_the_baseline_is_scored_on_the_candidates_labels(cell):
    assert (cell["labelled"].pairs.baseline_top1, cell["labelled"].accuracy.metrics["top_1"]) == (2 / 3, 1 / 3)
    assert (cell["labelled"].accuracy.samples, cell["labelled"].pairs.disputed_samples) == (3, 1)
    assert (cell["clipped"].pairs.baseline_top1, cell["clipped"].pairs.disputed_samples) == (None, None)
    assert cell["clipped"].accuracy.samples is None


def test_the_chosen_output_is_scored_even_if_it_is_one_score(cell):
    for name in ("sigmoid", "logit", "threshold", "second"):
        assert (cell[name].accuracy.metrics["top_1"], cell[name].accuracy.metrics["top_2"]) == (0.75, 1), name
    for name in ("sigmoid", "second"):
        assert (cell[name].pairs.baseline_top1, cell[name].pairs.disputed_samples) == (0.75, 0), name
    assert not cell["percent"].accuracy.passed and "`threshold`" in cell["percent"].accuracy.problem


def test_outputs_are_matched_by_name_and_the_rest_in_order(cell):
    def errors(model):
        return [(each.name, each.passed, each.max_abs_error) for each in cell[model].pairs.output_difference]

    assert errors("lost") == [("a", False, None), ("b", True, 0)]
    assert errors("renamed") == [("a", True, 0), ("b", True, 0)]
    assert list(cell["lost"].pairs.baseline_outputs) == ["a", "b"]


@pytest.mark.parametrize(
    ("model", "before", "after"),
    [("overflows", None, "some"), ("mended", "some", None), ("all-infinite", None, "all"), ("all-mended", "all", None)],
)
def test_only_the_candidates_own_infinity_spoils_the_comparison(cell, model, before, after):
    pairs = cell[model].pairs
    assert (pairs.baseline_outputs["y"].infinite, cell[model].work.outputs["y"].infinite) == (before, after)
    assert pairs.output_difference[0].passed == (after is None)


def test_the_baselines_infinities_are_left_out_of_the_sums(cell):
    sums = cell["mended"].pairs.output_difference[0].sums
    assert (sums.baseline_squares, sums.error_squares, sums.centred_products) == (7, 0, 2)
    assert cell["all-mended"].pairs.output_difference[0].sums is None


def centred_sums(cell):
    sums = cell.pairs.output_difference[0].sums
    return [sums.centred_baseline_squares, sums.centred_candidate_squares, sums.centred_products]


def test_scores_among_boxes_are_compared_apart(cell):
    outputs = agreement_of([cell["floored"].pairs]).outputs
    assert outputs["y"].snr_db > 50
    assert outputs["y (scores)"].snr_db == pytest.approx(10 * np.log10(1.3125 / 0.3125))
    assert list(agreement_of([cell["clipped"].pairs]).outputs) == ["y"]


def test_centred_sums_cover_the_values_that_every_step_has(cell):
    squares = 3 * np.var([sample[:, :3] - 1e9 for sample in UNEVEN], axis=0).sum()
    assert centred_sums(cell["uneven"]) == pytest.approx([squares, 4 * squares, -2 * squares], rel=1e-5)
    assert centred_sums(cell["paired"]) == [None] * 3


def test_centred_sums_of_a_large_output_sample_every_channel(cell):
    squares = 2 * np.var(LARGE, axis=0).sum()
    assert centred_sums(cell["large"])[0] == pytest.approx(squares / 3, rel=0.03)


def test_state_is_carried_while_timing_and_starts_afresh_with_each_sequence(cell):
    doubling = cell["doubling"]
    assert (doubling.work.timed_steps, doubling.work.timed_as) == (15, "carried")
    rows = [[ns for slot in block.candidate_ns for ns in slot] for block in doubling.pairs.blocks]
    fastest_ns = np.min(rows, axis=0)
    assert (len(fastest_ns), np.argmax(fastest_ns)) == (16, 12)
    assert 8e6 < doubling.pairs.candidate_memory.peak_bytes < 200e6


def test_each_block_has_both_sides_first_inference(cell):
    firsts = [block.metrics["first_ms"] for block in cell["heavy"].pairs.blocks]
    assert {np.shape([first.baseline, first.candidate]) for first in firsts} == {(2, 1, 1)}
    assert 0 < np.min([first.baseline for first in firsts]) < np.min([first.candidate for first in firsts])


def test_a_second_input_shows_that_zero_weights_give_one_answer(cell):
    assert (cell["zeros"].accuracy.varies, cell["zeros"].pairs.baseline_varies) == (False, True)
    assert cell["paired"].accuracy.varies


def test_the_work_is_recorded(cell):
    work = cell["smallest"].work
    assert (str(work.inputs["x"]), str(work.outputs["y"])) == ("float32 [1, 4]", "int64 [1, 1]")
    assert (work.settings["backend"], work.settings["num_threads"]) == ("cpu", 1)
