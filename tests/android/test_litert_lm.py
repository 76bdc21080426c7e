"""LiteRT-LM's own Android library, through the real APK."""

import pytest

from dgcloud.schema.bundle import Bundle
from tests.support import needs
from tests.support.android import bench
from tests.support.language import litertlm_bundles as bundles

pytestmark = pytest.mark.android


def test_a_bundle_writes_numpys_text_and_neither_a_wrong_text_nor_the_cpu_passes_for_more(tmp_path):
    needs.modules("litert_lm", "litert_lm_builder", "ai_edge_litert")
    bundles.bundle(tmp_path / "for_npu.litertlm", backend="npu")
    entries = [
        *bundles.entries(tmp_path),
        bundles.entry("astray", "plain.litertlm"),
        bundles.entry("accelerated", "plain.litertlm") | {"scenarios": ["gpu_fp16", "npu"]},
        bundles.entry("for_npu", "for_npu.litertlm"),
    ]
    bundle = bench.plan(tmp_path, entries, timing=bench.BRIEF_TIMING | {"num_runs": 3, "paired_blocks": 2})
    (astray,) = [workload for workload in bundle.plan.workloads if workload.name == "astray"]
    for continuation in astray.generation.text.host_continuations:
        continuation.pieces[1:] = [" garbled"]
    executed = bench.execute(Bundle.save(bundle.folder, bundle.plan))

    bundles.assert_wrote_numpys_text(executed.records.cells.values())
    assert executed.measured("astray").accuracy.problem == "only 12 of 24 tokens continue a text as the host's do"
    on_gpu, on_npu = (executed.cell("accelerated", scenario) for scenario in ("gpu_fp16", "npu"))
    assert (on_gpu.status, on_npu.status, executed.cell("for_npu").status) == ("unsupported",) * 3
    assert on_npu.backend.observed == "cpu"
