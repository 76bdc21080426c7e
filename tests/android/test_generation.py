"""Decoders of each layout, through the real APK."""

import pytest

from dgcloud.schema.bundle import Bundle
from tests import generation_cases as cases
from tests import needs
from tests.android import bench

pytestmark = pytest.mark.android

TIMING = bench.BRIEF_TIMING | {"num_runs": 3, "paired_blocks": 2}


def assert_all_generated(executed, but=()):
    for cell in executed.records.cells.values():
        if cell.model not in but:
            cases.assert_generated(cell, executed.bundle.plan.workload(executed.bundle.plan.cases[cell.case]))
            assert (cell.accuracy.reference, cell.accuracy.metrics) == ("host", {"top1_agreement": 1})


def test_onnx_decoders_choose_numpys_tokens_and_a_phone_that_does_not_is_wrong(tmp_path):
    entries = [*cases.onnx_entries(tmp_path), cases.entry("astray", "optimum.onnx")]
    entries[0]["profile"] = True
    bundle = bench.plan(tmp_path, entries, timing=TIMING)
    astray = bundle.plan.workloads[-1].generation
    astray.host_choices = [[step, 198, 199] for step in range(cases.NEW_TOKENS)]
    executed = bench.execute(Bundle.save(bundle.folder, bundle.plan))

    assert_all_generated(executed, but=["astray"])
    paired = executed.cell("growing")
    cases.assert_fed_the_baselines_tokens(paired.pairs)
    assert "CumSum" in {operator.op_type for operator in paired.profile}
    assert "are among the host's 3 likeliest" in executed.measured("astray").accuracy.problem


@pytest.mark.parametrize("runtime", ["litert", "tflite"])
def test_prefill_and_decode_signatures_choose_numpys_tokens(tmp_path, runtime):
    needs.modules("ai_edge_litert")
    entries = [entry | {"runtime": runtime} for entry in cases.litert_entries(tmp_path)]
    assert_all_generated(bench.execute(bench.plan(tmp_path, entries, timing=TIMING)))
