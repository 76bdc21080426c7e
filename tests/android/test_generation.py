"""Decoders of each layout, through the real APK."""

import numpy as np
import pytest

from dgcloud.gate.early_end import plan_early_end
from dgcloud.schema.bundle import Bundle
from dgcloud.schema.policy import GateSettings
from tests.support import needs
from tests.support.android import bench, large
from tests.support.language import decoders, quality_cases
from tests.support.language import generation_cases as cases

pytestmark = pytest.mark.android

TIMING = bench.BRIEF_TIMING | {"num_runs": 3, "paired_blocks": 2}


def demand_second_generations(plan):
    """Spoils the last of the host's choices, so that each check rewinds the cache and generates again."""
    for workload in plan.workloads:
        workload.generation.host_choices[-1][0] += 1


def assert_all_generated(executed, but=()):
    for cell in executed.records.cells.values():
        if cell.model not in but:
            cases.assert_generated(cell, executed.bundle.plan.workload(executed.bundle.plan.cases[cell.case]))
            assert cell.accuracy.reference == "host"
            assert cell.accuracy.metrics == {"top1_agreement": (cases.NEW_TOKENS - 1) / cases.NEW_TOKENS}


def test_onnx_decoders_choose_numpys_tokens_and_a_phone_that_does_not_is_wrong(tmp_path):
    entries = [*cases.onnx_entries(tmp_path), cases.entry("astray", "optimum.onnx")]
    entries[0]["profile"] = True
    bundle = bench.plan(tmp_path, entries, timing=TIMING)
    demand_second_generations(bundle.plan)
    astray = bundle.plan.workloads[-1].generation
    astray.host_choices = [[step, 198, 199] for step in range(cases.NEW_TOKENS)]
    executed = bench.execute(Bundle.save(bundle.folder, bundle.plan))

    assert_all_generated(executed, but=["astray"])
    paired = executed.cell("growing")
    cases.assert_fed_the_baselines_tokens(paired.pairs)
    assert "CumSum" in {operator.op_type for operator in paired.profile}
    assert "are among the host's 3 likeliest" in executed.measured("astray").accuracy.problem


def test_the_largest_logit_is_chosen_in_each_type_and_only_halves_are_timed_in_a_new_way(tmp_path):
    logits = -1 - np.random.default_rng(0).random((4, 10_000))
    logits[0, 9001] = -0.5  # All are negative, and each row's choice leads to the next row.
    logits[1, [4098, 7000]] = 3
    logits[1, 5] = -4
    logits[2, [3, 4]] = -0.0, 0.0
    logits[3, :] = -np.inf
    logits[3, 4096] = -60_000
    generate = {"prompt": [0], "new_tokens": 4}
    types = ("float16", "float32", "float64")
    tables = [large.wide_decoder(tmp_path, dtype, logits) | {"generate": generate} for dtype in types]
    cells = bench.execute(bench.plan(tmp_path, tables)).records.cells.values()
    assert [cell.generation.token_ids for cell in cells] == [[9001, 4098, 3, 4096]] * 3
    assert [(cell.harness_version, bool(cell.timing_method)) for cell in cells] == [(1, True), (1, False), (1, False)]


def test_perplexity_and_divergence_are_numpys_whether_or_not_both_sides_fit_in_memory(tmp_path):
    entries = [*quality_cases.entries(tmp_path), *quality_cases.extreme_entries(tmp_path)]
    bundle = bench.plan(tmp_path, entries, timing=quality_cases.TIMING | {"max_secs": 1e-6})
    together, *apart = (case.pairing.sparing for case in bundle.plan.cases[:4])
    together.load_ratio = 1e9
    for sparing in apart:
        sparing.min_ram_bytes = 1 << 50
    bundle.plan.cases[4].pairing.sparing.load_ratio = 0
    cells = list(bench.execute(Bundle.save(bundle.folder, bundle.plan)).records.cells.values())
    assert {(len(cell.pairs.blocks), len(cell.pairs.blocks[-1].baseline_passes)) for cell in cells} == {(6, 2)}
    kept, alone, *_, doubted, _ = (len(cell.pairs.baseline_load_ns) for cell in cells)
    assert (kept, doubted) == (3, 6) and alone > 6
    quality_cases.assert_scored_as_numpy_does(cells[:3])
    quality_cases.assert_extremes_stay_finite(cells[3:])


def test_a_decoders_blocks_end_just_where_the_hosts_would(tmp_path):
    decoders.optimum_decoder(tmp_path / "old.onnx", layers=1)
    decoders.optimum_decoder(tmp_path / "same.onnx", layers=1, seed=1)
    decoders.optimum_decoder(tmp_path / "deep.onnx", layers=1, deep_layers=400, deep_from=len(decoders.PROMPT) + 14)
    entries = [cases.entry(name, f"{name}.onnx") | {"baseline": "old.onnx"} for name in ("same", "deep")]
    bundle = bench.plan(tmp_path, entries)
    # Over what the mean for a token grows by, and under what the deepest tokens' does.
    early_end = plan_early_end(GateSettings(tolerance_percent=1500, limit_percent=1e9, history_limit_percent=1e9))
    for case in bundle.plan.cases:
        case.pairing.early_end = early_end
    executed = bench.execute(Bundle.save(bundle.folder, bundle.plan))

    same, deep = (executed.cell(name).pairs.blocks for name in ("same", "deep"))
    assert len(same) == 6
    assert len(deep) == bench.blocks_needed(deep, early_end)


@pytest.mark.parametrize("runtime", ["litert", "tflite"])
def test_prefill_and_decode_signatures_choose_numpys_tokens(tmp_path, runtime):
    needs.modules("ai_edge_litert")
    entries = [entry | {"runtime": runtime} for entry in cases.litert_entries(tmp_path)]
    bundle = bench.plan(tmp_path, entries, timing=TIMING)
    demand_second_generations(bundle.plan)
    assert_all_generated(bench.execute(Bundle.save(bundle.folder, bundle.plan)))
