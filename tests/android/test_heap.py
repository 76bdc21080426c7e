"""On ART, where direct buffers count towards the Java heap: one copy of any of these workloads would not fit there."""

import pytest

from tests.support import needs
from tests.support.android import bench, checks, large
from tests.support.phone.art.phone import ArtPhone

pytestmark = pytest.mark.android

HEAP_MB = 32
SIZE_BYTES = 36 << 20
TIMING = bench.BRIEF_TIMING | {"num_runs": 1, "warmup_runs": 0}


def execute(folder, tables, heap_mb=HEAP_MB):
    checks.needs_art()
    return bench.execute(large.with_one_block(bench.plan(folder, tables, timing=TIMING)), ArtPhone(heap_mb=heap_mb))


@pytest.fixture(scope="module")
def executed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("heap")
    tables = [
        large.large_output(folder, "output", SIZE_BYTES) | {"reference": "host"},
        large.large_state(folder, "state", SIZE_BYTES),
        large.long_sequence(folder, "photos", steps=64),
        large.long_sequence(folder, "thumbnails", steps=200, side=128),
        large.deep_cache(folder, "cache", SIZE_BYTES, depth=4),
    ]
    return execute(folder, tables)


@pytest.mark.parametrize("name", ["output", "state", "photos", "thumbnails", "cache"])
def test_tensors_larger_than_the_heap_are_timed_checked_and_compared(executed, name):
    assert large.problem_of(executed.cell(name)) is None


def test_a_peak_holds_no_timed_input_and_one_copy_of_a_state(executed):
    assert executed.measured("photos").memory.peak_bytes < SIZE_BYTES / 4
    # The other copy is the runtime's output.
    assert executed.measured("state").pairs.candidate_memory.peak_bytes == pytest.approx(2 * SIZE_BYTES, rel=0.2)


def test_a_tflite_model_larger_than_the_heap_pairs_without_mmap(tmp_path):
    needs.modules("ai_edge_litert")
    (cell,) = execute(tmp_path, [large.large_tflite(tmp_path, "table", SIZE_BYTES)]).records.cells.values()
    assert large.problem_of(cell) is None
    for memory in (cell.memory, cell.pairs.baseline_memory, cell.pairs.candidate_memory):
        assert SIZE_BYTES * 0.9 < memory.peak_bytes < SIZE_BYTES * 1.5


@pytest.mark.long
def test_the_cache_of_phi_3_at_depth_1024_pairs_with_a_heap_of_256_mb(tmp_path):
    executed = execute(tmp_path, [large.phi3_cache(tmp_path, "phi3")], heap_mb=256)
    cell = executed.cell("phi3")
    assert large.problem_of(cell) is None
    assert (cell.generation.depth, cell.accuracy.reference) == (1024, "host")
    assert cell.memory.peak_bytes > executed.bundle.plan.workloads[0].generation.cache_bytes > 805e6
