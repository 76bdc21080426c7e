"""LiteRT and TFLite on a software GPU. CI runs OpenCL; `tests/run --long -m android` runs OpenGL too."""

from functools import cache

import pytest

from dgcloud.gate.verdict import judge
from dgcloud.logs.cells import to_result
from dgcloud.schema.policy import GatePolicy
from dgcloud.schema.results import Results
from tests.support import models, needs
from tests.support.android import bench
from tests.support.phone.choice import art_or_robolectric

pytestmark = [
    pytest.mark.android,
    pytest.mark.parametrize("runtime", ["litert", "tflite"]),
    pytest.mark.parametrize("api", ["opencl", pytest.param("opengl", marks=pytest.mark.long)]),
]
API_NAMES = {"opencl": "OpenCL", "opengl": "OpenGL"}


@pytest.fixture(scope="module")
def executed(tmp_path_factory):
    needs.modules("ai_edge_litert")

    @cache
    def execute(runtime, api):
        folder = tmp_path_factory.mktemp(runtime)
        for name, layers in (("light", 1), ("heavy", 8)):
            models.tflite_convolutions(folder / f"{name}.tflite", layers=layers)
        on_gpu = {"runtime": runtime, "scenarios": ["gpu_default"]}
        tables = [
            on_gpu | {"file": "heavy.tflite", "baseline": "light.tflite", "timing": {"paired_blocks": 4}},
            on_gpu | {"file": "light.tflite", "scenarios": ["gpu_default", "gpu_fp16"], "profile": True},
        ]
        return bench.execute(bench.plan(folder, tables), art_or_robolectric(gpu=api))

    return execute


def test_each_cell_runs_on_the_gpu_names_its_api_and_gives_the_hosts_outputs(executed, runtime, api):
    for model in ("heavy", "light"):
        cell = executed(runtime, api).logged_cell(model, "gpu_default")
        assert (cell.status, cell.backend.observed, cell.backend.detail) == ("ok", "gpu", API_NAMES[api]), cell.error
        assert (cell.accuracy.passed, cell.accuracy.reference) == (True, "host")


def test_eight_times_the_arithmetic_is_timed_as_such_and_blocks(executed, runtime, api):
    run = executed(runtime, api)
    result = to_result(run.measured("heavy", "gpu_default"), run.records.start, "phone")
    assert "unfinished" not in result.flags
    result.pairs *= 3  # As after two confirming jobs.
    verdict = judge(Results(run_id=None, complete=True, results=[result]), GatePolicy())
    (latency,) = [check for check in verdict.cells[0].checks if check.name == "latency"]
    assert latency.outcome == "regression"
    assert verdict.cells[0].change.percent > 200


def test_the_precision_that_really_ran_is_named(executed, runtime, api):
    """This OpenCL has no fp16. LiteRT then refuses, and TFLite uses fp32 in silence.

    On OpenGL both compute in fp16, but TFLite's outputs have more bits than a half, so they cannot tell.
    """
    cell = executed(runtime, api).cell("light", "gpu_fp16")
    if (runtime, api) == ("litert", "opencl"):
        assert cell.status == "unsupported"
    else:
        precisions = {("tflite", "opencl"): "fp32", ("litert", "opengl"): "fp16", ("tflite", "opengl"): None}
        assert (cell.status, cell.backend.precision) == ("ok", precisions[runtime, api])


def test_only_tflite_profiles_the_gpu(executed, runtime, api):
    profile = executed(runtime, api).measured("light", "gpu_default").profile
    assert {operator.provider for operator in profile} == ({"GPU"} if runtime == "tflite" else set())
