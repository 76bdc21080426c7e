import json
import re

import pytest

from dgcloud.errors import UsageError
from tests.support.logs import samples
from tests.support.logs.logcats import NOISE, WITH_PIDS, Message, logcat, with_noise
from tests.support.logs.samples import TFLITE, benchmark, benchmark_data, instrumented


def figures(result):
    return result.latency_ms.model_dump(exclude_none=True)


def without_sources(results):
    return [result.model_copy(update={"source": None}) for result in results.results]


@pytest.mark.parametrize("name", samples.EVERY_FORMAT)
def test_every_format_reads_the_same_inside_every_logcat(extracted, name):
    text = samples.EVERY_FORMAT[name]
    bare = extracted(text)
    assert bare.complete
    for style in [*WITH_PIDS, "studio-export"]:
        for messages in (with_noise(text), [Message(text.strip("\n"))]):
            if style == "long" and len(text) > 4000:
                continue
            inside = extracted(logcat(style, messages))
            assert (without_sources(inside), inside.problems) == (without_sources(bare), []), style


@pytest.mark.parametrize("name", samples.EVERY_FORMAT)
def test_two_runs_in_one_file_are_two_results(extracted, name):
    text = samples.EVERY_FORMAT[name]
    assert without_sources(extracted(text + text)) == without_sources(extracted(text)) * 2


@pytest.mark.parametrize("name", ["tflite", "firebase-report", "firebase-csv", "depthgauger", "micro-bundle"])
def test_a_log_cut_in_a_number_gives_no_wrong_mean_or_median(extracted, name):
    text = samples.EVERY_FORMAT[name].partition("INFO: Profiling")[0]
    whole = extracted(text).results[0].latency_ms
    for digit in re.finditer(r"\d(?=\d\d?\D)", text):
        for result in extracted(text[: digit.end()]).results:
            if result.latency_ms and result.metric != "loads":
                assert result.latency_ms.mean in (None, whole.mean), text[: digit.end()]
                assert result.latency_ms.median in (None, whole.median), text[: digit.end()]


def test_a_bare_log_appended_to_a_long_logcat_is_one_run(extracted):
    text = TFLITE.replace("INFO: Created", "INFO: Something else.\n" * 400 + "INFO: Created")
    assert without_sources(extracted(logcat("long", NOISE) + text)) == without_sources(extracted(TFLITE))


