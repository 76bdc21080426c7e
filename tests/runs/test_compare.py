"""`compare`: real models on the host, and scripted times on a farm in memory."""

import csv
import io
import json
import re
from dataclasses import replace

import numpy as np
import pytest
from rich.console import Console

from dgcloud import api
from dgcloud.apk.harness import UnfitLibrary
from dgcloud.clock import Clock
from dgcloud.errors import InfrastructureError, UsageError
from dgcloud.farms.registry import open_farm
from dgcloud.gate.ranking import ranked_sides
from dgcloud.report import terminal
from dgcloud.report.comparison.plot import plot
from dgcloud.runs.pinning import accept_runs
from dgcloud.runs.submit import Submission, submit
from dgcloud.schema.acceptance import Signature
from dgcloud.schema.policy import GatePolicy
from dgcloud.schema.work import OutputType
from dgcloud.suite.loading import SuiteRequest
from tests import models, needs
from tests.phone.scripted import ScriptedPhone, output_error
from tests.runs.fakes import Heard

BRIEF = "[timing]\nnum_runs = 5\nmin_secs = 0\nwarmup_min_secs = 0\nload_runs = 1\npaired_blocks = 8\n"


def compare(bench, *files, libraries=(), devices=("set",), gate=False, detach=False, **flags):
    request = SuiteRequest(cwd=bench.folder, models=[bench.folder / file for file in files], **flags)
    return submit(Submission(request, devices, gate, detach, libraries=libraries), bench.services)


class LibraryPhone(ScriptedPhone):
    """A side takes as many milliseconds as its library's version says."""

    def time_ms(self, device, case, role, side):
        return float(side.library) / side.scenario.num_threads


def test_three_models_of_known_cost_are_ranked_on_the_host(cli, project):
    for name, layers in {"middle": 24, "heavy": 72, "light": 8}.items():
        models.onnx_model(project / f"{name}.onnx", layers=layers, width=128, rows=32, seed=layers)
    (project / "dgcloud.toml").write_text(BRIEF)
    done = cli("compare", "middle.onnx", "heavy.onnx", "light.onnx", "--json")
    assert done.returncode == 0, done.stderr
    middle, heavy, light = sides = json.loads(done.stdout)["comparison"]
    assert [(side["model"], side["fastest"]) for side in sides] == [
        ("middle", False),
        ("heavy", False),
        ("light", True),
    ]
    assert light["high_percent"] < middle["change_percent"] == 0 < heavy["low_percent"]
    assert light["median_ms"] == pytest.approx(middle["median_ms"] * (1 + light["change_percent"] / 100))
    assert all(side["load_ms"] and side["peak_memory_mb"] is not None for side in sides)
    assert heavy["model_size_mb"] == (project / "heavy.onnx").stat().st_size / 1e6
    assert "Fastest: light. The next, middle," in cli("report").stdout


def test_another_runtime_takes_the_first_sides_inputs_and_agrees_as_numpy_says(project):
    needs.modules("ai_edge_litert")
    weights = models._weights([0, 0], 16, 16)
    tensor = ("float32", [1, 16])
    nodes = [("MatMul", ["in", "w"], ["m"]), ("Relu", ["m"], ["out"])]
    models.onnx_graph(project / "a.onnx", nodes, {"in": tensor}, {"out": tensor}, {"w": weights.T.copy()})
    models.tflite_model(project / "b.tflite", layers=1)
    models.tflite_model(project / "wide.tflite", layers=1, width=32)
    samples = np.random.default_rng(1).standard_normal((5, 1, 16)).astype(np.float32)
    np.save(project / "samples.npy", samples)
    (project / "dgcloud.toml").write_text(f'{BRIEF}[[models]]\nfile = "a.onnx"\ndataset.inputs.in.file = "samples.npy"')

    results = api.compare("a.onnx", "b.tflite", "wide.tflite", project=project)
    _, same, wide = results.comparison
    signal, other = (np.maximum(samples @ weights.T + bias, 0).ravel() for bias in (0, 0.1))
    assert (same.runtime, same.agreement.samples) == ("litert", 5)
    assert same.agreement.snr_db == pytest.approx(10 * np.log10(sum(signal**2) / sum((other - signal) ** 2)), abs=1e-3)
    assert same.agreement.cosine == pytest.approx(
        signal @ other / np.linalg.norm(signal) / np.linalg.norm(other), abs=1e-6
    )
    assert same.library != results.comparison[0].library
    assert wide.change_percent is not None
    assert wide.agreement.snr_db is None
    assert "wide / xnnpack_1thread" in (text := api.report(results, "text", project=project))
    assert "outputs were not compared" in text


