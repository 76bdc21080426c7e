"""The tables of dgcloud.toml for models and the whole file.

A field's docstring is what users read, in docs/reference.md and docs/dgcloud.schema.json.
Each field has one of the marks of `schema/marks.py`, which decides whether it is part of a model's fingerprint.
"""

import unicodedata
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, StrictInt, model_validator

from dgcloud.clock import DAY_SECS
from dgcloud.farms.settings import FarmSettings
from dgcloud.runtimes import BackendName, Runtime
from dgcloud.schema.base import Section
from dgcloud.schema.frames import REST_SECS
from dgcloud.schema.launches import FEWEST_LAUNCHES, LAUNCH_RUNS
from dgcloud.schema.marks import CHECK, JUDGING, LISTING, MEASURING, MODEL_FILE, NO_IDLE_DEFAULT, WORK
from dgcloud.schema.plan import QualcommPowerMode
from dgcloud.schema.policy import GateSettings
from dgcloud.schema.settings import Budget, Deadlines, HistorySettings, RuntimeSettings
from dgcloud.schema.timing import PAIRED_BLOCKS, Timing, default_hang_secs
from dgcloud.schema.workloads import MIN_SDK
from dgcloud.suite.config.data_tables import (
    DatasetTable,
    EvaluatorTable,
    InputTable,
    OutputTable,
    Positive,
    SequenceTable,
    Tolerances,
)
from dgcloud.suite.config.device_sets import DeviceSetTable

MAX_TOKENS = 131_072
MAX_THREADS = 256
DEFAULT_GENERATIONS = 5
_EXPECTED_TIMES_TO_HANG = 10
_WEEK_SECS = 7 * DAY_SECS
_DEFAULT = Timing()
_HAVE_OWN_GATES = ("models", "features", "devices")


def plain_text(text: str) -> str:
    """One spelling on every system, with `?` for a control character or for a file name's byte that is no text."""
    letters = unicodedata.normalize("NFC", text)
    return "".join("?" if unicodedata.category(letter) in ("Cc", "Cs", "Zl", "Zp") else letter for letter in letters)


def _plain_name(name: str) -> str:
    if not name.strip() or len(name) > 200 or plain_text(name) != unicodedata.normalize("NFC", name):
        raise ValueError("must be one line of 1 to 200 characters; choose another")
    return plain_text(name)


Name = Annotated[str, AfterValidator(_plain_name)]
Seconds = Annotated[float, Field(ge=0, le=_WEEK_SECS)]
MinimumSeconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]
"""Needs no limit of its own, because a loop ends within a week."""
Count = Annotated[int, Field(ge=0, lt=2**31)]
Amount = Positive | Annotated[str, Field(min_length=1, max_length=200)]