class TestBenchmarkModel:
    def test_the_timed_loop_is_the_result(self, extracted):
        (result,) = extracted(TFLITE + samples.TFLITE_PROFILE).results
        assert figures(result) == {
            "count": 110,
            "min": 8.2,
            "median": 8.65,
            "mean": 8.8673,
            "max": 12.1,
            "stddev": 0.64,
        }
        assert (result.model, result.scenario) == ("/data/local/tmp/net.tflite", "xnnpack_4threads")
        assert (result.load_ms, result.first_ms, result.model_size_bytes) == (31.5, 15.0, 4_250_000)
        assert (result.memory.loaded_bytes, result.memory.peak_bytes) == (14.25 * 2**20, 15.5 * 2**20)
        assert (result.backend.delegated_nodes, result.backend.total_nodes) == (30, 32)
        assert [(each.op_type, each.mean_ms, each.percent) for each in result.profile] == [
            ("Convolution (NHWC, F32) IGEMM", 6.6, 75.0),
            ("SOFTMAX", 2.2, 25.0),
        ]

    def test_a_mean_is_not_a_median(self, extracted):
        (result,) = extracted(samples.TFLITE_1).results
        assert (result.latency_ms.mean, result.latency_ms.median, result.first_ms) == (2449.49, None, 2600.0)
        assert result.scenario == "cpu_1thread"

    def test_a_single_inference(self, extracted):
        summary = "Inference timings in us: Init: 5, First inference: 900, Warmup (avg): 900, Inference (avg): 178\n"
        (result,) = extracted("count=1 curr=900\ncount=1 curr=178\n" + summary).results
        assert figures(result) == {"count": 1, "min": 0.178, "mean": 0.178, "max": 0.178}

    def test_the_warm_up_is_never_taken_for_the_result(self, extracted):
        lines = TFLITE.splitlines(keepends=True)
        (dropped,) = extracted("".join(line for line in lines if "count=110" not in line)).results
        assert figures(dropped) == {"mean": 8.8673}
        cut = extracted("".join(lines[:11]))
        assert (cut.results[0].latency_ms, cut.problems[0].kind) == (None, "cut_off")

    def test_litert_block_is_in_milliseconds_and_yields_to_exact_figures(self, extracted):
        (block,) = extracted(samples.LITERT_BLOCK).results
        assert figures(block) == {"count": 110, "min": 8.2, "mean": 8.87, "max": 12.1, "stddev": 0.64}
        assert (block.load_ms, block.memory.peak_bytes) == (120.5, 15.5 * 2**20)
        (both,) = extracted(TFLITE.partition("INFO: Inference timings")[0] + samples.LITERT_BLOCK).results
        assert (both.latency_ms.mean, both.latency_ms.median) == (8.8673, 8.65)

    def test_a_failure_and_then_a_success(self, extracted):
        results = extracted(samples.TFLITE_GPU_FAILURE + TFLITE)
        assert [(each.scenario, each.status) for each in results.results] == [
            ("gpu", "failed"),
            ("xnnpack_4threads", "ok"),
        ]
        assert results.results[0].backend.observed == "unverified"
        (problem,) = results.problems
        assert problem.kind == "delegate_failure" and "Batch size mismatch" in problem.message

    def test_an_error_line_may_be_harmless(self, extracted):
        assert extracted(
            TFLITE.replace("INFO: Created", "ERROR: Following operations are not supported\nINFO: Created")
        ).complete

    def test_failed_inferences_have_no_time(self, extracted):
        (result,) = extracted(TFLITE + "ERROR: Benchmarking failed.\n").results
        assert (result.status, result.latency_ms) == ("failed", None)

    @pytest.mark.parametrize(
        "evidence",
        ["", "Though NNAPI delegate is explicitly applied, the model graph will not be executed by the delegate.\n"],
    )
    def test_a_fall_back_is_filed_under_what_ran(self, extracted, evidence):
        results = extracted(TFLITE.replace("INFO: Loaded model", f"INFO: Use NNAPI: [1]\n{evidence}INFO: Loaded model"))
        (result,) = results.results
        assert (result.scenario, result.backend.requested) == ("xnnpack_4threads", "nnapi")
        assert "ran on the CPU" in results.warnings[0]

    def test_two_processes_at_once_stay_apart(self, extracted):
        pairs = zip(TFLITE.split("\n"), samples.TFLITE_1.split("\n") + [""] * 9, strict=False)
        messages = [each for new, old in pairs for each in (Message(new, pid=10), Message(old, pid=11))]
        results = extracted(logcat("threadtime", messages))
        assert [result.latency_ms.mean for result in results.results] == [8.8673, 2449.49]

    def test_a_sweeps_summary_adds_only_what_is_new(self, extracted):
        summary = (
            "cpu w/ 4 threads (xnnpack): count=110 first=9400 curr=8800 min=8200 max=12100 avg=8867.3 std=640\n"
            "                  gpu-fp16: count=90 first=4000 curr=4100 min=3900 max=4400 avg=4050 std=80\n"
            "            nnapi(qti-dsp):  failed!\n"
        )
        results = extracted(TFLITE + summary).results
        assert [(each.scenario, each.status) for each in results] == [
            ("xnnpack_4threads", "ok"),
            ("gpu_fp16", "ok"),
            ("nnapi_qti-dsp", "failed"),
        ]


