"""Small outputs of each tool, written for these tests in the shapes that the tools' sources print."""

import json

TFLITE = """\
INFO: STARTING!
INFO: Log parameter values verbosely: [0]
INFO: Num threads: [4]
INFO: Graph: [/data/local/tmp/net.tflite]
INFO: Loaded model /data/local/tmp/net.tflite
INFO: Created TensorFlow Lite XNNPACK delegate for CPU.
VERBOSE: Replacing 30 out of 32 node(s) with delegate (TfLiteXNNPackDelegate) node, yielding 2 partitions.
INFO: The input model file size (MB): 4.25
INFO: Initialized session in 31.5ms.
INFO: Running benchmark for at least 1 iterations and at least 0.5 seconds but terminate if exceeding 150 seconds.
INFO: count=40 first=15000 curr=9000 min=8500 max=15000 avg=9500.5 std=900 p5=8600 median=9100 p95=12000

INFO: Running benchmark for at least 50 iterations and at least 1 seconds but terminate if exceeding 150 seconds.
INFO: count=110 first=9400 curr=8800 min=8200 max=12100 avg=8867.3 std=640 p5=8300 median=8650 p95=10400

INFO: Inference timings in us: Init: 31500, First inference: 15000, Warmup (avg): 9500.5, Inference (avg): 8867.3
INFO: Memory footprint delta from the start of the tool (MB): init=14.25 overall=15.5
"""

TFLITE_PROFILE = """\
INFO: Profiling Info for Benchmark Initialization:
============================== Run Order ==============================
\t [node type]\t [first]\t [avg ms]\t [%]\t [cdf%]\t [mem KB]\t[times called]\t[Name]
\t AllocateTensors\t 0.5\t 0.5\t100.000%\t100.000%\t 0.000\t 1\tAllocateTensors/0

INFO: Operator-wise Profiling Info for Regular Benchmark Runs:
============================== Run Order ==============================
\t [node type]\t [first]\t [avg ms]\t [%]\t [cdf%]\t [mem KB]\t[times called]\t[Name]
\tConvolution (NHWC, F32) IGEMM\t 7.100\t 6.600\t 75.000%\t 75.000%\t 0.000\t 1\tDelegate/Convolution:0
\t SOFTMAX\t 2.300\t 2.200\t 25.000%\t100.000%\t 0.000\t 1\t[probabilities]:31

============================== Top by Computation Time ==============================
\t SOFTMAX\t 2.300\t 2.200\t 25.000%\t100.000%\t 0.000\t 1\t[probabilities]:31

Timings (microseconds): count=110 first=9300 curr=8700 min=8100 max=12000 avg=8800 std=630
Memory (bytes): count=0
"""

TFLITE_1 = """\
STARTING!
Num runs: [50]
Num threads: [1]
Graph: [old.tflite]
Use nnapi : [0]
nnapi error: unable to open library libneuralnetworks.so
Loaded model old.tflite
Initialized session in 9.9ms
Running benchmark for 1 iterations
count=1 curr=2600000
Running benchmark for 50 iterations
count=50 first=2450000 curr=2449000 min=2440000 max=2460000 avg=2.44949e+06 std=3900
Average inference timings in us: Warmup: 2.6e+06, Init: 9900, no stats: 2.44949e+06
"""

TFLITE_GPU_FAILURE = """\
INFO: STARTING!
INFO: Graph: [net.tflite]
INFO: Use gpu: [1]
INFO: Loaded model net.tflite
VERBOSE: Replacing 32 out of 32 node(s) with delegate (TfLiteGpuDelegateV2) node, yielding 1 partitions for subgraph 0.
ERROR: TfLiteGpuDelegate Init: Batch size mismatch, expected 1 but got 4
ERROR: Failed to apply GPU delegate.
ERROR: Benchmarking failed.
"""

LITERT_BLOCK = """\
INFO: [benchmark_litert_model.h:90]
========== BENCHMARK RESULTS ==========
INFO: [benchmark_litert_model.h:94] Model initialization: 120.50 ms
INFO: [benchmark_litert_model.h:96] Warmup (first):       15.00 ms
INFO: [benchmark_litert_model.h:98] Warmup (avg):         9.50 ms (40 runs)
INFO: [benchmark_litert_model.h:100] Inference (avg):      8.87 ms (110 runs)
INFO: [benchmark_litert_model.h:104] Inference (min):      8.20 ms
INFO: [benchmark_litert_model.h:106] Inference (max):      12.10 ms
INFO: [benchmark_litert_model.h:108] Inference (std):      0.64
INFO: [benchmark_litert_model.h:126] Init footprint:       14.25 MB
INFO: [benchmark_litert_model.h:128] Overall footprint:    15.50 MB
"""