class TimingTable(Section):
    """Another inference starts while `num_runs` or `min_secs` is unmet and `max_secs` has not passed."""

    num_runs: Annotated[int, MEASURING, NO_IDLE_DEFAULT] = Field(_DEFAULT.num_runs, ge=1, lt=2**31)
    """The fewest inferences to time. A language model's default is 5 generations."""
    min_secs: Annotated[MinimumSeconds, MEASURING] = _DEFAULT.min_secs
    """The least time to spend on them."""
    max_secs: Annotated[Seconds, MEASURING] = Field(_DEFAULT.max_secs, gt=0)
    """Stop after this long, even if a minimum is unmet. A longer `min_secs` raises the default."""
    hang_secs: Annotated[Seconds | None, MEASURING] = Field(None, gt=0)
    """A load or an inference that takes longer has hung.

    The default is 30 s, or 150 s in a run with phones, plus 1 s for each MB of the model and its inputs. It is at least
    ten times `expected_ms`, and at least a `max_secs` that you set.
    """
    warmup_runs: Annotated[Count, MEASURING] = _DEFAULT.warmup_runs
    """The fewest inferences before timing starts."""
    warmup_min_secs: Annotated[MinimumSeconds, MEASURING] = _DEFAULT.warmup_min_secs
    """The least time to spend on warming up."""
    run_delay: Annotated[Seconds, WORK] = _DEFAULT.run_delay_secs
    """A pause after each inference, in seconds."""
    load_runs: Annotated[int, MEASURING] = Field(_DEFAULT.load_runs, ge=1, le=1000)
    """How many loads to time."""
    compile_runs: Annotated[int, MEASURING] = Field(_DEFAULT.compile_runs, ge=0, le=100)
    """How many loads to time in each of three ways: with no compilation cache, writing one, and reading it."""
    launch_runs: Annotated[int, MEASURING] = Field(LAUNCH_RUNS, ge=FEWEST_LAUNCHES, le=100)
    """With `cold_start`, how many first launches are timed, and as many later ones. A feature has its first model's."""
    max_samples: Annotated[int, MEASURING] = Field(_DEFAULT.max_samples, ge=2, le=100_000)
    """The most timings to keep. Totals still count every inference."""
    cool_down_max_secs: Annotated[Seconds, MEASURING] = _DEFAULT.cool_down_max_secs
    """The longest that a job waits for a hot phone or its battery, over all its cases."""
    min_battery_percent: Annotated[int, MEASURING] = Field(_DEFAULT.min_battery_percent, ge=0, le=100)
    """The battery level to wait for."""
    charge_max_secs: Annotated[Seconds, MEASURING] = _DEFAULT.charge_max_secs
    """The longest wait for `min_battery_percent`."""
    paired_blocks: Annotated[int, MEASURING, NO_IDLE_DEFAULT] = Field(PAIRED_BLOCKS, ge=2, le=1000)
    """How many blocks of turns a model and its baseline take; at least 6 run.

    Unless you set it, a clear pass ends sooner.
    """

    def for_plan(self, *, generates: bool = False) -> Timing:
        keys = self.model_dump(exclude={"run_delay", "paired_blocks", "hang_secs", "launch_runs"})
        for key in ("min_secs", "warmup_min_secs"):
            keys[key] = min(keys[key], _WEEK_SECS)  # The harness counts nanoseconds in 64 bits.
            if "max_secs" not in self.model_fields_set:
                keys["max_secs"] = max(keys["max_secs"], keys[key])
        if generates and "num_runs" not in self.model_fields_set:
            keys["num_runs"] = DEFAULT_GENERATIONS
        return Timing(**keys, run_delay_secs=self.run_delay, whole_walks="num_runs" not in self.model_fields_set)


NOT_FOR_GENERATION = {
    "signature",
    "outputs",
    "sequences",
    "dataset",
    "stateful",
    "carry",
    "evaluator",
    *Tolerances.model_fields,
}


_Text = Annotated[str, Field(min_length=1)]
_TokenIds = Annotated[list[Count], Field(min_length=1, max_length=MAX_TOKENS)]


class GenerateTable(Section):
    """Runs a decoder as a language model: a prompt, and then one token after another."""

    prompt: Annotated[_Text | _TokenIds | None, WORK] = None
    """Your own text or token ids, in place of `prompt_tokens`."""
    prompt_tokens: Annotated[int, WORK] = Field(128, ge=1, le=MAX_TOKENS)
    """The length of a prompt that dgcloud chooses. The default shrinks to fit a short context."""
    new_tokens: Annotated[int, WORK] = Field(64, ge=2, le=MAX_TOKENS)
    """How many tokens to generate. The default shrinks likewise."""
    depth: Annotated[int, WORK] = Field(0, ge=0, le=MAX_TOKENS)
    """How many tokens are in the cache before the prompt. Putting them there is not timed."""
    chunk: Annotated[int | None, WORK] = Field(None, ge=1, le=MAX_TOKENS)
    """The most tokens in one prefill call. The default is 128, or what the model is exported for."""
    encoder: Annotated[Path | None, WORK, MODEL_FILE] = None
    """An ONNX model whose output the decoder attends to. The model's `inputs` are the encoder's."""
    head_size: Annotated[int | None, WORK] = Field(None, ge=1, le=4096)
    """The cache's last dimension, where the model leaves it open and has no genai_config.json."""

    @model_validator(mode="after")
    def _one_prompt(self) -> Self:
        if self.prompt and "prompt_tokens" in self.model_fields_set:
            raise ValueError("has both `prompt` and `prompt_tokens`; keep one")
        return self


