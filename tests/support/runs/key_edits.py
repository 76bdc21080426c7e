"""For every key of the configuration, an edit that a branch might make to it, grouped by how it is judged."""

from dataclasses import dataclass, field

from dgcloud.schema.metrics import METRICS
from dgcloud.schema.policy import GateSettings
from tests.support.fields import under
from tests.support.runs.branches import DEFAULTS, NEWER_PHONE, ONES, SDK, Retrain

RETRAINED = Retrain()
SLOWER = Retrain(slowness=3)
ONE_JOB = {"budget.max_device_minutes": 4}


@dataclass(frozen=True)
class Edit:
    """A key's value on main and on the branch. None leaves it out."""

    before: object
    after: object
    given: dict = field(default_factory=dict)
    """The other keys, on both."""
    bad: Retrain = RETRAINED
    """A change of the model that the edit might let through."""
    code: int = 1
    """The exit code with both."""


def model(file, **keys):
    return {"models.file": file} | {f"models.{key}": value for key, value in keys.items()}


def inside(table, edits):
    return {f"{table}.{key}": edit for key, edit in edits.items()}


def input_edits(table):
    def given(file, /, **keys):
        return model(file) | {f"{table}.{key}": value for key, value in keys.items()}

    photo, untyped = given("photo.onnx", file="photo.png", layout="nchw"), given("untyped.pt", shape=[1])
    edits = {
        "file": Edit("ones.npy", "twos.npy"),
        "values": Edit(ONES.tolist(), (2 * ONES).tolist()),
        "shape": Edit([1, 16], [2, 16]),
        "dtype": Edit("float32", "float64", untyped),
        "position": Edit(0, 1, given("pair.onnx", constant=1)),
        "range": Edit([0, 1], [0, 255]),
        "constant": Edit(1, 2),
        "scalar": Edit(False, True, given("untyped.pt", shape=[], constant=1.5)),
        "mean": Edit(None, 0.5, photo),
        "std": Edit(None, 0.5, photo),
        "pixel_max": Edit(None, 255, photo),
        "fit": Edit(None, "stretch", photo),
        "crop_fraction": Edit(None, 0.5, photo),
        "interpolation": Edit(None, "nearest", photo),
        "antialias": Edit(None, False, photo),
        "layout": Edit("nchw", "nhwc", photo),
        "channel_order": Edit(None, "bgr", photo),
        "sample_rate": Edit(None, 8000, given("sound.onnx", file="sound.wav")),
        "scale": Edit(0.01, 0.02, given("bytes.onnx", file="photo.png")),
        "zero_point": Edit(0, 9, given("bytes.onnx", file="photo.png", scale=0.01)),
    }
    return inside(table, edits)


def backend(name):
    return {"scenarios.backend": name}