@pytest.mark.parametrize("files", [("model.onnx", "other.onnx"), ("other.onnx", "model.onnx")])
def test_a_file_with_open_shapes_borrows_the_written_inputs_whatever_their_order(bench, files):
    def subtraction(name, order):
        inputs = {key: ("float32", ["rows", 2]) for key in order}
        models.onnx_graph(bench.folder / name, [("Sub", ["a", "b"], ["y"])], inputs, {"y": ("float32", ["rows", 2])})

    subtraction("model.onnx", "ab")
    subtraction("other.onnx", "ba")
    config = bench.folder / "dgcloud.toml"
    inputs = "inputs.a = { constant = 3, shape = [5, 2] }\ninputs.b = { constant = 1, shape = [5, 2] }"
    config.write_text(config.read_text().replace('"model.onnx"', f'"model.onnx"\n{inputs}'))
    compare(bench, *files)
    (order,) = bench.services.packager.orders
    given = [{each.name: each.blob for each in workload.steps()[0].inputs} for workload in order.bundle.plan.workloads]
    assert given[0] == given[1]
    assert "other takes the inputs of m0." in bench.services.progress
    plan = order.bundle.plan
    for side in plan.sides(plan.cases[1]):
        assert {each.name: each.blob for each in side.workload.steps()[0].inputs} == given[0]


def test_every_combination_shares_one_job_and_is_listed_in_the_order_given(bench):
    bench.farm.phone = LibraryPhone()
    results = compare(bench, "model.onnx", libraries=["onnx=8.0", "onnx=6.0"], scenarios=["cpu_1thread,cpu_2threads"])
    assert len(bench.farm.jobs) == 1
    on_first = [side for side in results.comparison if side.device == "p1"]
    assert [(side.model, side.library, side.scenario[4], round(side.median_ms), side.fastest) for side in on_first] == [
        ("m0", "8.0", "1", 8, False),
        ("m0", "8.0", "2", 4, False),
        ("m0", "6.0", "1", 6, False),
        ("m0", "6.0", "2", 3, True),
    ]
    assert [result.conditions.library for result in results.results[:4]] == ["8.0", "8.0", "6.0", "6.0"]
    assert api.exit_code(results) == 0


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


SOUND, CONSTANT = {"passed": True, "varies": True}, {"passed": True, "varies": False}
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


def test_a_side_on_the_same_inputs_shares_the_stated_audio_and_items(bench):
    bench.configure(devices=1, model_keys="audio_secs = 2\nitems = 3")
    models.onnx_model(bench.folder / "wide.onnx", width=32)
    stated, same, wide = compare(bench, "model.onnx", "old.onnx", "wide.onnx").comparison
    for side in (stated, same):
        rates = {"real_time_factor": side.median_ms / 2000, "items_per_sec": 3000 / side.median_ms}
        assert {name: side.metrics[name] for name in rates} == pytest.approx(rates)
    assert wide.metrics.keys().isdisjoint(rates)


def test_the_gate_judges_each_side_by_the_first_and_history_never_sees_them(bench):
    bench.farm.phone = LibraryPhone()
    assert api.exit_code(compare(bench, "model.onnx", libraries=["onnx=5.0", "onnx=5.0"], gate=True)) == 0
    assert api.exit_code(compare(bench, "model.onnx", libraries=["onnx=5.0", "onnx=7.0"], gate=True)) == 1

    bench.configure(models=2)
    bench.farm.phone = ScriptedPhone()
    for _ in range(6):
        compare(bench)
    assert bench.submit(gate=True).gate.outcome == "inconclusive"
    compare(bench)
    with pytest.raises(UsageError, match="was made by `compare`"):
        accept_runs(bench.store, [bench.store.find(None)], Signature(accepted_at="2026-01-01T00:00:00+00:00"), Heard())


def test_a_detached_comparison_is_finished_by_resume(bench):
    bench.farm.phone = LibraryPhone()
    compare(bench, "model.onnx", libraries=["onnx=8.0", "onnx=6.0"], detach=True)
    assert [side.fastest for side in bench.resume().comparison] == [False, True] * 2


@pytest.mark.parametrize(
    ("files", "flags", "said"),
    [
        (["model.onnx"], {}, "needs two sides"),
        (["model.onnx"], {"scenarios": ["cpu_1thread,npu"]}, "onnx has no npu back end"),
        (["model.onnx"], {"libraries": ["onxx=1.0"]}, "Did you mean 'onnx'"),
        (["model.onnx"], {"libraries": ["onnx=lost.aar"]}, "neither a version nor a file"),
        (["model.onnx"], {"libraries": ["onnx=1.0", "tflite=2.0"]}, "tflite reads none of the models"),
        (["model.onnx"], {"libraries": ["onnx=1.0", "onnx=2.0"], "scenarios": ["qnn"]}, "would both use the NPU"),
        (["model.onnx"], {"libraries": [f"onnx={n}" for n in range(65)]}, "over the limit of 64"),
    ],
)
def test_what_cannot_be_compared_is_refused_before_any_upload(bench, files, flags, said):
    with pytest.raises(UsageError) as refusal:
        compare(bench, *files, **flags)
    assert said in str(refusal.value)
    assert (bench.farm.jobs, bench.store.run_ids()) == ({}, [])