class ModelTable(Tolerances):
    file: Annotated[Path, WORK, MODEL_FILE]
    """The model's path, or an address: hf://, s3://, gs:// or https://."""
    sha256: Annotated[str | None, MEASURING] = None
    """For a `file` that is an address. `dgcloud hash` prints it."""
    companions: Annotated[dict[str, str], MEASURING] = {}
    """The sha256 of each file that is fetched with it, by its path from the model's folder."""
    name: Annotated[Name | None, LISTING] = None
    """The name in results. The default is the file's name without its suffix."""
    baseline: Annotated[Path | None, JUDGING, MODEL_FILE] = None
    """An earlier version of the model, which takes turns with it on the same phone."""
    runtime: Annotated[Runtime | None, WORK] = None
    """What runs it. The default follows from the file's content."""
    method: Annotated[str | None, WORK] = Field(None, min_length=1)
    """The PyTorch or ExecuTorch method to call; `forward` by default."""
    signature: Annotated[str | None, WORK] = Field(None, min_length=1)
    """The TFLite signature to call; the main graph by default.

    If there is only one, using its input names selects it.
    """
    scenarios: Annotated[list[str] | None, LISTING] = Field(None, min_length=1)
    """Names of scenarios, or `all`. The default is `xnnpack_1thread` for a TFLite file, and else `cpu_1thread`."""
    devices: Annotated[list[str] | None, LISTING] = Field(None, min_length=1)
    """The device sets that it is limited to. By default it runs on every set."""
    inputs: Annotated[dict[str, InputTable], WORK] = {}
    """Its inputs, by name or by position from 0."""
    outputs: Annotated[dict[str, OutputTable], CHECK] = {}
    """Its expected outputs, by name or by position from 0."""
    reference: Annotated[Literal["auto", "host", "none"], CHECK] = "auto"
    """When an output with no golden value is held to this computer's.

    With `auto`, under the gate or if you set a tolerance; with `host`, always; with `none`, never.
    """
    sequences: Annotated[list[SequenceTable], WORK] = []
    """Steps that run in order, for a streaming or recurrent model."""
    dataset: Annotated[DatasetTable | None, WORK] = None
    """Independent samples, for real inputs and a task's accuracy."""
    generate: Annotated[GenerateTable | None, WORK] = None
    """Run it as a language model."""
    stateful: Annotated[bool, WORK] = False
    """The model keeps state inside, so it is loaded afresh for each sequence or sample."""
    carry: Annotated[dict[str, str], WORK] = {}
    """`{ OUTPUT = "INPUT" }` feeds that output to that input at the next step of a sequence."""
    evaluator: Annotated[EvaluatorTable | None, CHECK] = None
    """How to score the task. The default, with labels, is `top_k`."""
    preflight: Annotated[bool, MEASURING] = True
    """Try the model on this computer before it goes to phones."""
    seed: Annotated[int | None, WORK] = None
    """Overrides the file's `seed`."""
    mmap: Annotated[bool, WORK] = False
    """Map the file into memory instead of reading it."""
    profile: Annotated[bool, MEASURING] = False
    """Also time each operator."""
    cold_start: Annotated[bool, MEASURING] = False
    """Also time first and later launches, from a fresh process to the first result. A budget on either does too."""
    expected_ms: Annotated[float | None, MEASURING] = Field(None, gt=0)
    """Roughly how long an inference takes on a phone, for estimates of cost and time-outs."""
    min_sdk: Annotated[int, CHECK] = Field(MIN_SDK, ge=0, le=1000)
    """The lowest Android API level. On older phones the model is `unsupported`."""
    timing: Annotated[TimingTable, WORK] = TimingTable()
    """Overrides `[timing]` key by key."""
    gate: Annotated[GateSettings, JUDGING, NO_IDLE_DEFAULT] = GateSettings()
    """Overrides `[gate]` key by key."""
    sweep: Annotated[dict[str, list[StrictInt]], LISTING] = {}
    """Sizes to measure, for each open dimension, as in `{ sequence_length = [16, 128] }`."""
    audio_secs: Annotated[Amount | None, JUDGING] = None
    """The seconds of audio in one inference, for a real-time factor.

    Give a number, or a formula such as "samples / 16000".
    """
    items: Annotated[Amount | None, JUDGING] = None
    """The items in one inference, for a throughput. Give a number, or a formula such as "batch_size"."""

    @model_validator(mode="after")
    def _no_conflicts(self) -> Self:
        for first, second in (("method", "signature"), ("sequences", "dataset")):
            if getattr(self, first) and getattr(self, second):
                raise ValueError(f"has both `{first}` and `{second}`; keep one")
        if self.generate:
            for key in sorted(self.model_fields_set & NOT_FOR_GENERATION):
                raise ValueError(f"has `{key}`, which does not go with `generate`; remove one")
        if self.reference == "none" and any(t.has_tolerances and not t.has_data for t in self.outputs.values()):
            raise ValueError('has tolerances for an output that `reference = "none"` leaves unchecked; remove one')
        return self

    def hang_secs(self, size_bytes: int, *, on_phones: bool = False) -> float:
        """Returns how long a load or an inference may take. Any key that calls the model slow raises the default."""
        timing = self.timing
        stated_secs = timing.max_secs if "max_secs" in timing.model_fields_set else 0
        expected_secs = _EXPECTED_TIMES_TO_HANG * (self.expected_ms or 0) / 1000
        default_secs = max(default_hang_secs(size_bytes, on_phones=on_phones), stated_secs, expected_secs)
        return min(timing.hang_secs or default_secs, _WEEK_SECS)

    @property
    def entry_point(self) -> str | None:
        """`method` or `signature`, which are two words for it."""
        return self.method or self.signature

    @property
    def encoder(self) -> Path | None:
        return self.generate.encoder if self.generate else None

    @property
    def has_goldens(self) -> bool:
        return any(table.has_data for _, table in self.all_outputs())

    @property
    def asks_for_host(self) -> bool:
        """The user wants outputs held to the host's, by saying so or by setting limits that nothing else serves."""
        if self.reference != "auto":
            return self.reference == "host"
        golden = {key for key, table in self.all_outputs() if table.has_data}
        if any(table.has_tolerances and key not in golden for key, table in self.all_outputs()):
            return True
        return not golden and (self.has_tolerances or bool(self.evaluator and self.evaluator.kind != "top_k"))

    def all_inputs(self) -> list[tuple[str, InputTable]]:
        return [*self.inputs.items(), *(item for part in self.parts() for item in part.inputs.items())]

    def all_outputs(self) -> list[tuple[str, OutputTable]]:
        return [*self.outputs.items(), *(item for part in self.parts() for item in part.outputs.items())]

    def parts(self) -> list[SequenceTable]:
        return [self.dataset] if self.dataset else self.sequences


