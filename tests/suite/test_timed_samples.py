"""Samples of several sizes: which are timed, and the rates that follow."""

import json
import re

import numpy as np
import pytest

from tests import models
from tests.suite.samples import QUICK, entry
from tests.suite.test_sounds import wav

CLIPS = "[[models.sequences]]\ninputs.x.file = 'clips'"


@pytest.fixture(autouse=True)
def clips(project):
    models.onnx_identity(project / "m.onnx", "float32", [1, "samples"])
    (project / "clips").mkdir()
    for name, samples in {"a": 1600, "b": 8000, "c": 3200}.items():
        wav(project / "clips" / f"{name}.wav", np.arange(samples))


def test_a_data_set_names_the_timed_file_and_the_largest(plan):
    said = plan(toml=entry("dataset.inputs.x.file = 'clips'"), for_phones=False).warnings
    assert re.search(r"a\.wav \('x' \[1, 1600\]\) is timed.*b\.wav \('x' \[1, 8000\]\)", said)
    assert "[[models.sequences]]" in said
    followed = plan(toml=entry(re.search(r"inputs\.x = \{.*?\}", said)[0]), for_phones=False)
    assert followed.input().shape == (1, 8000) and not followed.warnings


def test_a_larger_step_of_a_later_sequence_is_named(plan):
    sequences = (f"[[models.sequences]]\ninputs.x.file = 'clips/{name}.wav'" for name in "ab")
    assert re.search(r"first sequence.*sequence 2 .*\[1, 8000\]", plan(toml=entry(*sequences)).warnings)


@pytest.mark.parametrize("keys", [CLIPS, "dataset.inputs.x = { file = 'clips', shape = [1, 800] }"])
def test_nothing_is_said_where_the_largest_size_is_timed(plan, keys):
    assert not plan(toml=entry(keys), for_phones=False).warnings


def test_the_verdict_notes_that_larger_samples_were_not_timed(cli, project):
    (project / "dgcloud.toml").write_text(entry("dataset.inputs.x.file = 'clips'", "gate.max_median_ms = 1e3", QUICK))
    assert "a.wav" in cli("submit").stdout
    assert any("b.wav" in note for note in json.loads(cli("gate", "--json").stdout)["notes"])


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
