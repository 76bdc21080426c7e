"""onnxruntime_perf_test, ExecuTorch's benchmark app, refused delegates and parts of tombstones."""

import json

import pytest

from tests.support.logs import samples
from tests.support.logs.logcats import NOISE, WITH_PIDS, Message, logcat

PERF_TEST = """\
Setting intra_op_num_threads to 2
Session creation time cost: 0.25 s
First inference time cost: 14 ms
Total inference time cost: 0.4 s
Total inference requests: 50
Average inference time cost total: 8.000000 ms
Total inference run time: 0.401 s
Number of inferences per second: 124.7
Avg CPU usage: 24 %
Peak working set size: 90000000 bytes
Avg CPU usage:24
Peak working set size:90000000
Runs:50
Min Latency: 7.5e-03 s
Max Latency: 0.0099 s
P50 Latency: 0.0079 s
P90 Latency: 0.0085 s
P95 Latency: 0.009 s
P99 Latency: 0.0099 s
P999 Latency: 0.0099 s
"""
EARLY_PERF_TEST = "Total time cost:0.4\nTotal iterations:50\nAverage time cost:8 ms\nMin Latency is 0.0075sec\n"
COMMAND = "+ adb shell ./onnxruntime_perf_test -I -e {} -x 2 -f batch:1 /data/local/tmp/net.onnx\n"


def test_perf_tests_summary_is_read(extracted):
    (result,) = extracted(PERF_TEST).results
    figures = {"count": 50, "min": 7.5, "median": 7.9, "mean": 8, "p90": 8.5, "max": 9.9}
    assert result.latency_ms.model_dump(exclude_none=True) == figures
    assert (result.load_ms, result.first_ms, result.memory.peak_bytes) == (250, 14, 90_000_000)
    assert (result.model, result.scenario, result.work.settings["num_threads"]) == ("unnamed", None, 2)


def test_each_release_and_each_run_is_a_result_of_its_own(extracted):
    without_percentiles = PERF_TEST.partition("Avg CPU usage:24")[0].replace("cost total", "cost")
    results = extracted(EARLY_PERF_TEST + without_percentiles + PERF_TEST.replace("to 2", "to 4")).results
    assert [(each.latency_ms.mean, each.latency_ms.min) for each in results] == [(8, 7.5), (8, None), (8, 7.5)]
    assert [each.variant for each in results] == ["num_threads default", "num_threads 2", "num_threads 4"]


def test_an_echoed_command_names_the_run_and_a_fall_back_is_the_cpus(extracted):
    nodes = "[W:onnxruntime:] number of nodes in the graph: 87 number of nodes supported by NNAPI: {}\n"
    preambles = [COMMAND.format("xnnpack"), *(COMMAND.format("nnapi") + nodes.format(taken) for taken in (53, 0))]
    document = extracted("".join(preamble + PERF_TEST for preamble in preambles))
    assert [(each.scenario, each.backend.observed) for each in document.results] == [
        ("xnnpack_2threads", "unverified"),
        ("nnapi", "nnapi"),
        ("cpu_2threads", "cpu"),
    ]
    assert {(each.model, each.work.settings["dimensions"]) for each in document.results} == {
        ("/data/local/tmp/net.onnx", "batch:1")
    }
    assert "nnapi was asked for" in document.warnings[0]


def test_requests_in_parallel_are_other_work(extracted):
    results = extracted(PERF_TEST + PERF_TEST.replace("run time: 0.401", "run time: 0.1")).results
    assert [each.work.settings["concurrent"] for each in results] == [False, True]


@pytest.mark.parametrize(
    ("ending", "kind"),
    [(PERF_TEST.partition("00000 ms")[0], "cut_off"), ("Run failed:failed to initialize.\n", "benchmark_failed")],
)
def test_a_perf_test_that_did_not_finish_is_a_failure(extracted, ending, kind):
    document = extracted(PERF_TEST + ending)
    assert [each.status for each in document.results] == ["ok", "failed"]
    assert not document.complete and document.problems[0].kind == kind


