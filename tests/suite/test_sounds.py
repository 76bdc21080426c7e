import wave

import numpy as np
import pytest

from tests.support import models
from tests.support.suite.samples import entry


def wav(path, samples, rate_hz=16_000):
    """16-bit PCM, from integers as [time] or [time, channel]."""
    samples = np.asarray(samples, "<i2")
    with wave.open(str(path), "wb") as file:
        file.setparams((1 if samples.ndim == 1 else samples.shape[1], 2, rate_hz, 0, "NONE", ""))
        file.writeframes(samples.tobytes())


@pytest.mark.parametrize(
    ("dtype", "shape", "wanted"),
    [
        ("float32", ["batch", "samples"], [[0.25, -0.5, 0]]),
        ("float32", [None], [0.25, -0.5, 0]),
        ("float32", [None, 1], [[0.25], [-0.5], [0]]),
        ("float32", [1, 1, 5], [[[0.25, -0.5, 0, 0, 0]]]),
        ("float32", [1, 2, "samples"], [[[0.5, -0.5, 0], [0, -0.5, 0]]]),
        ("float32", [3, 2], [[0.5, 0], [-0.5, -0.5], [0, 0]]),
        ("int16", [3], [8192, -16384, 0]),
    ],
)
def test_samples_take_the_inputs_shape_and_units(project, plan, dtype, shape, wanted):
    models.onnx_identity(project / "m.onnx", dtype, shape)
    wav(project / "a.wav", [[16384, 0], [-16384, -16384], [0, 0]])
    made = plan(toml=entry("inputs.x.file = 'a.wav'"), for_phones=False)
    assert made.input().tolist() == wanted and "its own 16,000 Hz" in made.notices


def test_resampling_keeps_the_pitch_and_drops_what_would_alias(project, plan):
    models.onnx_identity(project / "m.onnx", "float32", [1, "samples"])
    secs = np.arange(44_100) / 44_100
    wav(project / "a.wav", 8192 * (np.sin(2 * np.pi * 440 * secs) + np.sin(2 * np.pi * 15_000 * secs)), 44_100)
    got = plan(toml=entry("inputs.x = { file = 'a.wav', sample_rate = 16000 }")).input()[0]
    wanted = 0.25 * np.sin(2 * np.pi * 440 * np.arange(16_000) / 16_000)
    assert got.shape == wanted.shape and np.abs(got - wanted)[200:-200].max() < 1e-3


def test_a_sequence_streams_a_recording_and_a_data_set_takes_its_start(project, plan):
    models.onnx_identity(project / "m.onnx", "int16", [1, 4])
    wav(project / "a.wav", range(1, 11))
    made = plan(toml=entry("[[models.sequences]]", "inputs.x.file = 'a.wav'"))
    windows = [made.array(step.inputs[0])[0].tolist() for step in made.workload.steps()]
    assert windows == [[1, 2, 3, 4], [5, 6, 7, 8], [9, 10, 0, 0]]
    made = plan(toml=entry("dataset.inputs.x.file = '*.wav'"))
    assert len(made.workload.steps()) == 1 and "cut, or padded with silence, to 4 samples" in made.notices


def test_a_mask_follows_each_recordings_length(project, plan):
    inputs = {"x": ("float32", ["batch", "samples"]), "attention_mask": ("int64", ["batch", "samples"])}
    nodes = [("Cast", ["attention_mask"], ["mask"], {"to": 1}), ("Mul", ["x", "mask"], ["y"])]
    models.onnx_graph(project / "m.onnx", nodes, inputs, {"y": inputs["x"]})
    wav(project / "a.wav", range(10))
    wav(project / "b.wav", range(20))
    steps = plan(toml=entry("dataset.inputs.x.file = '*.wav'")).workload.steps()
    assert [step.inputs[1].shape for step in steps] == [[1, 10], [1, 20]]


def test_a_file_written_to_a_pipe_is_not_taken_for_cut_off(project, plan):
    models.onnx_identity(project / "m.onnx", "float32", [None])
    wav(project / "a.wav", range(10))
    content = bytearray((project / "a.wav").read_bytes())
    content[4:8] = content[40:44] = b"\xff" * 4
    (project / "a.wav").write_bytes(content)
    assert plan(toml=entry("inputs.x.file = 'a.wav'")).input().shape == (10,)


@pytest.mark.parametrize(
    ("shape", "file", "message"),
    [
        ([1, 80, 3000], "rate1.wav", "such as a spectrogram"),
        ([1, None], "cut.wav", "cut.wav is cut off: it has 100 of 200 bytes"),
        ([1, None], "text.wav", "text.wav is damaged"),
        ([1, None], "empty.wav", "empty.wav holds no sound"),
        ([1, None], "song.mp3", "Convert it to WAV"),
        ([1, None], "rate*.wav", "rate2.wav is sampled at 8,000 Hz"),
    ],
)
def test_sound_that_does_not_fit_is_refused_by_name(project, refusal, shape, file, message):
    models.onnx_identity(project / "m.onnx", "float32", shape)
    wav(project / "rate1.wav", range(100))
    wav(project / "rate2.wav", range(100), 8000)
    wav(project / "empty.wav", [])
    (project / "cut.wav").write_bytes((project / "rate1.wav").read_bytes()[:-100])
    for name in ("text.wav", "song.mp3"):
        (project / name).write_text("not found...")
    assert message in refusal(toml=entry(f"dataset.inputs.x.file = '{file}'"))
