"""PyTorch Mobile, full and lite, with its Android libraries."""

import sys

import numpy as np
import pytest

from tests.support import needs
from tests.support.android import bench, checks
from tests.support.phone.workshop import cached, run

pytestmark = pytest.mark.android

MAKER = needs.SUPPORT / "android/torchscript_maker.py"
WIDE_BYTES = 4 << 22


@pytest.fixture(scope="module", params=["full", "lite"])
def executed(request, tmp_path_factory):
    needs.modules("torch")
    folder = tmp_path_factory.mktemp(request.param)
    made = cached("torchscript", [MAKER], lambda out: run(sys.executable, "-P", MAKER, out))
    net = {"file": str(made / f"{request.param}.pt"), "inputs": {"x": {"file": str(made / "x.npy")}}}
    scalars = {"rate": 0.5, "steps": 7, "negate": True, "tag": "né"}
    nested = {"x": {"values": [1.5, 2.5], "dtype": "float32"}} | {key: {"constant": scalars[key]} for key in scalars}
    plain = {f"output_{5 + offset}": {"values": [value]} for offset, value in enumerate([8, 0.25, "né!"])}
    unchecked = {"preflight": False, "reference": "none"}
    hoarding = {"name": "leaky", "method": "hoard", "timing": {"num_runs": 200, "paired_blocks": 6}}
    tables = [
        *bench.golden_tables(folder, net, "output_0", np.load(made / "y.npy")),
        net | {"name": "threads", "scenarios": ["cpu_2threads"]},
        net | {"name": "channels_last", "method": "channels_last"},
        net | {"name": "nested", "method": "nested", "inputs": nested, "reference": "host", "outputs": plain},
        net | unchecked | {"name": "misshapen", "inputs": {"x": {"shape": [2], "dtype": "float32"}}},
        net | unchecked | {"name": "half", "inputs": {"x": {"shape": [2], "dtype": "float16"}}},
        net
        | {
            "name": "wide",
            "method": "widen",
            "reference": "none",
            "inputs": {"x": {"shape": [1]}},
            "timing": {"num_runs": 30},
        },
        net | {"file": str(made / f"{request.param}-leaky.pt"), "baseline": net["file"]} | hoarding,
    ]
    return bench.execute(bench.plan(folder, tables))


def test_golden_outputs(executed):
    checks.golden_passes_and_changed_fails(executed)


def test_the_thread_count_can_be_set_in_both_builds(executed):
    assert executed.measured("threads", "cpu_2threads").accuracy.passed


def test_a_channels_last_output_is_compared_in_its_logical_order(executed):
    assert executed.measured("channels_last").accuracy.max_abs_error == 0


def test_any_method_takes_scalars_and_returns_tuples_lists_and_dictionaries(executed):
    accuracy = executed.measured("nested").accuracy
    assert accuracy.passed, accuracy.problem
    assert [output.name for output in accuracy.outputs] == [f"output_{position}" for position in range(8)]
    assert [output.max_abs_error for output in accuracy.outputs] == [0] * 7 + [None]


def test_a_native_exception_fails_its_case_alone(executed):
    cell = executed.cell("misshapen")
    assert (cell.status, cell.calls) == ("failed", None)
    assert "conv" in cell.error.lower()


def test_a_type_that_java_cannot_pass_is_unsupported_by_name(executed):
    cell = executed.cell("half")
    assert cell.status == "unsupported"
    assert "float16" in cell.error


def test_outputs_are_freed_without_waiting_for_the_collector(executed):
    assert executed.measured("wide").memory.peak_bytes < 6 * WIDE_BYTES


def test_a_leak_is_measured_for_each_side(executed):
    pairs = executed.measured("leaky").pairs
    assert pairs.candidate_memory.leak_bytes == pytest.approx(131_072, rel=0.3)
    assert pairs.baseline_memory.leak_bytes < 32_000
