"""What imported results say of their work, which decides what the gate compares."""

import json

import pytest

from dgcloud.logs.extract import extract
from dgcloud.schema.work import work_changes
from tests.support import needs
from tests.support.logs import samples
from tests.support.logs.logcats import FORMATS, Message, logcat
from tests.support.logs.samples import benchmark, benchmark_data, instrumented

TIMINGS = samples.TFLITE[samples.TFLITE.index("INFO: The input model") :].replace("INFO: ", "")
HEADER = "Log parameter values verbosely: [0]\nGraph: [net.tflite]\n"
APP_STARTS = "Running TensorFlow Lite benchmark with args: --graph=net.tflite"
GPU = "Use gpu: [1]"
NNAPI = "Use NNAPI: [1]"
EXTERNAL = "External delegate path: [/data/libvendor.so]"

VERBOSE = """\
Log parameter values verbosely: [1]
Min num runs: [50]
Inter-run delay (seconds): [-1]
Number of prorated runs per second: [-1]
Num threads: [-1]
Use caching: [0]
Run w/o invoking kernels: [0]
Graph: [net.tflite]
Signature to run: []
Input layers: []
Input shapes: []
Input value ranges: []
Input value files: []
Allow fp16: [0]
Enable op profiling: [0]
Release dynamic tensor memory: [0]
Optimize memory usage for large tensors: [0]
Disable delegate clustering: [0]
#threads used for CPU inference: [-1]
Max number of delegated partitions: [0]
Min nodes per partition: [0]
Index of the first node that could be delegated: [0]
Index of the last node that could be delegated: [2147483647]
Number of GPU delegate invoke loop iterations: [-1]
Directory for delegate serialization: []
External delegate path: []
External delegate options: []
Use gpu: [{gpu}]
Allow lower precision in gpu: [1]
Enable running quant models in gpu: [1]
Prefer maximizing the throughput in gpu: [0]
GPU backend: []
Use Hexagon: [0]
Hexagon lib path: [/data/local/tmp]
Use NNAPI: [0]
Use xnnpack: [0]
xnnpack_force_fp16: [0]
xnnpack_weight_cache_file_path: []
"""
EARLY_BUILD = """\
Min num runs: [50]
Inter-run delay (seconds): [-1]
Num threads: [1]
Graph: [net.tflite]
Input layers: []
Input shapes: []
Use nnapi : [0]
Use legacy nnapi : [0]
Use gpu : [{gpu}]
Allow fp16 : [0]
"""


def run(*parameters, header=HEADER, start="STARTING!\n"):
    return start + header + "".join(f"{line}\n" for line in parameters) + "Loaded model net.tflite\n" + TIMINGS


def shaped(shapes, names="image"):
    return run(f"Input layers: [{names}]", f"Input shapes: [{shapes}]")


@pytest.fixture
def work(extracted):
    def of(text):
        (result,) = extracted(text).results
        return result.work

    return of


def variants(results):
    return [result.variant for result in results.results]