STEPS = {"models.sequences.inputs.file": "steps.npy"}
DECODER = model("decoder.onnx") | {"models.generate.new_tokens": 3}
SHORT_PROMPT = DECODER | {"models.generate.prompt_tokens": 4}
SPEECH = SHORT_PROMPT | model("speech/decoder_model_merged.onnx")
# The case takes turns with its baseline, and an acceptance of the one does not cover the other.
WORK_KEYS = {
    "seed": Edit(None, 1),
    "models.seed": Edit(None, 1),
    "models.file": Edit("net.onnx", "other.onnx"),
    "models.runtime": Edit("litert", "tflite", model("net.tflite")),
    "models.method": Edit(None, "serve", model("net.tflite")),
    "models.signature": Edit(None, "serve", model("net.tflite")),
    "models.mmap": Edit(None, True, model("net.tflite")),
    "models.stateful": Edit(None, True, STEPS),
    "models.carry": Edit(None, {"y": "x"}, {"models.sequences.steps": 2}),
    "models.sequences.steps": Edit(2, 4, STEPS),
    "models.dataset.steps": Edit(2, 4, {"models.dataset.inputs.file": "steps.npy"}),
    **input_edits("models.inputs"),
    **input_edits("models.sequences.inputs"),
    **input_edits("models.dataset.inputs"),
    "models.generate.prompt": Edit([1, 2], [2, 1], DECODER),
    "models.generate.prompt_tokens": Edit(4, 5, DECODER),
    "models.generate.new_tokens": Edit(3, 4, SHORT_PROMPT),
    "models.generate.depth": Edit(None, 2, SHORT_PROMPT),
    "models.generate.chunk": Edit(None, 2, SHORT_PROMPT),
    "models.generate.encoder": Edit("speech/encoder_model.onnx", "speech/other.onnx", SPEECH),
    "models.timing.run_delay": Edit(None, 0.1),
    "timing.run_delay": Edit(None, 0.1),
    "scenarios.backend": Edit(None, "xnnpack"),
    "scenarios.num_threads": Edit(1, 4),
    "scenarios.allow_fp16": Edit(None, True, backend("nnapi")),
    "scenarios.max_delegated_partitions": Edit(None, 1, backend("gpu") | model("net.tflite")),
    "scenarios.nnapi_accelerator_name": Edit(
        None, "google-edgetpu", backend("nnapi") | model("net.tflite", runtime="tflite")
    ),
    "scenarios.nnapi_execution_preference": Edit(None, "low_power", backend("nnapi")),
    "scenarios.disable_nnapi_cpu": Edit(None, False, backend("nnapi")),
    "scenarios.qualcomm_power_mode": Edit(None, "burst", backend("qnn") | {"runtimes.aar": "one.aar"}),
    "scenarios.provider_options": Edit(None, {"intra_op_num_threads": 2}, backend("xnnpack")),
    "runtimes.version": Edit(None, "1.0.0"),
    "runtimes.aar": Edit("one.aar", "two.aar"),
    "runtimes.libraries": Edit(None, ["one.aar"]),
    # Without arm64-v8a, a phone runs other code.
    "runtimes.abis": Edit(None, ["armeabi-v7a"]),
}


def tolerance_edits(table, given):
    """A retrain meets the old tolerance on this computer, which says little of a phone."""
    edits = {key: Edit(1e6, 1e9, given, code=5) for key in ("atol", "rtol", "fp16_atol", "fp16_rtol")}
    return inside(table, edits)


def output_edits(table):
    inputs = {table.replace("outputs", "inputs.file"): "ones.npy"}
    golden, raw = inputs | {f"{table}.file": "golden.npy"}, inputs | {f"{table}.file": "golden.bin"}
    edits = {
        "file": Edit("golden.npy", "twos.npy", inputs),
        "values": Edit(ONES.tolist(), None, inputs),
        "shape": Edit([1, 16], None, raw),
        "dtype": Edit("float32", None, raw),
        "position": Edit(0, None, golden),
    }
    return inside(table, edits) | tolerance_edits(table, golden)


def gate_edits(table):
    def keys(**values):
        return {f"{table}.{key}": value for key, value in values.items()}

    far = Retrain(snr_db=0)
    edits = {
        "max_load_ms": Edit(16.5, None, keys(tolerance_percent=9), Retrain(slowness=1.05)),
        "max_median_ms": Edit(4.1, 100, keys(tolerance_percent=9), Retrain(slowness=1.05)),
        "max_p90_ms": Edit(4.1, 100, keys(tolerance_percent=9), Retrain(slowness=1.05)),
        "max_real_time_factor": Edit(0.001, 1, model("net.onnx", audio_secs=1)),
        "min_items_per_sec": Edit(1000, 1, model("net.onnx", items=1)),
        "max_time_to_first_token_ms": Edit(1, None, code=4),
        "min_prefill_tokens_per_sec": Edit(200, 50),
        "min_decode_tokens_per_sec": Edit(200, 50),
        "max_memory_mb": Edit(1, 100),
        "max_size_mb": Edit(0.003, 1, bad=Retrain(layers=6)),
        "tolerance_percent": Edit(None, 9, bad=Retrain(slowness=1.05)),
        "limit_percent": Edit(5.1, 10, keys(tolerance_percent=5) | ONE_JOB, Retrain(slowness=1.04), code=5),
        "detect_percent": Edit(5.1, None, keys(tolerance_percent=5) | ONE_JOB, Retrain(slowness=1.04), code=5),
        "max_memory_growth_percent": Edit(None, 1000, bad=Retrain(more_memory_mb=20)),
        "memory_noise_mb": Edit(None, 100, bad=Retrain(more_memory_mb=20)),
        "max_size_growth_percent": Edit(5, 1000, bad=Retrain(layers=6)),
        "max_output_difference": Edit(0.1, 10, bad=far),
        "min_snr_db": Edit(30, -10, bad=far),
        "min_cosine": Edit(0.99, None, bad=far),
        "min_top1_agreement": Edit(0.9, 0, bad=Retrain(agrees_on_classes=False)),
        "max_kl_divergence": Edit(0.01, 1, bad=Retrain(perplexity=21)),
        "max_perplexity": Edit(20.5, 100, bad=Retrain(perplexity=21)),
        "max_perplexity_growth_percent": Edit(None, 40, bad=Retrain(perplexity=25)),
        "max_top1_drop": Edit(None, 0.5, bad=Retrain(top_1=0.5)),
        "allow_collapse": Edit(None, True, bad=Retrain(varies=False)),
    }
    return inside(table, edits)


