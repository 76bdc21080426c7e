"""Which side of a comparison is named the fastest, from scripted times and outputs."""

import csv
import json
import re

import pytest

from dgcloud import api
from dgcloud.gate.ranking import ranked_sides
from dgcloud.report.plot import plot
from dgcloud.schema.policy import GatePolicy
from dgcloud.schema.work import OutputType
from tests.support.phone.scripted import ScriptedPhone, output_error
from tests.support.runs.comparing import LibraryPhone, compare


def test_sides_within_the_noise_are_a_tie(bench):
    bench.farm.phone = LibraryPhone()
    sides = compare(bench, "model.onnx", libraries=["onnx=9.0", "onnx=5.0", "onnx=5.05"]).comparison[:3]
    assert [(side.fastest, side.tied) for side in sides] == [(False, False), (False, True), (False, True)]


def test_a_reference_that_slows_down_alone_makes_no_winner(bench):
    """The third side looks twice as fast as the second, against a reference that has throttled."""
    bench.configure(models=3, devices=1)
    times_ms = {("m2", "baseline"): 20, ("m2", "candidate"): 5.2, ("m1", "candidate"): 5}
    bench.farm.phone = ScriptedPhone(lambda device, model, role: times_ms.get((model, role), 10))
    reference, second, third = compare(bench).comparison
    assert (second.too_noisy, third.too_noisy) == (True, True)
    assert "varied by" in reference.note


def test_no_side_is_the_fastest_while_one_has_failed(bench):
    bench.configure(models=3, devices=1)
    failure = {2: {"status": "failed", "error": "out of memory"}}
    bench.farm.phone = ScriptedPhone(lambda device, model, role: 1 if role == "candidate" else 9, cell_changes=failure)
    results = compare(bench)
    assert [side.fastest or side.tied for side in results.comparison] == [False] * 3
    assert api.exit_code(results) == 4
    assert "out of memory" in api.report(results, "markdown", project=bench.folder)


def with_outputs(bench, *outputs):
    """Each later side is faster than the one before."""
    bench.configure(models=len(outputs), devices=1)
    bench.farm.phone = ScriptedPhone(
        lambda device, model, role: 16 if role == "baseline" else 16 / 2 ** int(model[1:]),
        cell_changes={case: {"accuracy": accuracy} for case, accuracy in enumerate(outputs)},
    )


SOUND = {"passed": True, "varies": True}
CONSTANT = {"passed": True, "varies": False}
NAN = {"passed": False, "problem": "y[0] is NaN"}


def test_a_side_with_wrong_or_collapsed_outputs_is_marked_in_every_form_and_not_ranked(bench):
    with_outputs(bench, SOUND, SOUND, CONSTANT, NAN)
    results = compare(bench)
    marks = [(side.output_fault, side.fastest, side.tied) for side in results.comparison]
    assert marks == [(None, False, False), (None, True, False), ("collapsed", False, False), ("wrong", False, False)]
    for form in ("text", "markdown", "html"):
        said = api.report(results, form, project=bench.folder)
        assert "Fastest: m1. The next, m0, takes" in said
        assert re.search("COLLAPSED.*WRONG.*Not ranked|Not ranked.*COLLAPSED.*WRONG", said, re.DOTALL), form
    assert re.search(
        "m2 .*no longer depend.*m3 .*is NaN", api.report(results, "junit", project=bench.folder), re.DOTALL
    )
    rows = csv.DictReader(api.report(results, "csv", project=bench.folder).splitlines())
    assert [(row["accuracy_passed"], row["accuracy_varies"]) for row in rows][2:] == [("true", "false"), ("false", "")]


def scored(top_1):
    return SOUND | {"metrics": {"top_1": top_1}, "samples": 500}


@pytest.mark.parametrize(
    ("scores", "faults"),
    [
        ((0.9, 0.9, 0.14), [None, None, "inaccurate"]),
        ((0.14, 0.9, 0.9), ["inaccurate", None, None]),
        ((0.9, 0.9, 0.895), [None, None, None]),
    ],
)
def test_a_side_that_is_clearly_less_accurate_than_the_best_never_wins(bench, scores, faults):
    with_outputs(bench, *map(scored, scores))
    sides = compare(bench).comparison
    assert [side.output_fault for side in sides] == faults
    assert [side.fastest for side in sides] == [False, bool(faults[2]), not faults[2]]