class TestBenchmarkModel:
    def test_inputs_have_their_names_and_shapes(self, work):
        inputs = work(shaped("1,128:1,4,8", "ids,mask")).inputs
        assert {name: tensor.shape for name, tensor in inputs.items()} == {"ids": [1, 128], "mask": [1, 4, 8]}

    def test_given_shapes_are_not_the_models_own(self, work):
        assert work_changes(work(run()), work(shaped("1,8"))) == ["input_shapes model -> given"]

    @pytest.mark.parametrize("header", [VERBOSE, EARLY_BUILD], ids=["verbose", "early"])
    def test_printed_defaults_equal_unprinted_ones(self, work, header):
        assert work(run(header=header.format(gpu=0))) == work(run())
        assert work(run(header=header.format(gpu=1))) == work(run(GPU))

    @pytest.mark.parametrize(
        ("delegate", "line", "change"),
        [
            ("", "#threads used for CPU inference: [4]", "num_threads 1 -> 4"),
            ("", "Signature to run: [decode]", "signature default -> decode"),
            ("", "Inter-run delay (seconds): [0.5]", "run_delay default -> 0.5"),
            ("", "Number of prorated runs per second: [30]", "run_frequency default -> 30"),
            ("", "Run w/o invoking kernels: [1]", "dry_run false -> true"),
            ("", "Enable op profiling: [1]", "enable_op_profiling false -> true"),
            ("", "Input value ranges: [ids,0,9]", "input_layer_value_range default -> ids,0,9"),
            ("", "Input value files: [ids:/tmp/a]", "input_layer_value_files false -> true"),
            ("", "xnnpack_force_fp16: [1]", "xnnpack_force_fp16 false -> true"),
            ("", "Extra flags for XNNPACK runtime: [8]", "xnnpack_runtime_flags default -> 8"),
            (GPU, "Max number of delegated partitions : [3]", "max_delegated_partitions default -> 3"),
            (GPU, "Allow lower precision in gpu: [0]", "gpu_precision_loss_allowed true -> false"),
            (GPU, "Enable running quant models in gpu: [0]", "gpu_experimental_enable_quant true -> false"),
            (GPU, "Prefer maximizing the throughput in gpu: [1]", "gpu_inference_for_sustained_speed false -> true"),
            (GPU, "GPU backend: [gl]", "gpu_backend default -> gl"),
            (GPU, NNAPI, "delegates gpu -> gpu+nnapi"),
            (NNAPI, "NNAPI execution preference: [low_power]", "nnapi_execution_preference default -> low_power"),
            (NNAPI, "nnapi accelerator name: [dsp] (Available: dsp,gpu)", "nnapi_accelerator_name default -> dsp"),
            (NNAPI, "Allow fp16 in NNAPI: [1]", "nnapi_allow_fp16 false -> true"),
            (EXTERNAL, "External delegate options: [b:2;a:1]", "external_delegate_options default -> a:1;b:2"),
        ],
    )
    def test_an_option_changes_the_work(self, work, delegate, line, change):
        assert work_changes(work(run(delegate)), work(run(delegate, line))) == [change]

    @pytest.mark.parametrize(
        "line",
        [
            "Min num runs: [500]",
            "Min warmup runs: [9]",
            "Max runs duration (seconds): [5]",
            "CSV File to export profiling data to: [/tmp/a.csv]",
            "Require full delegation: [1]",
            "GPU backend: [gl]",
        ],
    )
    def test_what_is_not_work(self, work, line):
        assert work(run(line)) == work(run())

    def test_an_external_delegate_is_known_by_its_file_and_not_its_folder(self, work):
        assert work(run(EXTERNAL.replace("/data", "/tmp"))) == work(run(EXTERNAL))
        assert work_changes(work(run(EXTERNAL)), work(run(EXTERNAL.replace("vendor", "other")))) == [
            "external_delegate libvendor.so -> libother.so"
        ]

    def test_a_label_in_lower_case_leaves_the_scenarios_name_alone(self, extracted):
        (result,) = extracted(run(NNAPI, "nnapi accelerator name: [dsp]")).results
        assert result.scenario == "nnapi"

    def test_no_default_is_claimed_without_the_parameters(self, work):
        assert work(TIMINGS) is None
        assert "input_shapes" not in work("STARTING!\n" + HEADER).settings

    def test_litert_2_does_not_print_its_accelerator_or_shapes(self, work):
        settings = work(run(header="Log parameter values verbosely: [0]\nNum threads: [2]\n")).settings
        assert settings["num_threads"] == 2
        assert settings.keys().isdisjoint({"delegates", "input_shapes"})

    def test_a_fall_back_did_the_cpus_work(self, work):
        refused = "Though GPU delegate is explicitly applied, the model graph will not be executed by the delegate."
        assert work_changes(work(run()), work(run(GPU, refused))) == []

    def test_litert_states_a_median_in_its_block(self, extracted):
        (result,) = extracted(samples.LITERT_BLOCK + "Inference (median):    8.61 ms\n").results
        assert result.latency_ms.median == 8.61


class TestRanAs:
    @pytest.mark.parametrize("style", FORMATS)
    @pytest.mark.parametrize("header", [HEADER, EARLY_BUILD.format(gpu=0)], ids=["recent", "early"])
    def test_only_the_way_it_ran_differs(self, work, style, header):
        in_app = [Message(APP_STARTS, "tflite_BenchmarkModelActivity"), Message(run(header=header, start=""))]
        app = work(logcat(style, in_app))
        shell = work(logcat(style, [Message(run(header=header))]))
        assert work_changes(app, shell) == ["ran_as app -> shell"]
        assert app.settings.keys() == work(run()).settings.keys()

    def test_a_logcat_of_tflites_tag_alone_shows_the_app_by_its_start(self, work):
        assert work(logcat("threadtime", [Message(run(start=""))])).settings["ran_as"] == "app"

    def test_standard_output_is_the_shells(self, work):
        assert work(samples.TFLITE.removeprefix("INFO: STARTING!\n")).settings["ran_as"] == "shell"

    def test_a_bare_excerpt_does_not_say(self, work):
        assert "ran_as" not in work(run(start="")).settings

    def test_later_runs_of_a_sweep_are_in_the_same_process(self, extracted):
        results = extracted(logcat("threadtime", [Message(run() + run(GPU, start=""))])).results
        assert [result.work.settings["ran_as"] for result in results] == ["shell", "shell"]

    @pytest.mark.parametrize("text", [samples.FIREBASE_REPORT, samples.FIREBASE_CSV], ids=["report", "csv"])
    def test_the_firebase_app_states_what_its_scenario_sets(self, work, text):
        assert work(text).settings == {"ran_as": "app", "num_threads": 4, "delegates": None}
        gpu = work(text.replace("xnnpack_4threads", "gpu_default_with_serialization")).settings
        assert (gpu["gpu_precision_loss_allowed"], gpu["delegate_serialization"]) == (False, True)
        assert work(text.replace("xnnpack_4threads", "custom")).settings == {"ran_as": "app"}

    def test_depthgauger_is_an_app(self, work):
        assert work(samples.DEPTHGAUGER).settings == {"ran_as": "app"}


