import pytest

from dgcloud.schema.acceptance import Signature
from dgcloud.schema.pin import Pin
from dgcloud.store.pin import accept
from tests.support.gate.runs import cell, jobs, run, summaries, verdict_of

PHONES = ("shiba:34", "tokay:35")


def suite(models=("a", "b"), devices=PHONES, **options):
    return run(*(cell(model=model, device=device, pairs=jobs(0)) for model in models for device in devices), **options)


def against(source, candidate, **options):
    earlier = [suite(night=night, **options) for night in range(5)]
    if source != "pin":
        return verdict_of(candidate, **{source: earlier})
    return verdict_of(candidate, pin=accept(Pin(acceptances=[]), summaries(earlier), Signature(accepted_at="2024")))


every_source = pytest.mark.parametrize("source", ["named", "stored", "pin"])


@every_source
@pytest.mark.parametrize("options", [{}, {"narrowed": True}, {"device_set": None}, {"device_set": "adb+pixel-set"}])
def test_a_missing_phone_blocks(source, options):
    verdict = against(source, suite(devices=PHONES[:1], **options))
    assert verdict.outcome == "incomplete"
    assert "a / cpu on tokay:35: The device tokay:35 is in" in verdict.summary


@every_source
def test_one_missing_cell_blocks(source):
    candidate = suite()
    del candidate.results[-1]
    assert [judged.outcome for judged in against(source, candidate).cells] == ["pass"] * 3 + ["incomplete"]


@every_source
def test_models_left_out_on_purpose_are_only_noted(source):
    verdict = against(source, suite(models=["a"], narrowed=True))
    assert verdict.outcome == "pass"
    assert "b / cpu" in verdict.notes[0]


@every_source
def test_a_smaller_device_set_misses_nothing(source):
    assert against(source, suite(devices=PHONES[:1], device_set="smoke")).outcome == "pass"


@pytest.mark.parametrize(("source", "outcome"), [("named", "incomplete"), ("pin", "incomplete"), ("stored", "pass")])
def test_a_model_dropped_from_the_configuration_blocks_only_against_a_chosen_baseline(source, outcome):
    assert against(source, suite(models=["a"])).outcome == outcome


def test_a_phone_is_still_missed_on_its_second_night():
    stored = [*(suite(night=night) for night in range(5)), suite(devices=PHONES[:1], night=5)]
    assert verdict_of(suite(devices=PHONES[:1]), stored=stored).outcome == "incomplete"