def test_other_programs_talk_of_time_is_no_result(extracted):
    document = extracted(samples.TFLITE + "Total time cost: 3 s\nRun failed: no network\nsync time cost: 5 ms\n")
    assert document.complete and len(document.results) == 1


def app_figures(figures, name="mv2"):
    model = {"name": name, "backend": "xnnpack", "quantization": "q8"}
    device = {"device": "acme", "arch": "Phone 3", "os": "Android 15", "totalMem": 0, "availMem": 0}
    return [
        {"benchmarkModel": model, "metric": metric, "actualValue": value, "targetValue": 0.0, "deviceInfo": device}
        for metric, value in figures.items()
    ]


APP = app_figures(
    {"avg_inference_latency(ms)": 6.5, "trimmean_inference_latency(ms)": 6.25, "model_load_time(ms)": 30.0}
    | {"load_status": 0.0}
)


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(APP),
        json.dumps(APP, indent=2, sort_keys=True).encode("utf-16"),
        f"$ adb shell run-as org.pytorch.minibench cat files/benchmark_results.json\nGot {json.dumps(APP)}\ndone\n",
    ],
    ids=["plain", "indented", "printed"],
)
def test_executorchs_results_are_read(extracted, text):
    document = extracted(text)
    (result,) = document.results
    assert document.complete and result.key == ("mv2", "xnnpack_q8", "Phone 3", None)
    assert (result.latency_ms.mean, result.latency_ms.median, result.load_ms) == (6.5, None, 30)
    assert result.metrics == {"trimmed_mean_ms": 6.25}


@pytest.mark.parametrize("text", [json.dumps(APP + APP), json.dumps(APP) * 2, f"{json.dumps(APP)}\n" * 2], ids=range(3))
def test_joined_results_stay_apart(extracted, text):
    assert [each.load_ms for each in extracted(text).results] == [30, 30]


def test_a_language_models_figures(extracted):
    figures = {"load_status": 0, "llm_model_load_time(ms)": 900, "generate_time(ms)": 4000, "token_per_sec": 21.5}
    (result,) = extracted(json.dumps(app_figures(figures))).results
    assert (result.metric, result.latency_ms.mean, result.load_ms) == ("generate_time", 4000, 900)
    assert result.metrics == {"decode_tokens_per_sec": 21.5}


def test_the_time_of_a_model_that_did_not_load_is_no_result(extracted):
    document = extracted(json.dumps(app_figures({"avg_inference_latency(ms)": 0.01, "load_status": 20})))
    (result,) = document.results
    assert (result.status, result.latency_ms) == ("failed", None) and "error 20" in document.problems[0].message


def test_cut_off_results_are_named(extracted):
    assert extracted(json.dumps(APP)[:-40]).problems[0].kind == "cut_off"


def delegated(parameters, *lines):
    head = "STARTING!\nNum threads: [4]\nGraph: [m.tflite]\n" + "".join(f"Use {name}: [1]\n" for name in parameters)
    tail = "Inference timings in us: Init: 9, First inference: 8, Warmup (avg): 8, Inference (avg): 7\n"
    return head + "Loaded model m.tflite\n" + "".join(f"{line}\n" for line in lines) + tail


REFUSED = "Though {} delegate is explicitly applied, the model graph will not be executed by the delegate."
APPLIED = "Explicitly applied {} delegate, and the model graph will be completely executed by the delegate."
CREATED = "Created TensorFlow Lite XNNPACK delegate for CPU."