class TestFirebaseApp:
    def test_report(self, extracted):
        (result,) = extracted(samples.FIREBASE_REPORT).results
        assert (result.scenario, figures(result), result.load_ms) == ("xnnpack_4threads", {"mean": 8.8673}, 31.5)

    def test_failed_report(self, extracted):
        results = extracted(
            '{"name": "TFLite benchmark", "benchmark config": "gpu_fp16", "status": "TFLite delegate error"}'
        )
        assert (results.results[0].status, results.problems[0].kind) == ("failed", "delegate_failure")

    def test_csv_as_written_and_as_a_spreadsheet_saves_it(self, extracted):
        for text in (samples.FIREBASE_CSV, samples.FIREBASE_CSV.replace(",", ";").replace(".", ",")):
            (result,) = extracted(text).results
            assert figures(result) == {"min": 8.2, "mean": 8.8673, "max": 12.1, "stddev": 0.64}

    def test_a_row_of_totals_is_no_result(self, extracted):
        assert len(extracted(samples.FIREBASE_CSV + "Total" + ",1" * 16).results) == 1

    def test_an_ambiguous_number_is_refused_with_its_line(self, extracted):
        with pytest.raises(UsageError, match="line 2: inference_min is '8,200'"):
            extracted(samples.FIREBASE_CSV.replace(",8200,", ',"8,200",'))

    def test_log_report_and_csv_of_one_run_are_one_result(self, extracted):
        (result,) = extracted(TFLITE + samples.FIREBASE_REPORT, samples.FIREBASE_CSV).results
        assert result.latency_ms.count == 110


class TestDepthGauger:
    def test_warm_up_is_dropped_and_percentiles_are_recomputed(self, extracted):
        (result,) = extracted(samples.DEPTHGAUGER).results
        assert (result.samples_ms, result.latency_ms.median, result.load_ms) == ([3, 1, 2], 2, 31)

    def test_a_cut_line_is_never_a_shorter_sample(self, extracted):
        results = extracted(samples.DEPTHGAUGER.partition(",1,2]")[0])
        assert (results.results[0].status, results.results[0].latency_ms) == ("failed", None)
        assert "Logcat cuts" in results.problems[0].message

    def test_the_test_class_names_the_runtime(self, extracted):
        started = Message("started: calls(com.microsoft.depthgauger.benchmark.OnnxBenchmark)", "TestRunner")
        (result,) = extracted(logcat("time", [started, Message(samples.DEPTHGAUGER, "System.out")]), model="lm").results
        assert (result.model, result.scenario) == ("lm", "onnx")


