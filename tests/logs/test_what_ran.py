"""An imported result is named for the back end that ran, and different work is never one cell."""

import json

import pytest

from dgcloud.logs.extract import extract
from dgcloud.schema.work import work_changes
from tests.logs.test_other_runtimes import PERF_TEST
from tests.support import needs

SUMMARY = PERF_TEST.partition("\n")[2]
QNN = "[{}:onnxruntime:, qnn_execution_provider.cc:1 GetCapability] {}"
PLACED = "[V:onnxruntime:, session_state.cc:1 Verify] {} placed on [{}ExecutionProvider]. Number of nodes: 9"
BLOCK = """\
========== BENCHMARK RESULTS ==========
INFO: [benchmark_litert_model.h:1] Signature name:       {}
INFO: [benchmark_litert_model.h:2] Model initialization: 3.00 ms
INFO: [benchmark_litert_model.h:3] Inference (avg):      {}.00 ms (50 runs)
"""
LITERT = f"""\
INFO: STARTING!
INFO: Log parameter values verbosely: [0]
INFO: Loading model from: m.tflite
INFO: Created TensorFlow Lite XNNPACK delegate for CPU.
{BLOCK}"""


def run(arguments, *lines):
    return "\n".join([f"$ ./onnxruntime_perf_test {arguments}", *lines, SUMMARY])


@pytest.mark.parametrize(
    ("log", "scenario", "observed"),
    [
        (run("--plugin_eps QNNExecutionProvider m.onnx"), "qnn", "unverified"),
        (run("--plugin_eps='OpenVINOExecutionProvider;CPUExecutionProvider' m.onnx"), "openvino", "unverified"),
        (run("-eqnn m.onnx"), "qnn", "unverified"),
        (run("m.onnx --e=qnn -C 'session.disable_cpu_ep_fallback|1'"), "qnn", "qnn"),
        (run("-e qnn $MODEL"), "qnn", "unverified"),
        (run("-I \\", "> -e nnapi \\", "> m.onnx"), "nnapi", "unverified"),
        (
            run("m.onnx", "[Plugin EP] EP Device [Index: 1, Name: WebGpuExecutionProvider] has been added to session."),
            "webgpu",
            "unverified",
        ),
        (run("-e qnn m.onnx", QNN.format("E", "QNN SetupBackend failed: no device")), "cpu", "cpu"),
        (QNN.format("E", "Unable to load the back end") + "\n" + SUMMARY, "cpu", "cpu"),
        (run("-e qnn m.onnx", QNN.format("W", "Slice is not supported")), "qnn", "unverified"),
        (run("-e cuda m.onnx", "[W:onnxruntime:] Failed to create CUDAExecutionProvider."), "cpu", "cpu"),
        (run("-e nnapi m.onnx", "[W:onnxruntime:] All ops will fallback to CPU EP, because"), "cpu", "cpu"),
        (
            run("-e qnn m.onnx", QNN.format("I", "nodes in the graph: 9, number of nodes supported by QNN: 0")),
            "cpu",
            "cpu",
        ),
        (run("-e xnnpack m.onnx", PLACED.format("All nodes", "CPU"), *["noise"] * 20_000), "cpu", "cpu"),
        (run("-e qnn m.onnx", PLACED.format("Node(s)", "CPU"), PLACED.format("Node(s)", "QNN")), "qnn", "qnn"),
        (run("-e tensorrt m.onnx", PLACED.format("All nodes", "CUDA")), "cuda", "cuda"),
    ],
    ids=range(16),
)
def test_perf_test_is_filed_under_the_provider_that_ran(extracted, log, scenario, observed):
    document = extracted(log + run("m.onnx"))
    result, next_result = document.results
    assert (result.scenario, result.backend.observed) == (scenario, observed)
    assert bool(document.warnings) == (result.backend.requested != scenario)
    assert (next_result.scenario, next_result.backend) == ("cpu", None)


@pytest.mark.parametrize(
    ("arguments", "model"),
    [
        ("-u saved.onnx -I m.onnx", "m.onnx"),
        ("-I m.ort -u saved.ort result.txt", "m.ort"),
        ("-C 'ep.context_file_path|ctx.onnx' m.onnx", "m.onnx"),
        ("--compile_ep_context --compile_model_path ctx.onnx m.onnx | tee log.onnx", "m.onnx"),
        (r'-I "C:\my models\m.onnx"', r"C:\my models\m.onnx"),
        (r'-i \"a|1 b|2\" /data/m.onnx" > log', "/data/m.onnx"),
        ("-I m.onnx; echo done", "m.onnx"),
    ],
)
def test_the_model_is_the_file_that_was_run(extracted, arguments, model):
    assert extracted(run(arguments)).results[0].model == model


@pytest.mark.parametrize("flags", ["-A", "-P", "-x 4", "-z", "--data_shape x:[1,3]", "-p out", "--new_flag=1", "-o=1"])
def test_any_flag_that_may_change_the_work_sets_a_run_apart(extracted, flags):
    plain, other = extracted(run("m.onnx") + run(f"{flags} m.onnx")).results
    assert work_changes(plain.work, other.work) and plain.variant != other.variant


def test_run_counts_and_saved_files_do_not(extracted):
    plain, other = extracted(run("m.onnx") + run("-m times -r 9 -s -e cpu -x 0 -u o.onnx m.onnx out.txt")).results
    assert (plain.key, plain.work) == (other.key, other.work)