class FeatureTable(Section):
    """Models that are loaded together, and run once a frame for a set time."""

    name: Name
    """The name in results."""
    models: list[str] = Field(min_length=1, max_length=32)
    """Names from `[[models]]`. One frame runs each once, in order."""
    secs: float = Field(ge=0.1, le=_WEEK_SECS)
    """How long it runs."""
    fps: float | None = Field(None, ge=0.01, le=1000)
    """How many frames are due each second. Without it, they run flat out."""
    scenarios: dict[str, str] = {}
    """One of each model's own scenarios, as in `{ palm = "gpu_fp16" }`. The default is its first."""
    rest_secs: Seconds = REST_SECS
    """Before a run, the device idles for as long as it has worked, but no longer than this."""
    cold_start: bool = False
    """Also time first and later launches, from a fresh process to the first frame. A budget on either does too."""
    energy: bool = False
    """Also measure a frame's energy, on phones with power rails, which idle 90 s for it. So does `max_energy_mj`."""
    gate: GateSettings = GateSettings()
    """Overrides `[gate]` key by key."""


class ScenarioTable(Section):
    backend: Annotated[BackendName, WORK] = "cpu"
    """What computes the model."""
    num_threads: Annotated[int | None, WORK] = Field(None, ge=1, le=MAX_THREADS)
    """CPU threads. The default is the runtime's own choice."""
    allow_fp16: Annotated[bool, WORK] = False
    """Let the back end compute in half precision."""
    require_full_delegation: Annotated[bool, CHECK] = False
    """Fail the cell if any node is left to the CPU."""
    max_delegated_partitions: Annotated[Count | None, WORK] = None
    """For `tflite`: the most partitions that NNAPI may take."""
    nnapi_accelerator_name: Annotated[str | None, WORK] = None
    """For `tflite`: the NNAPI device to use."""
    nnapi_execution_preference: Annotated[
        Literal["low_power", "fast_single_answer", "sustained_speed"] | None, WORK
    ] = None
    """For `tflite`: what NNAPI should favour."""
    disable_nnapi_cpu: Annotated[bool, WORK] = True
    """Keep NNAPI from using its own CPU implementation."""
    qualcomm_power_mode: Annotated[QualcommPowerMode | None, WORK] = None
    """For `npu` and `qnn` on a Qualcomm chip. The default is the driver's; LiteRT's own benchmark uses `burst`."""
    provider_options: Annotated[dict[str, bool | int | float | str], WORK] = {}
    """Options for ONNX Runtime's XNNPACK, WebGPU or QNN provider.

    With another back end, or an option of the session, the cell is `unsupported`.
    """

    @model_validator(mode="after")
    def _options_fit_backend(self) -> Self:
        for key in sorted(self.model_fields_set):
            if "nnapi" in key and self.backend != "nnapi":
                raise ValueError(f'has `{key}`, which needs `backend = "nnapi"`')
        if self.qualcomm_power_mode and self.backend not in ("npu", "qnn"):
            raise ValueError('has `qualcomm_power_mode`, which needs `backend = "npu"` or `"qnn"`')
        if self.require_full_delegation and self.backend == "cpu":
            raise ValueError("has `require_full_delegation`, but the `cpu` back end delegates nothing; name another")
        return self


