"""The tables of dgcloud.toml. docs/dgcloud.schema.json is generated from `ConfigFile`."""

import unicodedata
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, PrivateAttr, StrictInt, model_validator

from dgcloud.farms.settings import DeviceSet, FarmSettings
from dgcloud.runtimes import BackendName, Runtime
from dgcloud.schema.base import Section
from dgcloud.schema.plan import MIN_SDK, PAIRED_BLOCKS, DType, QualcommPowerMode, Timing
from dgcloud.schema.policy import GateSettings
from dgcloud.schema.settings import Budget, Deadlines, RuntimeSettings

if TYPE_CHECKING:  # Commands that only read the configuration do without numpy.
    from dgcloud.schema.tensors import Array

MAX_RANK = 16
MAX_TOKENS = 131_072
DEFAULT_GENERATIONS = 5
SOUND_KEYS = frozenset({"sample_rate", "scale", "zero_point"})
PHOTO_KEYS = frozenset(
    {"mean", "std", "pixel_max", "fit", "crop_fraction", "interpolation", "antialias", "layout", "channel_order"}
    | {"scale", "zero_point"}
)
_WEEK_SECS = 7 * 24 * 3600
_DEFAULT = Timing()


def plain_text(text: str) -> str:
    """One spelling on every system, with `?` for a control character or for a file name's byte that is no text."""
    letters = unicodedata.normalize("NFC", text)
    return "".join("?" if unicodedata.category(letter) in ("Cc", "Cs", "Zl", "Zp") else letter for letter in letters)


def _plain_name(name: str) -> str:
    if not name.strip() or len(name) > 200 or plain_text(name) != unicodedata.normalize("NFC", name):
        raise ValueError("must be one line of 1 to 200 characters; choose another")
    return plain_text(name)