@pytest.mark.parametrize(("log", "prefix"), [(LITERT, "xnnpack:"), (BLOCK, "")], ids=["whole", "blocks"])
def test_each_signature_is_a_cell(extracted, log, prefix):
    results = extracted(log.format("encode", 7) + log.format("decode", 2)).results
    assert [(each.scenario, each.latency_ms.mean) for each in results] == [
        (f"{prefix}encode", 7),
        (f"{prefix}decode", 2),
    ]


@pytest.mark.parametrize("name", ["serving_default", "<placeholder signature>", ""])
def test_a_models_main_signature_keeps_the_cell_of_builds_that_do_not_state_it(extracted, name):
    log = LITERT.format(name, 7)
    stated, unstated = extracted(log + log.replace("Signature name", "Other")).results
    assert (stated.key, stated.work) == (unstated.key, unstated.work)


def test_an_import_from_before_other_flags_were_read_is_still_the_baseline(cli, project):
    (project / "log").write_text(run("-e qnn -A -x 2 -i 'a|1' -C 'session.disable_cpu_ep_fallback|1' m.onnx"))
    earlier = json.loads(cli("extract", "log", "--json").stdout)
    earlier["results"][0]["backend"]["observed"] = "unverified"
    earlier["results"][0]["work"]["settings"] = {
        "ran_as": "shell",
        "num_threads": None,
        "optimization_level": None,
        "dimensions": None,
        "provider_options": "a|1",
        "session_config": "session.disable_cpu_ep_fallback|1",
        "concurrent": False,
    }
    baselines = []
    for number in range(5):
        earlier["results"][0]["latency_ms"]["median"] += 0.001
        (project / f"{number}.json").write_text(json.dumps(earlier))
        baselines += ["--baseline", f"{number}.json"]
    cli("extract", "log", "--save")
    (cell,) = json.loads(cli("gate", *baselines, "--json").stdout)["cells"]
    assert cell["outcome"] == "pass"


@pytest.mark.parametrize(
    ("case", "cells"),
    [
        ("perf-test-plugin-provider", [("net.onnx", "qnn")]),
        ("perf-test-qnn-setup-failed", [("a.onnx", "cpu")]),
        ("perf-test-optimised-copy", [("net.onnx", "cpu"), ("big.onnx", "cpu")]),
        ("litert-two-signatures", [("llm.tflite", "xnnpack:decode"), ("llm.tflite", "xnnpack:prefill_128")]),
    ],
)
def test_logs_from_public_reports(case, cells):
    document = extract([needs.shared("corpus") / "reports" / case / "run.log"])
    assert [(each.model, each.scenario) for each in document.results] == cells
    assert document.complete and bool(document.warnings) == ("failed" in case)


@pytest.mark.parametrize(
    "ending",
    [
        "Segmentation fault (core dumped)",
        "terminate called after throwing an instance of 'Ort::Exception'",
        "QNN is not supported in this build",
        "/system/bin/sh: ./onnxruntime_perf_test: can't execute: Permission denied",
        'CANNOT LINK EXECUTABLE "./onnxruntime_perf_test": library "libonnxruntime.so" not found',
    ],
)
def test_a_perf_test_that_died_fails_and_lends_its_name_to_no_other_run(extracted, ending):
    document = extracted(f"$ ./onnxruntime_perf_test -e qnn bad.onnx\n{ending}\n$ ./on_cpu.sh\n{SUMMARY}")
    named = {(each.model, each.scenario, each.status) for each in document.results}
    assert named == {("bad.onnx", "qnn", "failed"), ("unnamed", None, "ok")} and not document.complete


def test_a_command_that_is_only_echoed_or_crashes_after_its_summary_has_not_failed(extracted):
    log = "Run ./onnxruntime_perf_test m.onnx\n" + run("m.onnx", "libcdsprpc.so: not found") + "Aborted\n"
    assert [each.status for each in extracted(log).results] == ["ok"]


def test_commands_that_are_all_echoed_first_name_no_run(extracted):
    """As a CI job prints its script."""
    log = "./onnxruntime_perf_test -e cpu m.onnx\n" + run("-e qnn m.onnx") + SUMMARY
    assert [(each.scenario, each.backend) for each in extracted(log).results] == [(None, None)] * 2


def test_a_variable_is_no_providers_name(extracted):
    assert extracted(run("-e $PROVIDER m.onnx")).results[0].scenario is None


def test_runs_on_other_cores_are_other_cells(extracted):
    log = "".join(run("m.onnx").replace("$ ", f"$ {before}", 1) for before in ("", "taskset f0 ", "taskset -a 0f "))
    assert [each.variant for each in extracted(log).results] == ["taskset default", "taskset f0", "taskset 0f"]


def test_a_gpu_that_fell_back_to_opengl_is_another_cell(extracted):
    on_gpu = "Replacing 9 out of 9 node(s) with delegate (TfLiteGpuDelegateV2)\nINFO: Initialized {}-based API."
    log = LITERT.replace("Created TensorFlow Lite XNNPACK delegate for CPU.", on_gpu)
    results = extracted(log.format("OpenCL", "", 7) + log.format("OpenGL", "", 9)).results
    assert [each.variant for each in results] == ["gpu_api OpenCL", "gpu_api OpenGL"]