class TestAndroidx:
    @pytest.mark.parametrize(
        ("shown", "min_ms"),
        [("6,722,302", 6.722302), ("6.722.302", 6.722302), ("6\u202f722\u202f302", 6.722302), ("44.2", 4.42e-5)],
    )
    def test_the_consoles_figure_is_a_minimum_in_any_locale(self, extracted, shown, min_ms):
        (result,) = extracted(f"benchmark:   {shown} ns Sort.quick\n").results
        assert (result.model, figures(result)) == ("Sort.quick", {"min": min_ms})

    def test_macro_console_gives_times_only(self, extracted):
        start, frames = extracted(samples.MACRO_CONSOLE).results
        assert (start.model, start.metric) == ("Startup_cold[mode=Full]", "timeToInitialDisplayMs")
        assert figures(start) == {"count": 3, "min": 1204.5, "median": 1250.0, "max": 1300.1}
        assert figures(frames) == {"median": -4.2, "p90": 1.5}

    def test_a_summary_pasted_from_a_page_or_into_a_comment(self, extracted):
        commented = "".join(f" * {line}\n" for line in samples.MACRO_CONSOLE.splitlines())
        for text in (samples.MACRO_CONSOLE.replace(" ", "\xa0"), commented):
            assert without_sources(extracted(text)) == without_sources(extracted(samples.MACRO_CONSOLE))

    def test_macro_bundle_has_exact_figures_under_the_consoles_names(self, extracted):
        bundle = {
            "android.studio.v2display.benchmark": samples.MACRO_CONSOLE,
            "frame_overrun_millis_p50": -4.213,
            "time_to_initial_display_millis_median": 1250.04,
        }
        results = extracted(instrumented(bundle, "com.acme.Startup", "cold[mode=Full]")).results
        assert [(each.metric, each.latency_ms.median) for each in results] == [
            ("timeToInitialDisplayMs", 1250.04),
            ("frameOverrunMs", -4.213),
        ]

    def test_suppressed_errors_become_flags(self, extracted):
        display = "\nWARNING: Running on Emulator\n\n  5,412   ns    EMULATOR_DEBUGGABLE_Sort.quick"
        bundle = {"EMULATOR_DEBUGGABLE_time_nanos_median": 5721.5, "android.studio.display.benchmark": display}
        (result,) = extracted(instrumented(bundle, test="quick")).results
        assert (result.flags, result.latency_ms.median) == (["emulator", "debuggable"], 0.0057215)

    @pytest.mark.parametrize(
        "line",
        [
            "Sort.quick[Metric (timeNs) results: median 1055.5, min 1000.5, max 1110.5, standardDeviation: 3]count=9",
            "Sort.quick[Stats for timeNs: median 1055.5, min 1000.5, max 1110.5, mean 1055.5, standardDeviation: 36.0]",
            "Sort.quick Summary: median=1055.5ns, mean=1055ns, min=1000.5ns, stddev=36ns, count=9",
        ],
    )
    def test_logcat_summaries_name_the_samples_before_them(self, extracted, line):
        (result,) = extracted(samples.MICRO_LOGCAT + line).results
        assert (result.model, result.latency_ms.median, result.latency_ms.count) == ("Sort.quick", 0.0010555, 12)

    @pytest.mark.parametrize("style", [style for style in WITH_PIDS if style != "thread"])  # It has no tags.
    def test_a_throttled_try_is_discarded_and_the_runner_names_the_test(self, extracted, style):
        started = Message("started: quick(com.acme.Sort)", "TestRunner")
        messages = [
            started,
            Message("timeNs[ 0:10]: 9999 9999", "Benchmark"),
            Message(samples.MICRO_LOGCAT, "Benchmark"),
        ]
        (result,) = extracted(logcat(style, messages)).results
        assert (result.model, result.latency_ms.count) == ("Sort.quick", 12)

    def test_dropped_samples_are_a_problem(self, extracted):
        results = extracted(samples.MICRO_LOGCAT.replace("[10:20]", "[20:30]"))
        assert (results.results, results.problems[0].kind) == ([], "damaged_record")

    def test_one_measurement_in_four_outputs_is_one_result(self, extracted):
        (result,) = extracted(
            samples.MICRO_LOGCAT + samples.MICRO_BUNDLE, samples.MICRO_CONSOLE, benchmark_data()
        ).results
        assert (result.device, result.latency_ms.count, result.latency_ms.min) == ("Pixel 8", 12, 0.0010005)

    def test_other_figures_are_another_measurement(self, extracted):
        assert len(extracted(samples.MICRO_BUNDLE, benchmark_data(benchmark(runs=[2000, 2100]))).results) == 2

    def test_tests_of_one_name_stay_apart(self, extracted):
        classes = ["com.acme.Sort", "com.acme.Search", "com.acme.old.Sort"]
        results = extracted(benchmark_data(*(benchmark("run", name) for name in classes))).results
        assert [each.model for each in results] == ["com.acme.Sort.run", "Search.run", "com.acme.old.Sort.run"]

    def test_parameters_that_the_name_lacks_are_the_scenario(self, extracted):
        (result,) = extracted(benchmark_data(benchmark("run", params={"size": 3, "mode": "cold"}))).results
        assert result.scenario == "mode=cold,size=3"

    def test_drift_is_flagged(self, extracted):
        (result,) = extracted(benchmark_data(benchmark(runs=[196e6 + 4.1e6 * step for step in range(50)]))).results
        assert result.flags == ["drift"]

    @pytest.mark.parametrize(
        ("text", "said"),
        [
            (benchmark_data()[:-40], r"cut off or damaged .*at line \d+"),
            (benchmark_data(benchmark(runs=[float("nan")])), "timeNs of Sort.quick.*minimum"),
        ],
    )
    def test_a_damaged_file_is_refused_with_the_place(self, extracted, text, said):
        with pytest.raises(UsageError, match=said):
            extracted(text)

    def test_another_tools_benchmarks_are_not_results(self, extracted):
        google_benchmark = {"context": {"num_cpus": 8}, "benchmarks": [{"name": "BM_sort", "real_time": 5}]}
        assert extracted(json.dumps(google_benchmark)).problems[0].kind == "no_results"