@pytest.mark.parametrize("extent", ["some", "all"])
def test_a_side_with_infinite_outputs_never_wins(bench, extent):
    with_outputs(bench, SOUND, SOUND, SOUND)
    sound = bench.farm.phone.outputs
    infinite = {"y": OutputType(dtype="float32", shape=[1, 16], infinite=extent)}
    bench.farm.phone.outputs = lambda side: infinite if side.workload.name == "m2" else sound(side)
    marks = [(side.output_fault, side.fastest) for side in compare(bench).comparison]
    assert marks == [(None, False), (None, True), ("infinite", False)]


@pytest.mark.parametrize("gate", [False, True])
def test_floors_and_budgets_apply_with_or_without_the_gate(bench, gate):
    with_outputs(bench, SOUND, SOUND, SOUND)
    bench.configure(models=3, devices=1, tables="[gate]\nmin_snr_db = 20")
    phone = bench.farm.phone
    phone.output_difference = lambda before, after: [output_error("y", snr_db=9 if after.workload.name == "m2" else 30)]
    results = compare(bench, gate=gate)
    marks = [(side.output_fault, side.fastest) for side in results.comparison]
    assert marks == [(None, False), (None, True), ("differs", False)]
    assert api.report(results, "markdown", project=bench.folder).count("under min") == 1

    bench.configure(models=3, devices=1, tables="[gate]\nmax_median_ms = 10")
    marks = [(side.over_budget, side.fastest) for side in compare(bench, gate=gate).comparison]
    assert marks == [(True, False), (False, False), (False, True)]


@pytest.mark.parametrize(("noise", "blocks"), [(0.01, 2), (1.5, 6)])
def test_few_or_wild_blocks_are_too_noisy_to_tell_and_the_plot_shows_the_tables_interval(bench, noise, blocks):
    bench.configure(models=2, devices=1, tables=f"[timing]\npaired_blocks = {max(blocks, 6)}")
    bench.farm.phone = ScriptedPhone(lambda device, model, role: 10 if role == "baseline" else 11, noise=noise)
    results = compare(bench)
    results.results[1].pairs[0].blocks[blocks:] = []
    reference, other = sides = ranked_sides(results.results, {}, GatePolicy())
    assert [(side.fastest, side.tied, side.too_noisy) for side in sides] == [(False, False, True)] * 2
    results.comparison = sides
    assert "Too noisy to tell" in api.report(results, "markdown", project=bench.folder)

    other.low_percent, other.high_percent = -90, 900
    at_reference, at_other = plot(sides, "ab", ["measured"] * 2, "").points
    assert at_reference.x - at_other.left == pytest.approx(at_other.right - at_reference.x, abs=0.3)
    assert reference.change_percent == 0


def test_a_collapsed_reference_is_marked_too_and_one_sound_side_wins_nothing(bench):
    with_outputs(bench, CONSTANT, SOUND)
    results = compare(bench)
    assert [(side.output_fault, side.fastest) for side in results.comparison] == [("collapsed", False), (None, False)]
    assert "No side is named the fastest" in api.report(results, "text", project=bench.folder)


def test_sides_that_are_all_constant_have_not_collapsed(bench):
    with_outputs(bench, CONSTANT, CONSTANT)
    bench.farm.phone.varies = lambda side: False
    assert [(side.output_fault, side.fastest) for side in compare(bench).comparison] == [(None, False), (None, True)]


@pytest.mark.parametrize(("outputs", "fault"), [(CONSTANT, "collapsed"), (NAN, "wrong")])
def test_of_two_stored_runs_the_one_with_bad_outputs_is_marked(bench, cli, outputs, fault):
    run_ids = []
    for accuracy in (SOUND, outputs):
        with_outputs(bench, accuracy)
        run_ids.append(bench.submit().run_id)
    sides = json.loads(cli("compare", *run_ids, "--json").stdout)["comparison"]
    assert [side["output_fault"] for side in sides] == [None, fault]


def test_no_side_is_the_fastest_while_the_clock_missed_ones_work(bench):
    bench.farm.phone = LibraryPhone()
    results = compare(bench, "model.onnx", libraries=["onnx=9.0", "onnx=7.0", "onnx=1.0"])
    results.results[2].flags.append("unfinished")
    assert not any(side.fastest or side.tied for side in ranked_sides(results.results[:3], {}, GatePolicy()))
