"""What TFLite's own log adds to a cell's back end."""

import pytest

from dgcloud.logs.device_log import read_device_log
from dgcloud.schema.records import Backend, Pairs
from tests.support.logs.recordings import cell, framed

XNNPACK = "Replacing 100 out of 100 node(s) with delegate (TfLiteXNNPackDelegate) node, yielding 1 partitions"


def on_gpu(nodes=100):
    return f"Replacing {nodes} out of 100 node(s) with delegate (TfLiteGpuDelegateV2) node, yielding 2 partitions"


@pytest.fixture
def read(tmp_path):
    def call(*cases):
        """Each case is a cell's record, and the lines that TFLite logged before it."""
        records = framed(*(record for record, _ in cases))
        for index, (_, logged) in enumerate(cases):
            records[1 + 2 * index] += logged
        (tmp_path / "log").write_text("".join(f"{line}\n" for lines in records for line in lines))
        return list(read_device_log([tmp_path / "log"]).executions[0].cells.values())

    return call


@pytest.mark.parametrize(("nodes", "status"), [(3, "failed"), (100, "ok")])
def test_full_delegation_is_enforced_on_counts_from_the_log(read, nodes, status):
    (strict, lenient) = read(
        (cell(0, backend="gpu", require_full_delegation=True), [on_gpu(nodes)]),
        (cell(1, backend="gpu"), [on_gpu(nodes)]),
    )
    assert (strict.status, lenient.status) == (status, "ok")


def test_the_gpu_api_that_is_named_once_holds_for_later_cells(read):
    cells = read(
        (cell(0, backend="gpu"), [on_gpu(), "Initialized OpenCL-based API."]), (cell(1, backend="gpu"), [on_gpu()])
    )
    assert [each.backend.detail for each in cells] == ["OpenCL", "OpenCL"]


@pytest.mark.parametrize(
    ("before", "after", "logged"),
    [("xnnpack", "gpu", [on_gpu(), XNNPACK]), ("gpu", "xnnpack", [XNNPACK, on_gpu()]), ("xnnpack", "cpu", [XNNPACK])],
)
def test_a_baseline_under_another_scenario_does_not_change_the_candidates_back_end(read, before, after, logged):
    baseline = Backend(requested=before, observed=before)
    pairs = Pairs(blocks=[], baseline_sha256="b", baseline_size_bytes=1, baseline_backend=baseline)
    record = cell(0, backend=after, pairs=pairs)
    record.backend.observed = after
    (measured,) = read((record, logged))
    assert (measured.status, measured.backend.observed) == ("ok", after)