def test_the_host_refuses_sides_that_differ_only_in_their_android_library(bench, cli):
    done = cli("compare", "model.onnx", "--library", "onnx=1.0", "--library", "onnx=2.0")
    assert (done.returncode, "this computer does not run" in done.stderr) == (2, True)

    needs.modules("ai_edge_litert")
    models.tflite_model(bench.folder / "net.tflite")
    entries = (
        f'[[models]]\nfile = "net.tflite"\nname = "{name}"\nruntime = "{name}"\n' for name in ("litert", "tflite")
    )
    (bench.folder / "dgcloud.toml").write_text("".join(entries))
    done = cli("compare")
    assert (done.returncode, "this computer runs neither" in done.stderr) == (2, True)


def test_a_library_that_does_not_fit_is_named_with_exit_3(bench):
    def package(orders):
        raise UnfitLibrary("The harness does not compile against onnx 0.1")

    bench.services.packager.package = package
    with pytest.raises(InfrastructureError, match=r"onnx 0\.1"):
        compare(bench, "model.onnx", libraries=["onnx=0.1", "onnx=1.0"])
    assert (bench.farm.jobs, bench.store.run_ids()) == ({}, [])


def test_a_bumped_library_is_judged_on_phones_and_never_vouched_for_by_the_host(bench, git):
    bench.configure(devices=1, tables=f'{BRIEF}[runtimes.onnx]\nversion = "5.0"')
    git.commit()
    bench.configure(devices=1, tables=f'{BRIEF}[runtimes.onnx]\nversion = "4.9"')
    bench.farm.phone = LibraryPhone()
    services = replace(
        bench.services,
        clock=Clock(),
        open_farm=lambda name, context: open_farm(name, context) if name == "host" else bench.farm,
    )
    bench.farm.phases = ["ended"]
    results = submit(Submission(SuiteRequest(cwd=bench.folder, against="main"), ["set", "host"], gate=True), services)
    on_phone, on_host = results.gate.cells
    assert (on_phone.outcome, on_host.outcome) == ("pass", "inconclusive")
    assert "runs neither" in on_host.checks[0].message
    assert results.results[1].pairs == []


def test_two_stored_runs_are_set_side_by_side_and_labelled(bench, cli):
    bench.configure(devices=1)
    first = bench.submit().run_id
    bench.farm.phone.latency_ms = 6
    bench.services.clock.sleep(60)
    bench.configure(devices=1, model_keys="mmap = true")
    second = bench.submit().run_id

    before, after = json.loads(cli("compare", first, second, "--json").stdout)["comparison"]
    assert (before["run"], after["run"], after["interleaved"], after["fastest"]) == (first, second, False, False)
    assert (after["change_percent"], after["low_percent"]) == (pytest.approx(20, abs=1), None)
    for form in ("text", "markdown", "html"):
        said = cli("compare", first, "latest", "--format", form).stdout
        assert "Not interleaved" in said
        assert re.search("mmap false -(>|&gt;) true", said)
    assert "exactly one other run" in cli("compare", first, "model.onnx").stderr
    assert cli("compare", first, second, "--gate").returncode == 2


def test_names_stay_text_in_every_form(bench):
    name = "<b>@all | [red]*x*"
    bench.configure(models=2, devices=1)
    config = bench.folder / "dgcloud.toml"
    config.write_text(config.read_text().replace("m1", name))
    results = compare(bench)
    assert name in api.report(results, "text", project=bench.folder)
    assert "<b>@all" not in api.report(results, "html", project=bench.folder)
    assert r"&lt;b&gt;@&#8203;all \| \[red\]\*x\*" in api.report(results, "markdown", project=bench.folder)


def test_no_side_is_the_fastest_while_the_clock_missed_ones_work(bench):
    bench.farm.phone = LibraryPhone()
    results = compare(bench, "model.onnx", libraries=["onnx=9.0", "onnx=7.0", "onnx=1.0"])
    results.results[2].flags.append("unfinished")
    assert not any(side.fastest or side.tied for side in ranked_sides(results.results[:3], {}, GatePolicy()))


def test_with_json_and_a_file_each_gets_its_own_form(cli, project):
    models.onnx_model(project / "a.onnx")
    models.onnx_model(project / "b.onnx", seed=1)
    (project / "dgcloud.toml").write_text(BRIEF)
    done = cli("compare", "a.onnx", "b.onnx", "--json", "--out", "page.html")
    assert len(json.loads(done.stdout)["comparison"]) == 2
    assert "<svg" in (project / "page.html").read_text(encoding="utf-8")


def test_a_narrow_terminal_loses_the_lesser_figures_first(project):
    models.onnx_model(project / "a.onnx")
    models.onnx_model(project / "b.onnx", seed=1)
    (project / "dgcloud.toml").write_text(BRIEF)
    results = api.compare("a.onnx", "b.onnx", project=project)
    console = Console(file=io.StringIO(), width=80)
    terminal.draw_results(console, results, stored=False)
    titles = console.file.getvalue().splitlines()[1]
    assert "SNR dB" in titles and "top-1" not in titles
