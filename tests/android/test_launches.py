"""Launches through the real APK. Only ART starts a service's process."""

from dataclasses import replace

import pytest

from dgcloud.logs.cells import to_result
from tests.support import needs
from tests.support.android import bench
from tests.support.models import onnx_model, tflite_model
from tests.support.phone.art.phone import ArtPhone
from tests.support.phone.choice import art_or_robolectric

pytestmark = pytest.mark.android

ONE_ROUND = bench.BRIEF_TIMING | {"max_secs": 0.001, "paired_blocks": 6}


@pytest.fixture
def phone():
    if not isinstance(art_or_robolectric(), ArtPhone):
        pytest.skip("Robolectric runs a service in the test's own process.")
    return ArtPhone(checks_jni=False)


def processes(executed):
    return sum(entry.message.startswith("Start proc for service") for entry in executed.output.entries)


def test_each_launch_has_a_process_whose_death_fails_only_its_cell(tmp_path, phone):
    for seed, name in enumerate(["dying", "net", "old"]):
        onnx_model(tmp_path / f"{name}.onnx", seed=seed)
    models = [
        {"file": "dying.onnx", "cold_start": True},
        {"file": "net.onnx", "baseline": "old.onnx", "gate": {"max_first_result_ms": 300}},
    ]
    executed = bench.execute(bench.plan(tmp_path, models, timing=ONE_ROUND), replace(phone, killed_launches=1))

    assert executed.cell("dying").error.startswith("A launch crashed")
    result = to_result(executed.measured("net"), executed.records.start, None)
    assert result.launches.cache_size_bytes > 0
    assert result.pairs[0].metrics["later_result_ms"].candidate == [[result.metrics["later_result_ms"]]]
    assert result.metrics["first_result_ms"] > result.load_ms
    assert processes(executed) == 1 + 2 * 3


def test_a_features_later_launch_has_xnnpacks_weight_cache(tmp_path, phone):
    """TFLite caches nothing on the CPU. LiteRT is the second library, which opens its own files by bare names."""
    needs.modules("ai_edge_litert")
    tflite_model(tmp_path / "first.tflite")
    models = [{"name": runtime, "file": "first.tflite", "runtime": runtime} for runtime in ("tflite", "litert")]
    feature = {"name": "both", "models": ["tflite", "litert"], "secs": 0.1, "rest_secs": 0, "cold_start": True}
    bundle, _ = bench.plans(tmp_path, models, features=[feature], timing=ONE_ROUND)
    executed = bench.execute(bundle, phone, cases="1")
    times = executed.measured("both").launches.candidate
    assert (times.cache_error, len(times.first_ns), len(times.later_ns), processes(executed)) == (None, 1, 1, 3)
