"""The real APK's default tolerances for LiteRT."""

import numpy as np
import pytest

from dgcloud.schema.bundle import Bundle
from tests.support import models, needs
from tests.support.android import bench
from tests.support.phone.robolectric import RealPhone

pytestmark = pytest.mark.android
ONCE = {"num_runs": 1, "warmup_runs": 0}
SCENARIOS = ["cpu_1thread", "xnnpack_1thread"]


def pictures(count):
    """Patches of colour, from -1 to 1, which excite a detector as noise does not."""
    patches = np.random.default_rng(0).uniform(-1, 1, (count, 1, 8, 8, 3)).astype(np.float32)
    return list(patches.repeat(16, axis=2).repeat(16, axis=3))


@pytest.mark.long
def test_on_arm64_a_sound_int8_detector_passes_and_one_with_a_zeroed_layer_fails(tmp_path):
    """The detector is MediaPipe's BlazeFace, from its wheel."""
    needs.modules("ai_edge_litert")
    from tests.support import quantised

    sound = quantised.static_int8(quantised.mediapipe_model("face_detection_short_range"), pictures(6))
    (tmp_path / "sound.tflite").write_bytes(sound)
    (tmp_path / "zeroed.tflite").write_bytes(quantised.with_zeroed_layer(sound, depth=0.5))
    common = {"scenarios": SCENARIOS, "timing": ONCE}
    bundle = bench.plan(tmp_path, [common | {"file": "sound.tflite"}, common | {"file": "zeroed.tflite"}])
    # As a faulty back end would: the sound file's reference and tolerances, and the other file's arithmetic.
    reference, zeroed = bundle.plan.workloads
    zeroed.sequences = reference.sequences
    executed = bench.execute(Bundle.save(bundle.folder, bundle.plan), RealPhone(abi="arm64-v8a"))

    assert executed.records.start.device.abi == "arm64-v8a"
    for scenario in SCENARIOS:
        accuracy = executed.measured("sound", scenario).accuracy
        assert (accuracy.passed, accuracy.undecided, accuracy.reference) == (True, None, "host"), accuracy.problem
        assert accuracy.max_abs_error > 0  # Else arm64 rounded as the host did, and no tolerance was tried.
        assert "RMS error" in executed.measured("zeroed", scenario).accuracy.problem


def test_allow_fp16_on_the_cpu_keeps_fp32s_tolerance_unless_the_user_wrote_one(tmp_path):
    needs.modules("ai_edge_litert")
    from ai_edge_litert.interpreter import Interpreter

    path = models.tflite_model(tmp_path / "net.tflite", signature="serve")
    x = np.linspace(-1, 1, 16, dtype=np.float32).reshape(1, 16)
    slightly_off = Interpreter(str(path)).get_signature_runner()(input=x)["output"] * 1.01
    net = {"file": "net.tflite", "scenarios": ["half"]}
    net |= {"inputs": {"x": {"values": x.tolist()}}, "outputs": {"y": {"values": slightly_off.tolist()}}}
    tables = [net, net | {"name": "written", "fp16_rtol": 0.02}]
    executed = bench.execute(bench.plan(tmp_path, tables, scenarios={"half": {"allow_fp16": True}}))

    assert not executed.measured("net", "half").accuracy.passed
    assert executed.measured("written", "half").accuracy.passed
