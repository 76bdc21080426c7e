"""Features through the real APK."""

import pytest

from dgcloud.logs.cells import to_result
from tests.support import needs
from tests.support.android import bench
from tests.support.models import onnx_model

pytestmark = pytest.mark.android

MEDIAPIPE = {"palm": "palm_detection_lite.tflite", "hand": "hand_landmark_lite.tflite"}
FEATURE = {"secs": 0.6, "fps": 20, "rest_secs": 0}


def result_of(executed, name):
    result = to_result(executed.measured(name), executed.records.start, None)
    assert result.status == "ok", result.error
    return result


def frames_due(curve):
    return sum(point.frames + point.missed for point in curve)


def test_both_versions_of_a_feature_run_apart_and_account_for_every_frame(tmp_path):
    for seed, name in enumerate(["first", "second", "old"]):
        onnx_model(tmp_path / f"{name}.onnx", seed=seed)
    models = [{"file": "first.onnx", "baseline": "old.onnx"}, {"file": "second.onnx", "scenarios": ["cpu_2threads"]}]
    bundle = bench.plan(tmp_path, models, features=[FEATURE | {"name": "both", "models": ["first", "second"]}])
    result = result_of(bench.execute(bundle, cases="2"), "both")

    assert result.scenario == "cpu_1thread+cpu_2threads"
    assert frames_due(result.feature.curve) == frames_due(result.feature.baseline_curve) == 12
    assert all(member.mean_ms > 0 and member.backend.observed == "cpu" for member in result.feature.members)
    assert all(point.rss_bytes > 0 for point in result.feature.curve)
    assert result.pairs[0].baseline_sha256 != result.conditions.model_sha256
    assert result.work == bundle.plan.cases[2].work


def test_mediapipes_palm_and_hand_models_run_as_one_feature(tmp_path):
    needs.modules("ai_edge_litert")
    from tests.support.quantised import wheel_file

    for file in MEDIAPIPE.values():
        (tmp_path / file).write_bytes(wheel_file("mediapipe==0.10.14", file))
    models = [{"name": name, "file": file} for name, file in MEDIAPIPE.items()]
    feature = {"name": "hand-tracking", "models": ["palm", "hand"], "secs": 2, "fps": 10, "rest_secs": 0}
    executed = bench.execute(bench.plan(tmp_path, models, features=[feature]))
    result = result_of(executed, "hand-tracking")

    assert all(executed.measured(name).accuracy.passed for name in MEDIAPIPE)
    assert frames_due(result.feature.curve) == 20
    assert [member.backend.observed for member in result.feature.members] == ["xnnpack", "xnnpack"]
    assert 0 < sum(member.mean_ms for member in result.feature.members) <= result.latency_ms.mean