FIREBASE_REPORT = """\
{
  "name": "TFLite benchmark",
  "benchmark config": "xnnpack_4threads",
  "status": "OK",
  "average time in us": "init: 31500, warmup: 9500.5, inference: 8867.3",
  "overall memory usage": "max resident set size = 15.5 MB, total malloc-ed size = 20 MB"
}
"""

FIREBASE_CSV = (
    "config_key,model_size,init_time,warmup_avg,warmup_min,warmup_max,warmup_stddev,inference_avg,inference_min,"
    "inference_max,inference_stddev,init_max_rss,init_total_alloc,init_in_use_alloc,overall_max_rss,"
    "overall_total_alloc,overall_in_use_alloc\n"
    "xnnpack_4threads,4.25,31500,9500.5,8500,15000,900,8867.3,8200,12100,640,14.25,18,17,15.5,20,19\n"
)

DEPTHGAUGER = """\
DepthGauger stats: {"n_warm_up_samples":1,"name":"loads","ordered_times_ms":[90,30,32],"stats_ms":{"median":30.0}}
DepthGauger stats: {"n_warm_up_samples":2,"name":"calls","ordered_times_ms":[50,40,3,1,2],"stats_ms":{"median":1.0}}
"""

MACRO_CONSOLE = """\
Startup_cold[mode=Full]
  frameCount               min  30.0,   median  31.0,   max  35.0
  timeToInitialDisplayMs   [min 1,204.5](file://a.trace),   [median 1,250.0](file://b.trace),   [max 1,300.1](file://c.trace)
  frameOverrunMs           P50  -4.2,   P90   1.5,   P95   3.0,   P99   9.9
    Traces: Iteration [0](file://a.trace) [1](file://b.trace) [2](file://c.trace)
"""

MICRO_CONSOLE = "        1,000   ns           3 allocs    Trace    Method Trace    Sort.quick[size=1,000]\n"
MICRO_SAMPLES_NS = [1000.5 + 10 * (index * 7 % 12) for index in range(12)]

MICRO_LOGCAT = f"""\
timeNs[ 0:10]: {" ".join(str(int(sample)) for sample in MICRO_SAMPLES_NS[:10])}
timeNs[10:20]: {" ".join(str(int(sample)) for sample in MICRO_SAMPLES_NS[10:])}
allocationCount[ 0:10]: 3 3 3 3 3
"""


def status(code, values):
    lines = [f"INSTRUMENTATION_STATUS: {key}={value}" for key, value in values.items()]
    return "\n".join([*lines, f"INSTRUMENTATION_STATUS_CODE: {code}\n"])


def instrumented(bundle, java_class="com.acme.Sort", test="quick[size=1,000]"):
    name = {"class": java_class, "current": 1, "numtests": 1, "test": test}
    ending = "INSTRUMENTATION_RESULT: stream=\n\nOK (1 test)\n\nINSTRUMENTATION_CODE: -1\n"
    return status(1, name) + status(2, bundle) + status(0, name) + ending


MICRO_BUNDLE = instrumented(
    {
        "allocation_count_median": 3.0,
        "android.studio.display.benchmark": "        1,000   ns           3 allocs    Sort.quick[size=1,000]",
        "android.studio.v2display.benchmark": "        1,000   ns    [Trace](file://a.trace)    Sort.quick[size=1,000]",
        "time_nanos_median": 1055.5,
        "time_nanos_min": 1000.5,
        "time_nanos_stddev": 36.0,
    }
)


def benchmark(name="quick[size_1,000]", java_class="com.acme.Sort", runs=MICRO_SAMPLES_NS, **more):
    metrics = {"timeNs": {"minimum": min(runs), "maximum": max(runs), "runs": runs}, "allocationCount": {"runs": [3]}}
    return {"name": name, "params": {}, "className": java_class, "metrics": metrics, **more}