def loop_edits(table):
    """Each leaves too few samples to show a tail or a leak."""
    edits = {
        "num_runs": Edit(20, 1, code=5),
        "min_secs": Edit(0.1, 0, {f"{table}.num_runs": 1}, code=5),
        "max_secs": Edit(None, 0.001, code=5),
        "max_samples": Edit(None, 2, code=5),
    }
    return inside(table, edits)


LOOP_KEYS = loop_edits("timing")
GOLDEN = {"models.inputs.file": "ones.npy", "models.outputs.file": "golden.npy"}
LABELLED = {"models.dataset.inputs.file": "ones.npy", "models.dataset.labels": "number.txt"}
SCORED = LABELLED | {"models.evaluator.kind": "top_k"}
ALLOWED = {"gate.allow_unsupported": True}
TWO_DEVICES = {"devices.devices": ["p1", NEWER_PHONE]}
APP_CENTER = {"devices.farm": "appcenter", "devices.devices": None}
NAMED_CLASSES = LABELLED | {"models.dataset.labels": "labels.txt"}
MEL = GOLDEN | {"models.evaluator.kind": "mel_cep_log_f0"}
# The edit is listed beside the verdict, and passes alone. With a change that it lets through, it needs an acceptance.
RULE_KEYS = {
    **gate_edits("gate"),
    **LOOP_KEYS,
    **tolerance_edits("models", GOLDEN),
    **output_edits("models.outputs"),
    "models.reference": Edit(None, "none", code=5),
    "models.preflight": Edit(None, False, code=5),
    "models.min_sdk": Edit(None, SDK + 1, ALLOWED | TWO_DEVICES, code=5),
    "models.evaluator.kind": Edit("phone_error_rate", None, GOLDEN),
    "models.evaluator.expected_top1": Edit(1, 0, SCORED),
    "models.evaluator.output": Edit(None, "y", SCORED, code=5),
    "models.evaluator.mean_std": Edit("mean_std.bin", "small_std.bin", MEL),
    "models.dataset.labels": Edit("number.txt", "other_number.txt", LABELLED, code=5),
    "models.dataset.classes": Edit("classes.txt", "reversed.txt", NAMED_CLASSES, code=5),
    "models.audio_secs": Edit(1, 100, {"gate.max_real_time_factor": 1}, code=5),
    "models.items": Edit(1, 100, {"gate.min_items_per_sec": 1}, code=5),
    "models.scenarios": Edit(["mine", "cpu_2threads"], ["mine"], code=5),
    "models.devices": Edit(None, ["set"], code=5),
    "models.sweep": Edit({"rows": [1, 2]}, {"rows": [1]}, code=5),
    "scenarios.require_full_delegation": Edit(True, None, backend("nnapi"), code=5),
    "devices.devices": Edit(["p1", "p2"], ["p1"], code=5),
    "devices.farm": Edit("firebase", "aws", code=5),
    "devices.selection": Edit("team/old-phones", "team/new-phones", APP_CENTER, code=5),
}
# These repeat a table of RULE_KEYS. To save time they go only as far as the plan, from which they are judged alike.
NESTED_RULE_KEYS = {
    **gate_edits("models.gate"),
    **gate_edits("devices.gate"),
    **loop_edits("models.timing"),
    **output_edits("models.sequences.outputs"),
    **output_edits("models.dataset.outputs"),
}


