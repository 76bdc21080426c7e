"""Running and reporting `compare`: real models on the host, and scripted times on a farm in memory."""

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
from dgcloud.farms.port import open_farm
from dgcloud.report import terminal
from dgcloud.runs.pinning import accept_runs
from dgcloud.runs.run import Run
from dgcloud.runs.submit import Submission, submit
from dgcloud.schema.acceptance import Signature
from dgcloud.suite.request import SuiteRequest
from tests.support import models, needs
from tests.support.phone.scripted import ScriptedPhone
from tests.support.runs.comparing import LibraryPhone, compare
from tests.support.runs.fakes import Heard

BRIEF = "[timing]\nnum_runs = 5\nmin_secs = 0\nwarmup_min_secs = 0\nload_runs = 1\npaired_blocks = 8\n"


def test_three_models_of_known_cost_are_ranked_on_the_host(cli, project, cpu_clock):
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
        (["model.onnx"], {"libraries": ["onnx=1.0", "onnx=2.0"], "scenarios": ["qnn"]}, "has no QNN"),
        (["model.onnx"], {"scenarios": ["cpu_1thread,qnn"]}, "has no QNN"),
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


def test_a_side_that_no_phone_can_run_is_in_no_job_and_is_never_the_reference(bench):
    results = compare(bench, "model.onnx", scenarios=["qnn,cpu_1thread,cpu_2threads"])
    plan = Run.open(bench.store, results.run_id).journal.plans["onnx"]
    assert [case.scenario for case in plan.cases] == ["cpu_1thread", "cpu_2threads"]
    assert {result.scenario for result in results.results if result.status == "unsupported"} == {"qnn"}
    assert {result.baseline.revision for result in results.results if result.pairs} == {"m0 / cpu_1thread"}


def test_two_builds_with_qnn_cannot_take_turns(bench):
    for name in ("one", "two"):
        (bench.folder / f"{name}.aar").write_text(name)
    with pytest.raises(UsageError, match="would both use the NPU"):
        compare(bench, "model.onnx", libraries=["onnx=one.aar", "onnx=two.aar"], scenarios=["qnn"])


def test_a_side_whose_input_java_cannot_pass_is_refused(bench):
    models.onnx_identity(bench.folder / "wide.onnx", "uint16", [2])
    with pytest.raises(UsageError, match="'x' is uint16"):
        compare(bench, "wide.onnx", scenarios=["cpu_1thread,cpu_2threads"])
    assert not bench.farm.jobs