def benchmark_data(*benchmarks):
    build = {"brand": "google", "model": "Pixel 8", "fingerprint": "google/shiba/14", "version": {"sdk": 34}}
    document = {"context": {"build": build, "cpuCoreCount": 9}, "benchmarks": benchmarks or [benchmark()]}
    return json.dumps(document, indent=4) + "\n"


LLAMA_FIELDS = {
    "build_commit": "abc1234", "gpu_info": "", "backends": "CPU", "model_filename": "tiny-Q8_0.gguf",
    "model_size": 5000, "n_batch": 2048, "n_threads": 4, "n_gpu_layers": 99, "flash_attn": False, "devices": "auto",
    "n_prompt": 0, "n_gen": 10, "n_depth": 0, "avg_ns": 300_000_000, "avg_ts": 57.5,
}  # fmt: skip
LLAMA_SAMPLES = {"samples_ns": [100_000_000, 200_000_000, 600_000_000]}
LLAMA_TABLE = """\
| model          |     size | params | backend | ngl | fa |        test |           t/s |
| -------------- | -------: | -----: | ------- | --: | -: | ----------: | ------------: |
| qwen3 1B Q4_0  | 0.50 GiB | 0.75 B | OpenCL  |  99 |  0 |        pp64 | 160.00 ± 2.10 |
| qwen3 1B Q4_0  | 0.50 GiB | 0.75 B | OpenCL  |  99 |  1 |        pp64 | 200.00 ± 1.00 |
| qwen3 1B Q4_0  | 0.50 GiB | 0.75 B | OpenCL  |   0 |  0 | tg16 @ d128 |  25.00 ± 0.30 |

build: abc1234 (7000)
"""
LITERT_LM = """\
I0000 00:00:1.5 70 litert_lm_lib.cc:500] Choose backend: gpu
max_tokens: 2048
model_assets: model_path: /data/local/tmp/chat.litertlm
VERBOSE: Replacing 900 out of 900 node(s) with delegate (LITERT_CL) node, yielding 1 partitions for subgraph 0 (decode).
VERBOSE: Replacing 3 out of 3 node(s) with delegate (TfLiteXNNPackDelegate) node, yielding 1 partitions for subgraph 0.
I0000 00:00:9.5 70 litert_lm_lib.cc:431] BenchmarkInfo:
  Init Phases (2):
    - Init Executor: 1400.00 ms
    - Init Total: 1500.50 ms
  Time to first token: 0.75 s
  Prefill Turns (Total 1 turns):
    Prefill Turn 1: Processed 100 tokens in 500ms duration.
      Prefill Speed: 200.00 tokens/sec.
  Decode Turns (Total 1 turns):
    Decode Turn 1: Processed 250 tokens in 1m2.5s duration.
      Decode Speed: 4.00 tokens/sec.
"""
LITERT_LM_SUMMARY = """\
Benchmarking model: chat.litertlm (/models/chat.litertlm)
Backend                    : cpu
Number of tokens in prefill: 100
Number of tokens in decode : 250
----- Results -----
Prefill speed:        200.00 tokens/s
Decode speed:         4.00 tokens/s
Init time:            1.5005 s
Time to first token:  0.7500 s
"""


def llama_csv(*rows):
    lines = [
        ",".join(f'"{int(value) if isinstance(value, bool) else value}"' for value in row.values()) for row in rows
    ]
    return "\n".join([",".join(rows[0]), *lines, ""])


EVERY_FORMAT = {
    "llama-json": json.dumps([LLAMA_FIELDS | LLAMA_SAMPLES] * 2, indent=2) + "\n",
    "llama-json-lines": json.dumps(LLAMA_FIELDS | LLAMA_SAMPLES) + "\n",
    "llama-csv": llama_csv(LLAMA_FIELDS),
    "llama-table": LLAMA_TABLE,
    "litert-lm": LITERT_LM,
    "litert-lm-summary": LITERT_LM_SUMMARY,
    "tflite": TFLITE + TFLITE_PROFILE,
    "tflite-1": TFLITE_1,
    "litert": LITERT_BLOCK,
    "firebase-report": FIREBASE_REPORT,
    "firebase-csv": FIREBASE_CSV,
    "depthgauger": DEPTHGAUGER,
    "macro-console": MACRO_CONSOLE,
    "micro-console": MICRO_CONSOLE,
    "micro-logcat": MICRO_LOGCAT,
    "micro-bundle": MICRO_BUNDLE,
    "benchmark-data": benchmark_data(),
}