class ConfigFile(Section):
    """dgcloud.toml. Paths are relative to the file."""

    seed: Annotated[int, WORK] = 0
    """The seed for random inputs, and for the order in which a model and its baseline take turns."""
    models: Annotated[list[ModelTable], WORK] = []
    """One entry for each model."""
    features: Annotated[list[FeatureTable], LISTING] = []
    """Models that run together at a frame rate."""
    timing: Annotated[TimingTable, WORK] = TimingTable()
    """How long to measure."""
    scenarios: Annotated[dict[Name, ScenarioTable], WORK] = {}
    """Your own runtime settings, by name."""
    runtimes: Annotated[dict[Runtime, RuntimeSettings], WORK] = {}
    """Which build of a runtime goes in the APK."""
    devices: Annotated[dict[str, DeviceSetTable], MEASURING] = {}
    """Device sets, by name."""
    farms: Annotated[FarmSettings, MEASURING] = FarmSettings()
    """Each farm's own settings."""
    budget: Annotated[Budget, MEASURING] = Budget()
    """What one run may spend."""
    deadlines: Annotated[Deadlines, MEASURING] = Deadlines()
    """How long to wait for a farm."""
    history: Annotated[HistorySettings, MEASURING] = HistorySettings()
    """Where a team shares its runs."""
    gate: Annotated[GateSettings, JUDGING] = GateSettings()
    """What blocks a release."""

    @model_validator(mode="wrap")
    @classmethod
    def _complete_own_gates(cls, data: Any, validate: Callable[[Any], Self]) -> Self:
        """A gate's keys constrain each other, so each own `gate` is checked together with the suite's.

        Its `model_fields_set` still holds only the keys that it states.
        """
        suite = data.get("gate", {}) if isinstance(data, dict) else None
        if not isinstance(suite, dict):
            return validate(data)
        completed = {key: _with_suite_gate(data[key], suite) for key in _HAVE_OWN_GATES if key in data}
        config = validate(data | completed)
        for key in completed:
            for table, written in zip(_members(getattr(config, key)), _members(data[key]), strict=True):
                if isinstance(written, dict) and isinstance(written.get("gate"), dict):
                    table.gate = table.gate.model_construct(set(written["gate"]), **dict(table.gate))
        return config


def _members(tables: Any) -> list[Any]:
    return list(tables.values() if isinstance(tables, dict) else tables)


def _with_suite_gate(tables: Any, suite: dict[str, Any]) -> Any:
    """Completes the `gate` of each table in a list or a mapping. Anything else is left for pydantic to report."""

    def completed(table: Any) -> Any:
        own = table.get("gate") if isinstance(table, dict) else None
        return table | {"gate": suite | own} if isinstance(own, dict) else table

    if isinstance(tables, dict):
        return {name: completed(table) for name, table in tables.items()}
    return list(map(completed, tables)) if isinstance(tables, list) else tables