def timing_edits(table):
    """Each measures as little as it may."""
    least = {"paired_blocks": 2, "load_runs": 1, "warmup_runs": 0, "warmup_min_secs": 0, "compile_runs": 1}
    least |= {"cool_down_max_secs": 0, "min_battery_percent": 0, "charge_max_secs": 0, "hang_secs": 20}
    return inside(table, {key: Edit(DEFAULTS.get(f"{table}.{key}"), value) for key, value in least.items()})


# No case counts as changed, and a model that is three times as slow is still blocked. With no money for the
# confirming jobs, it is inconclusive.
IDLE_KEYS = {
    **timing_edits("timing"),
    **timing_edits("models.timing"),
    "models.name": Edit("net", "renamed"),
    "models.baseline": Edit(None, "net.onnx"),
    "models.profile": Edit(None, True),
    "models.expected_ms": Edit(None, 12),
    "budget.max_device_minutes": Edit(None, 4, code=5),
    "budget.max_cost_usd": Edit(None, 0.4, code=5),
    "budget.max_follow_ups": Edit(None, 0),
    "deadlines.queue_secs": Edit(None, 0.001),
    "deadlines.run_secs": Edit(None, 0.001),
    "deadlines.logs_secs": Edit(None, 0),
    "deadlines.outage_secs": Edit(None, 0),
    "farms.adb.uninstall": Edit(None, False),
    "farms.adb.allow_play_protect": Edit(None, True),
    "farms.appcenter.app": Edit(None, "team/app"),
    "farms.aws.unmetered": Edit(None, True),
    "farms.aws.parallel_devices": Edit(None, 1),
    "farms.firebase.game_loop": Edit(None, True),
    **dict.fromkeys(under("farms.appcenter", "test_series locale"), Edit(None, "other")),
    **dict.fromkeys(under("farms.firebase", "project bucket locale"), Edit(None, "other")),
    **dict.fromkeys(under("farms.device-run", "project bucket"), Edit(None, "other")),
    **dict.fromkeys(under("farms.browserstack farms.aws", "project"), Edit(None, "other")),
}
# Each of these has a test of its own below.
UNSUPPORTED_KEYS = under("gate models.gate devices.gate", "allow_unsupported")
HISTORY_KEYS = under("gate models.gate devices.gate", "history_limit_percent")
# tests/runs/test_feature_changes.py has these.
FEATURE_BUDGETS = [metric.budget for metric in METRICS if "model" not in metric.kinds]
FEATURE_KEYS = [
    *under("features", "name models secs fps scenarios rest_secs"),
    *under("features.gate", " ".join(GateSettings.model_fields)),
    *under("gate models.gate devices.gate", " ".join(FEATURE_BUDGETS)),
]
# tests/runs/test_launches.py has these.
LAUNCH_KEYS = [
    *under("models features", "cold_start"),
    *under("timing models.timing", "launch_runs"),
    *under("gate models.gate devices.gate", "max_first_result_ms max_later_result_ms"),
    "features.energy",
]
BUILD_KEYS = ["runtimes.archive", "runtimes.host"]
HASH_KEYS = ["models.sha256", "models.companions"]
HASH_KEYS += [
    f"models.{part}{side}.sha256" for part in ("", "dataset.", "sequences.") for side in ("inputs", "outputs")
]
"""They choose the content of a `file`, and tests/addresses has their cases."""
OTHER_KEYS = ["models.generate.head_size", "models.evaluator.threshold", "models.dataset.in_number_order"]
OTHER_KEYS += ["history.store"]  # In test_sharing.py.