class TestMergingAndVariants:
    def test_two_shapes_are_named(self, extracted):
        results = extracted(shaped("1,3,64,64") + shaped("1,3,8,8") + run())
        assert variants(results) == ["input [1, 3, 64, 64]", "input [1, 3, 8, 8]", "the model's own shapes"]
        assert len({result.key for result in results.results}) == 1

    def test_only_what_differs_is_named(self, extracted):
        assert variants(extracted(shaped("1,8:1", "ids,n"), shaped("1,64:1", "ids,n"))) == ["ids [1, 8]", "ids [1, 64]"]
        assert variants(extracted(run(GPU, "GPU backend: [gl]") + run(GPU))) == [
            "gpu_backend gl",
            "gpu_backend default",
        ]

    def test_repeats_and_other_scenarios_have_no_variant(self, extracted):
        assert variants(extracted(shaped("1,8") * 2 + run(GPU))) == [None, None, None]

    def test_renamed_inputs_are_no_variant(self, extracted):
        assert variants(extracted(shaped("1,8", "a") + shaped("1,8", "b"))) == [None, None]

    def test_equal_figures_do_not_join_different_work(self, extracted):
        two_threads = samples.FIREBASE_REPORT.replace("4threads", "2threads")
        assert len(extracted(samples.TFLITE + two_threads).results) == 2

    def test_a_report_outweighs_a_default_whose_line_logcat_dropped(self, extracted):
        log = samples.TFLITE.replace("INFO: Num threads: [4]\n", "")
        (result,) = extracted(log + samples.FIREBASE_REPORT).results
        assert result.work.settings["num_threads"] == 4

    def test_a_report_joins_the_log_of_its_fall_back(self, extracted):
        log = run(GPU, "Could not create GPU delegate.")
        (result,) = extracted(log + samples.FIREBASE_REPORT.replace("xnnpack_4threads", "gpu_fp16")).results
        assert (result.scenario, result.work.settings["ran_as"]) == ("cpu", "app")
        assert "delegates" not in result.work.settings

    def test_a_sweeps_row_states_its_options(self, extracted):
        row = extracted(run() + "gpu-fp16: count=1 curr=4000\n").results[-1]
        assert row.work.settings == {"ran_as": "shell", "delegates": "gpu", "gpu_precision_loss_allowed": True}


class TestAndroidx:
    @staticmethod
    def with_context(**context):
        document = json.loads(benchmark_data(benchmark(params={"size": "1,000"})))
        document["context"] |= context
        return json.dumps(document)

    def test_parameters_and_the_way_it_ran(self, work):
        text = self.with_context(compilationMode="speed", cpuLocked=True, sustainedPerformanceModeEnabled=False)
        assert work(text).settings == {
            "params.size": "1,000",
            "compilation_mode": "speed",
            "cpu_locked": True,
            "sustained_performance_mode": False,
        }

    def test_two_compilation_modes_are_variants(self, extracted):
        results = extracted(self.with_context(compilationMode="speed"), self.with_context(compilationMode="verify"))
        assert variants(results) == ["compilation_mode speed", "compilation_mode verify"]

    @pytest.mark.parametrize("p50", [-1204.5, -8.2, 0.0, 6.0])
    def test_a_frame_overrun_of_any_sign_has_its_median(self, extracted, p50):
        console = f"List_scroll\nframeOverrunMs   P50  {p50:,.1f},   P90   7.0,   P95   8.0,   P99  10.0\n"
        sampled = {"frameOverrunMs": {"P50": p50, "P90": 7.0, "runs": [[p50, p50], [7.0]]}}
        for text in (
            console,
            console.replace("-", "\u2212"),
            instrumented({"frame_overrun_millis_p50": p50, "frame_overrun_millis_p90": 7.0}),
            benchmark_data(benchmark(metrics={}, sampledMetrics=sampled)),
        ):
            (result,) = extracted(text).results
            assert (result.metric, result.status, result.latency_ms.median) == ("frameOverrunMs", "ok", p50), text


def field_case(case, name):
    return extract([needs.shared(f"corpus/field/{case}/{name}.txt")]).results


def test_the_field_case_of_two_shapes():
    baselines, candidates = field_case("two-shapes", "base0"), field_case("two-shapes", "candidate")
    assert [result.variant for result in candidates] == ["input [1, 720, 1280, 3]", "input [1, 180, 320, 3]"]
    assert [result.work for result in candidates] == [result.work for result in baselines]


def test_the_field_case_of_an_app_and_a_shell():
    (baseline,), (candidate,) = field_case("shell-vs-apk", "base0"), field_case("shell-vs-apk", "candidate")
    assert baseline.key == candidate.key
    assert work_changes(baseline.work, candidate.work) == ["ran_as app -> shell"]


@pytest.mark.parametrize(("name", "median"), [("base0", -8.2), ("candidate", 6.0)])
def test_the_field_case_of_a_negative_overrun(name, median):
    overrun = field_case("macro-negative-regressed", name)[-1]
    assert (overrun.case, overrun.latency_ms.median) == ("ListBenchmark_scroll / frameOverrunMs", median)
