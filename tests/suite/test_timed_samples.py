"""Samples of several sizes: which are timed, and the rates that follow."""

import re

import numpy as np
import pytest

from dgcloud.schema.stored_tensors import Blob, Tensor
from dgcloud.schema.workloads import Step, Walk, Workload
from dgcloud.suite.data.walks import choose_walk
from tests.suite.test_sounds import wav
from tests.support import models
from tests.support.suite.samples import entry

CLIPS = "[[models.sequences]]\ninputs.x.file = 'clips'"


@pytest.fixture(autouse=True)
def clips(project):
    models.onnx_identity(project / "m.onnx", "float32", [1, "samples"])
    (project / "clips").mkdir()
    for name, samples in {"a": 1600, "b": 8000, "c": 3200}.items():
        wav(project / "clips" / f"{name}.wav", np.arange(samples))


def steps_of(*lengths, width=1):
    """A sequence for each length."""
    return [[Step(inputs=[tensor_of(width)])] * length for length in lengths]


def tensor_of(values):
    return Tensor(name="x", dtype="uint8", shape=[values], blob=Blob(sha256="0" * 64, size_bytes=values))


def walk_of(sequences, *, is_dataset=False, **fields):
    return choose_walk(Workload.model_construct(sequences=sequences, **{"carry": {}} | fields), is_dataset=is_dataset)


def test_a_data_set_is_timed_whole_and_its_work_is_still_the_first_samples(plan):
    made = plan(toml=entry("dataset.inputs.x.file = 'clips'"), for_phones=False)
    (case,) = made.bundle.plan.cases
    assert (case.work.timed_steps, case.work.timed_as, case.timing.whole_walks) == (3, "samples", True)
    assert (case.work.inputs["x"].shape, case.work.settings["step_shapes"]) == ([1, 1600], None)
    assert not made.warnings


@pytest.mark.parametrize("largest", [0, 1, 50, 119])
def test_twelve_samples_stand_for_a_large_data_set(largest):
    samples = steps_of(*[1] * 120)
    (samples[largest],) = steps_of(1, width=2)
    places = walk_of(samples, is_dataset=True).sequences
    assert len(places) == 12 and {0, largest} <= set(places)
    assert max(np.diff([*places, 120])) < 20


def test_fewer_samples_are_timed_where_they_would_fill_a_phones_heap():
    assert walk_of(steps_of(*[1] * 30, width=10 << 20), is_dataset=True).sequences == [0, 10, 20]


@pytest.mark.parametrize(
    ("sequences", "carry", "places", "timed_as"),
    [
        (steps_of(1), {"y": "x"}, [0], None),
        (steps_of(50), {}, [0], None),
        (steps_of(40, 40), {}, [0], None),
        (steps_of(51), {}, [0], "whole"),
        (steps_of(2), {"y": "x"}, [0], "carried"),
        (steps_of(30, 40, 20, 14, 1), {}, [0, 2, 3], "sequences"),
        (steps_of(40, 10) + steps_of(40, width=2), {}, [0, 2], "sequences"),
    ],
)
def test_the_first_and_the_largest_sequence_are_timed_and_others_that_fit(sequences, carry, places, timed_as):
    assert walk_of(sequences, carry=carry) == Walk(sequences=places, timed_as=timed_as)


@pytest.mark.parametrize("written", ["0.1", "'samples / 16000'"])
def test_a_data_sets_real_time_factor_is_that_of_its_median_recording(plan, written):
    made = plan(toml=entry(f"audio_secs = {written}", "dataset.inputs.x.file = 'clips'"))
    assert [facts.per_inference.audio_secs for facts in made.planned.facts.values()] == [0.2]


@pytest.mark.parametrize("written", ["0.8", "'samples / 16000'"])
def test_a_real_time_factor_over_several_lengths_is_refused_with_advice_that_works(plan, refusal, written):
    message = refusal(toml=entry(f"audio_secs = {written}", CLIPS))
    advice = re.findall(r"^  (\w+ = .*)", message, re.MULTILINE)
    made = plan(toml=entry(*advice, CLIPS))
    for workload in made.bundle.plan.workloads:
        (samples,) = {step.inputs[0].shape[1] for step in workload.steps()}
        assert made.planned.facts[workload.name, "cpu_1thread"].per_inference.audio_secs == samples / 16000
    assert [facts.per_inference.audio_secs for facts in made.planned.facts.values()] == [0.1, 0.2, 0.5]


def test_tensors_of_several_sizes_are_not_given_one_amount_in_silence(plan, refusal, project):
    for size in (4, 8):
        np.save(project / f"{size}.npy", np.zeros((1, size), np.float32))
    steps = "[[models.sequences]]\ninputs.x.file = '*.npy'"
    assert "a model of its own" in refusal(toml=entry("items = 'samples'", steps))
    assert "differ in size" in plan(toml=entry("audio_secs = 2", steps)).warnings


@pytest.mark.parametrize(
    ("keys", "said"),
    [("", "sample_rate = 16000"), (", sample_rate = 8000", "8,000 Hz"), (", sample_rate = 16000", None)],
)
@pytest.mark.parametrize("table", ["inputs", "dataset.inputs"])
def test_a_formula_is_held_to_the_rate_of_the_sound(plan, refusal, project, table, keys, said):
    wav(project / "fast.wav", np.arange(4800), 48_000)
    toml = entry("audio_secs = 'samples / 16000'", f"{table}.x = {{ file = 'fast.wav'{keys} }}")
    assert said in refusal(toml=toml) if said else not plan(toml=toml).warnings