Name = Annotated[str, AfterValidator(_plain_name)]
Shape = Annotated[list[Annotated[int, Field(ge=0)]], Field(max_length=MAX_RANK)]
Seconds = Annotated[float, Field(ge=0, le=_WEEK_SECS)]
MinimumSeconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]
"""Needs no limit of its own, because `max_secs` ends the loop."""
Count = Annotated[int, Field(ge=0, lt=2**31)]
Finite = Annotated[float, Field(allow_inf_nan=False)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Amount = Positive | Annotated[str, Field(min_length=1, max_length=200)]


class TimingTable(Section):
    """Another inference starts while `num_runs` or `min_secs` is unmet and `max_secs` has not passed."""

    num_runs: int = Field(_DEFAULT.num_runs, ge=1, lt=2**31)
    min_secs: MinimumSeconds = _DEFAULT.min_secs
    max_secs: Seconds = Field(_DEFAULT.max_secs, gt=0)
    warmup_runs: Count = _DEFAULT.warmup_runs
    warmup_min_secs: MinimumSeconds = _DEFAULT.warmup_min_secs
    run_delay: Seconds = _DEFAULT.run_delay_secs
    """A pause after each inference, in seconds."""
    load_runs: int = Field(_DEFAULT.load_runs, ge=1, le=1000)
    """How many times loading is timed."""
    compile_runs: int = Field(_DEFAULT.compile_runs, ge=0, le=100)
    """How many loads to time without a compilation cache, saving to one, and reading from it."""
    max_samples: int = Field(_DEFAULT.max_samples, ge=2, le=100_000)
    """The most samples kept. Totals still count every inference."""
    cool_down_max_secs: Seconds = _DEFAULT.cool_down_max_secs
    """The longest wait for a hot phone, before each case."""
    min_battery_percent: int = Field(_DEFAULT.min_battery_percent, ge=0, le=100)
    charge_max_secs: Seconds = _DEFAULT.charge_max_secs
    """The longest wait for `min_battery_percent`."""
    paired_blocks: int = Field(PAIRED_BLOCKS, ge=2, le=1000)
    """How many ABBA or BAAB blocks compare a model with its baseline. Unless it is set, a clear pass ends sooner."""

    def for_plan(self, *, generates: bool = False) -> Timing:
        keys = self.model_dump(exclude={"run_delay", "paired_blocks"})
        for key in ("min_secs", "warmup_min_secs"):
            keys[key] = min(keys[key], _WEEK_SECS)  # The harness counts nanoseconds in 64 bits.
        if generates and "num_runs" not in self.model_fields_set:
            keys["num_runs"] = DEFAULT_GENERATIONS
        return Timing(**keys, run_delay_secs=self.run_delay)


class TensorTable(Section):
    file: Path | None = None
    """.npy, ONNX .pb or raw bytes; for an input, also a photo or a WAV file.

    In a sequence or data set, also a folder or a pattern such as `data/*.npy`.
    """
    values: list[Any] | None = None
    """Nested, or flat and arranged by the shape."""
    shape: Shape | None = None
    dtype: DType | None = None
    """Needed only where the model does not state it, as in TorchScript."""
    position: int | None = Field(None, ge=0, lt=10_000)
    """Binds by place, from 0, and makes the name a mere label."""
    _array: "Array | None" = PrivateAttr(None)

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        given = [key for key in ("file", "values", "range", "constant") if getattr(self, key, None) is not None]
        if len(given) > 1:
            raise ValueError(f"has both `{given[0]}` and `{given[1]}`; keep one")
        return self

    @property
    def has_data(self) -> bool:
        return self.file is not None or self.values is not None or self._array is not None

    @property
    def array(self) -> "Array | None":
        """What a script passed in place of a file."""
        return self._array

    def hold(self, array: "Array") -> None:
        self._array = array


class InputTable(TensorTable):
    """Without `file`, `values` or `constant`, the input is seeded random."""

    range: tuple[int | float, int | float] | None = None
    """The lowest and highest random value."""
    constant: bool | int | float | str | None = None
    """One value for every element, or a scalar argument's value."""
    scalar: bool | None = None
    """Pass a plain value instead of a tensor. The default is what the method declares."""
    mean: Finite | Annotated[list[Finite], Field(min_length=1, max_length=4)] | None = None
    """Subtracted from a photo's pixels: one number, or one for each channel in the model's order."""
    std: Positive | Annotated[list[Positive], Field(min_length=1, max_length=4)] | None = None
    """What a photo's pixels are then divided by."""
    pixel_max: Positive = 1
    """The value of white, before `mean` and `std` apply."""
    fit: Literal["crop", "stretch", "pad"] = "crop"
    """What becomes of a photo whose proportions are not the input's."""
    crop_fraction: float = Field(1, ge=0.1, le=1)
    """How much of a photo's width and height the central crop keeps, such as ImageNet's 0.875."""
    interpolation: Literal["nearest", "bilinear", "bicubic"] = "bilinear"
    antialias: bool = True
    """Average when shrinking, as Pillow does. OpenCV, TensorFlow and Android's bitmaps do not."""
    layout: Literal["nchw", "nhwc"] | None = None
    """Needed only where the shape does not show which axis holds a photo's channels."""
    channel_order: Literal["rgb", "bgr"] = "rgb"
    sample_rate: int | None = Field(None, ge=1, le=768_000)
    """The model's, in hertz. A WAV file at another rate is resampled."""
    scale: Positive | None = None
    """With `zero_point`, how photos and sound are quantised. The default is what the model states."""
    zero_point: int | None = Field(None, ge=-(2**31), lt=2**31)

    @model_validator(mode="after")
    def _usable_preprocessing(self) -> Self:
        given = self.model_fields_set
        if self.file is None and (keys := sorted(given & (PHOTO_KEYS | SOUND_KEYS))):
            raise ValueError(f"has `{keys[0]}`, which needs a photo or a WAV file; add `file`, or remove it")
        if self.zero_point is not None and self.scale is None:
            raise ValueError("has `zero_point` alone; add `scale`")
        if self.fit == "pad" and self.crop_fraction < 1:
            raise ValueError('has `crop_fraction` with `fit = "pad"`, which crops nothing; keep one')
        for key, value in (("mean", self.mean), ("std", self.std)):
            largest = max(value) if isinstance(value, list) else value or 0
            if largest > 1 and "pixel_max" not in given:
                raise ValueError(
                    f"has a `{key}` of {largest:g}, but pixels run from 0 to 1; "
                    "add `pixel_max = 255` if it is meant for pixels from 0 to 255, or else `pixel_max = 1`"
                )
        return self

    @model_validator(mode="after")
    def _ordered_range(self) -> Self:
        if self.range and self.range[0] > self.range[1]:
            raise ValueError("has a `range` that runs backwards; write [low, high]")
        return self


class Tolerances(Section):
    atol: float | None = Field(None, ge=0)
    """A value passes when |actual - expected| <= atol + rtol * |expected|."""
    rtol: float | None = Field(None, ge=0)
    fp16_atol: float | None = Field(None, ge=0)
    """With `fp16_rtol`, replaces `atol` and `rtol` in scenarios that have `allow_fp16`."""
    fp16_rtol: float | None = Field(None, ge=0)

    @property
    def has_tolerances(self) -> bool:
        return any(getattr(self, key) is not None for key in Tolerances.model_fields)


class OutputTable(Tolerances, TensorTable):
    """`file` or `values` is the golden output. Without either, the reference is the host's CPU."""


class SequenceTable(Section):
    """Files that hold one tensor for each step. What it leaves out comes from the model's own tables."""

    inputs: dict[str, InputTable] = {}
    outputs: dict[str, OutputTable] = {}
    steps: int | None = Field(None, ge=1)
    """How many steps to run. The default is as many as the files hold."""


class DatasetTable(SequenceTable):
    """Independent samples, one a step."""

    labels: Path | None = None
    """Each sample's right class: a text file of one a line, or .npy."""
    classes: Path | None = None
    """The class names in the order of the model's output, one a line, where `labels` holds names."""
    _label_array: "Array | None" = PrivateAttr(None)

    @property
    def label_array(self) -> "Array | None":
        """What a script passed in place of `labels`."""
        return self._label_array

    def hold_labels(self, array: "Array") -> None:
        self._label_array = array


class EvaluatorTable(Section):
    kind: Literal["top_k", "mel_cep_log_f0", "phone_error_rate"]
    expected_top1: float | None = Field(None, ge=0, le=1)
    """`top_k` fails when top-1 accuracy is more than 0.05 below this."""
    mean_std: Path | None = None
    """For `mel_cep_log_f0`: float32 pairs of mean and standard deviation, which undo the output's normalisation."""


_NOT_FOR_GENERATION = {
    "signature",
    "outputs",
    "sequences",
    "dataset",
    "stateful",
    "carry",
    "evaluator",
    *Tolerances.model_fields,
}


class GenerateTable(Section):
    """A decoder is run as a language model: a prompt, and then one token after another."""

    prompt: list[Count] | None = Field(None, min_length=1, max_length=MAX_TOKENS)
    """Token ids, in place of `prompt_tokens` seeded ones."""
    prompt_tokens: int = Field(128, ge=1, le=MAX_TOKENS)
    new_tokens: int = Field(64, ge=2, le=MAX_TOKENS)
    depth: int = Field(0, ge=0, le=MAX_TOKENS)
    """How many tokens are in the cache before the prompt. Putting them there is not timed."""
    chunk: int | None = Field(None, ge=1, le=MAX_TOKENS)
    """The most tokens in one prefill call. The default is 128, or what the model is exported for."""
    encoder: Path | None = None
    """An ONNX model whose output the decoder attends to. The model's `inputs` are the encoder's."""
    head_size: int | None = Field(None, ge=1, le=4096)
    """The cache's last dimension, where the model leaves it open and has no genai_config.json."""

    @model_validator(mode="after")
    def _one_prompt(self) -> Self:
        if self.prompt and "prompt_tokens" in self.model_fields_set:
            raise ValueError("has both `prompt` and `prompt_tokens`; keep one")
        return self


class ModelTable(Tolerances):
    file: Path
    name: Name | None = None
    """What results are filed under. The default is the file's name without its suffix."""
    baseline: Path | None = None
    """An earlier version, measured interleaved with `file` on the same phone."""
    runtime: Runtime | None = None
    """The default follows from the file's content."""
    method: str | None = Field(None, min_length=1)
    """The PyTorch or ExecuTorch method to call; `forward` by default."""
    signature: str | None = Field(None, min_length=1)
    """The TFLite signature to call; the main graph by default."""
    scenarios: list[str] = Field(["cpu_1thread"], min_length=1)
    inputs: dict[str, InputTable] = {}
    outputs: dict[str, OutputTable] = {}
    reference: Literal["auto", "host", "none"] = "auto"
    """For outputs without golden values. `host` enforces the host's CPU outputs; `none` compares nothing."""
    sequences: list[SequenceTable] = []
    dataset: DatasetTable | None = None
    generate: GenerateTable | None = None
    stateful: bool = False
    """The model keeps state between steps, so it is loaded afresh for each sequence."""
    carry: dict[str, str] = {}
    """Output name = the input that it replaces at the next step of a sequence."""
    evaluator: EvaluatorTable | None = None
    preflight: bool = True
    """Try the model on this computer before it goes to phones. Turn it off for operators that only they have."""
    seed: int | None = None
    mmap: bool = False
    """Map the file into memory instead of reading it."""
    profile: bool = False
    """Profile operators, in a pass of its own."""
    expected_ms: float | None = Field(None, gt=0)
    """Roughly how long one inference takes on a phone."""
    min_sdk: int = Field(MIN_SDK, ge=0, le=1000)
    """On an older Android, the model is `unsupported`."""
    timing: TimingTable = TimingTable()
    """Overrides `[timing]` key by key."""
    gate: GateSettings = GateSettings()
    """Overrides `[gate]` key by key."""
    sweep: dict[str, list[StrictInt]] = {}
    """One case for each size of an open dimension, named as the model does or as "INPUT:AXIS". Names multiply."""
    audio_secs: Amount | None = None
    """The seconds of audio in one inference, for a real-time factor: a number, or such as "samples / 16000"."""
    items: Amount | None = None
    """The items in one inference, for a throughput: a number, or such as "batch_size"."""

    @model_validator(mode="after")
    def _no_conflicts(self) -> Self:
        for first, second in (("method", "signature"), ("sequences", "dataset")):
            if getattr(self, first) and getattr(self, second):
                raise ValueError(f"has both `{first}` and `{second}`; keep one")
        if self.generate:
            for key in sorted(self.model_fields_set & _NOT_FOR_GENERATION):
                raise ValueError(f"has `{key}`, which does not go with `generate`; remove one")
        if self.reference == "none" and any(t.has_tolerances and not t.has_data for t in self.outputs.values()):
            raise ValueError('has tolerances for an output that `reference = "none"` leaves unchecked; remove one')
        return self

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


class ScenarioTable(Section):
    backend: BackendName = "cpu"
    num_threads: int | None = Field(None, ge=1, le=256)
    """The default is the runtime's own choice."""
    allow_fp16: bool = False
    require_full_delegation: bool = False
    """Any node left to the CPU fails the cell."""
    max_delegated_partitions: Count | None = None
    nnapi_accelerator_name: str | None = None
    nnapi_execution_preference: Literal["low_power", "fast_single_answer", "sustained_speed"] | None = None
    disable_nnapi_cpu: bool = True
    qualcomm_power_mode: QualcommPowerMode | None = None
    """For `npu` and `qnn` on a Qualcomm chip. The default is the driver's; LiteRT's own benchmark uses `burst`."""
    provider_options: dict[str, bool | int | float | str] = {}
    """Passed to the ONNX Runtime provider."""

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

    seed: int = 0
    """For random inputs, and for the order of paired blocks."""
    models: list[ModelTable] = []
    timing: TimingTable = TimingTable()
    scenarios: dict[Name, ScenarioTable] = {}
    runtimes: dict[Runtime, RuntimeSettings] = {}
    devices: dict[str, DeviceSet] = {}
    farms: FarmSettings = FarmSettings()
    budget: Budget = Budget()
    deadlines: Deadlines = Deadlines()
    gate: GateSettings = GateSettings()

    @model_validator(mode="before")
    @classmethod
    def _complete_model_gates(cls, data: Any) -> Any:
        """A gate's keys constrain each other, so a model's are checked together with the suite's."""
        suite, models = data.get("gate", {}), data.get("models")
        if not isinstance(suite, dict) or not isinstance(models, list):
            return data

        def completed(model: Any) -> Any:
            own = model.get("gate") if isinstance(model, dict) else None
            return model | {"gate": suite | own} if isinstance(own, dict) else model

        return data | {"models": list(map(completed, models))}