@pytest.mark.parametrize(
    ("text", "scenario", "warns"),
    [
        (delegated(["xnnpack"], REFUSED.format("XNNPACK")), "cpu_4threads", True),
        (delegated(["xnnpack"], CREATED, REFUSED.format("XNNPACK")), "cpu_4threads", True),
        (delegated(["xnnpack"], CREATED, APPLIED.format("XNNPACK")), "xnnpack_4threads", False),
        (delegated(["gpu", "xnnpack"], CREATED, *map(REFUSED.format, ["GPU", "XNNPACK"])), "cpu_4threads", True),
        (delegated(["gpu", "xnnpack"], APPLIED.format("GPU"), REFUSED.format("XNNPACK")), "gpu", False),
        (delegated(["gpu", "NNAPI"], APPLIED.format("GPU"), REFUSED.format("NNAPI")), "gpu", False),
        (delegated(["gpu", "NNAPI"], REFUSED.format("GPU"), APPLIED.format("NNAPI")), "nnapi", False),
    ],
    ids=range(7),
)
def test_a_run_is_filed_under_the_delegate_that_took_the_graph(extracted, text, scenario, warns):
    document = extracted(text)
    assert (document.results[0].scenario, bool(document.warnings)) == (scenario, warns)


FATAL = Message("Fatal signal 4 (SIGILL), code 1 (ILL_ILLOPC) in tid 71 (pool-1), pid 70", "libc", 70, "F")
SIGNAL = "signal 4 (SIGILL), code 1 (ILL_ILLOPC), fault addr 0x20\n    x0  0000000000000000\n"
BACKTRACE = """\
backtrace:
      #00 pc 00000000000b0000  /apex/com.android.runtime/lib64/bionic/libc.so (memcpy+8)
      #01 pc 00000000000a0000  /data/app/~~a==/com.acme.eyes-b==/base.apk!libengine.so (offset 0x4000)"""


@pytest.mark.parametrize("style", WITH_PIDS)
@pytest.mark.parametrize(
    ("messages", "fate"),
    [
        ([FATAL, Message(SIGNAL + BACKTRACE, "DEBUG", 90, "F")], "died of signal 4 (SIGILL)"),
        ([FATAL, Message(BACKTRACE, "DEBUG", 90, "F")], "died of signal 4 (SIGILL)"),
        ([Message(SIGNAL + BACKTRACE, "DEBUG", 90, "F")], "died of signal 4 (SIGILL)"),
        ([Message(BACKTRACE, "DEBUG", 90, "F")], "crashed"),
    ],
    ids=range(4),
)
def test_a_backtrace_needs_no_header(extracted, style, messages, fate):
    crash, no_results = extracted(logcat(style, [*NOISE, *messages])).problems
    assert (crash.kind, crash.message) == ("native_crash", f"com.acme.eyes {fate} in libengine.so")
    assert no_results.kind == "no_results"


def test_the_play_consoles_backtrace(extracted):
    text = (
        "pid: 0, tid: 5 >>> com.acme.eyes <<<\n\nbacktrace:\n  #00  pc 0x00000000000a0000  /data/x/libengine.so (f+4)"
    )
    assert extracted(text).problems[0].message == "com.acme.eyes crashed in libengine.so"


def test_a_live_processs_dump_and_another_apps_backtrace_are_no_causes(extracted):
    dump = '"main" sysTid=70\n' + BACKTRACE.partition("\n")[2]
    assert [problem.kind for problem in extracted(dump).problems] == ["no_results"]
    messages = [Message(samples.TFLITE, "tflite"), Message(SIGNAL + BACKTRACE, "DEBUG", 90, "F")]
    assert extracted(logcat("threadtime", messages)).complete


def test_stored_results_are_read_whatever_the_order_of_their_keys(extracted):
    document = json.loads(extracted(PERF_TEST).model_dump_json())
    for key in document:
        (result,) = extracted(json.dumps({key: document[key]} | document, indent=1)).results
        assert result.latency_ms.mean == 8


def test_a_log_of_json_lines_with_such_a_key_is_still_a_log(extracted):
    assert extracted('{"created_at": 1, bad}\n{"created_at": 2}\n' + PERF_TEST).complete
