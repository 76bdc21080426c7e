"""The tables of dgcloud.toml that describe a model's tensors, sequences and data set.

Each field has one of the marks of `schema/marks.py`, as in `tables.py`.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, PrivateAttr, StrictInt, model_validator

from dgcloud.schema.base import Section
from dgcloud.schema.marks import CHECK, MEASURING, NO_IDLE_DEFAULT, TEXT_FILE, WORK
from dgcloud.schema.stored_tensors import DType

if TYPE_CHECKING:  # Commands that only read the configuration do without numpy.
    from dgcloud.schema.tensors import Array

MAX_RANK = 16
SOUND_KEYS = frozenset({"sample_rate", "scale", "zero_point"})
PHOTO_KEYS = frozenset(
    {"mean", "std", "pixel_max", "fit", "crop_fraction", "interpolation", "antialias", "layout", "channel_order"}
    | {"scale", "zero_point"}
)
Shape = Annotated[list[Annotated[int, Field(ge=0)]], Field(max_length=MAX_RANK)]
Finite = Annotated[float, Field(allow_inf_nan=False)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class TensorTable(Section):
    file: Annotated[Path | None, WORK] = None
    """`.npy`, an ONNX `.pb` tensor or raw little-endian bytes; for an input, also a photo or a recording.

    In a sequence or data set, also a folder or a pattern such as `data/*.npy`.
    """
    sha256: Annotated[str | None, MEASURING] = None
    """For a `file` that is an address. An archive there stands for the folder that it holds."""
    values: Annotated[list[Any] | None, WORK] = None
    """Nested lists, or one flat list."""
    shape: Annotated[Shape | None, WORK] = None
    """Needed for an open dimension, and for TorchScript, which stores no shapes."""
    dtype: Annotated[DType | None, WORK] = None
    """The default is the model's type, else the data's, else `float32`."""
    position: Annotated[int | None, WORK] = Field(None, ge=0, lt=10_000)
    """Match the tensor by this position, from 0. Its key is then only a label."""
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
    """Without `file`, `values` or `constant`, the input gets random values."""

    range: Annotated[tuple[int | float, int | float] | None, WORK] = None
    """The lowest and highest random value."""
    constant: Annotated[bool | int | float | str | None, WORK] = None
    """One value for every element, or a scalar argument's value.

    ExecuTorch's scalars default to their values at export.
    """
    scalar: Annotated[bool | None, WORK] = None
    """Pass a plain value instead of a tensor. The default is what the method declares."""
    mean: Annotated[Finite | Annotated[list[Finite], Field(min_length=1, max_length=4)] | None, WORK] = None
    """Subtracted from a photo's pixels: one number, or one for each channel in the model's order."""
    std: Annotated[Positive | Annotated[list[Positive], Field(min_length=1, max_length=4)] | None, WORK] = None
    """What a photo's pixels are then divided by."""
    pixel_max: Annotated[Positive, WORK, NO_IDLE_DEFAULT] = 1
    """The value of white, before `mean` and `std` apply. Set 255 for a `mean` such as 127.5."""
    fit: Annotated[Literal["crop", "stretch", "pad"], WORK] = "crop"
    """What to do with a photo of another aspect ratio. Padding is black."""
    crop_fraction: Annotated[float, WORK] = Field(1, ge=0.1, le=1)
    """How much of a photo's centre to keep. Resizing to 256 and cropping to 224 is 0.875."""
    interpolation: Annotated[Literal["nearest", "bilinear", "bicubic"], WORK] = "bilinear"
    """How a photo is resized."""
    antialias: Annotated[bool, WORK] = True
    """Average when shrinking, as Pillow does. OpenCV, TensorFlow and Android's bitmaps do not."""
    layout: Annotated[Literal["nchw", "nhwc"] | None, WORK] = None
    """Needed only where the shape does not show which axis holds a photo's channels."""
    channel_order: Annotated[Literal["rgb", "bgr"], WORK] = "rgb"
    """The order of colours that the model expects."""
    sample_rate: Annotated[int | None, WORK] = Field(None, ge=1, le=768_000)
    """The rate that the model expects, in hertz. By default a recording keeps its own."""
    scale: Annotated[Positive | None, WORK] = None
    """The quantisation of an integer input, for photos and sound. The default is a TFLite model's own."""
    zero_point: Annotated[int | None, WORK] = Field(None, ge=-(2**31), lt=2**31)
    """Goes with `scale`."""

    @model_validator(mode="after")
    def _usable_preprocessing(self) -> Self:
        given = self.model_fields_set
        if self.file is None and (keys := sorted(given & (PHOTO_KEYS | SOUND_KEYS))):
            raise ValueError(f"has `{keys[0]}`, which needs a photo or a recording; add `file`, or remove it")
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
    atol: Annotated[float | None, CHECK] = Field(None, ge=0)
    """The absolute tolerance for outputs. If you set only one of `atol` and `rtol`, the other is 0."""
    rtol: Annotated[float | None, CHECK] = Field(None, ge=0)
    """The tolerance as a share of the expected value."""
    fp16_atol: Annotated[float | None, CHECK] = Field(None, ge=0)
    """Replaces `atol` in scenarios that have `allow_fp16`."""
    fp16_rtol: Annotated[float | None, CHECK] = Field(None, ge=0)
    """Replaces `rtol` there."""

    @property
    def has_tolerances(self) -> bool:
        return any(getattr(self, key) is not None for key in Tolerances.model_fields)


class OutputTable(Tolerances, TensorTable):
    """`file` or `values` is the golden output. Without either, the reference is this computer's output."""


class SequenceTable(Section):
    """An input that a sequence leaves out comes from the model's own `inputs`."""

    inputs: Annotated[dict[str, InputTable], WORK] = {}
    """Its inputs, with one tensor for each step."""
    outputs: Annotated[dict[str, OutputTable], CHECK] = {}
    """Its expected outputs, with one tensor for each step."""
    steps: Annotated[int | None, WORK] = Field(None, ge=1)
    """How many steps to run. The default is as many as the files hold."""


class DatasetTable(SequenceTable):
    """Each step of a data set is one sample."""

    labels: Annotated[Path | None, CHECK, TEXT_FILE] = None
    """Each sample's class, by name or counted from 0: a table, a text file of one a line, or `.npy`."""
    classes: Annotated[Path | Annotated[list[str], Field(min_length=2)] | None, CHECK, TEXT_FILE] = None
    """All the class names, in the order of the model's output: a list, or a file of one a line."""
    in_number_order: Annotated[bool, MEASURING] = False
    """Labels that name no files follow the numbers in the files' names, so 2.jpg comes before 10.jpg."""
    _label_array: "Array | None" = PrivateAttr(None)

    @property
    def label_array(self) -> "Array | None":
        """What a script passed in place of `labels`."""
        return self._label_array

    def hold_labels(self, array: "Array") -> None:
        self._label_array = array


class EvaluatorTable(Section):
    kind: Literal["top_k", "mel_cep_log_f0", "phone_error_rate"]
    """The score to compute. If it fails, so does the run."""
    output: str | Annotated[StrictInt, Field(ge=0, lt=10_000)] | None = None
    """The name or position of the output to score. The default is the one that fits the classes, or else the first."""
    threshold: Finite | None = None
    """For `top_k` on one score, above which the class is 1. The default is 0.5 for probabilities, and 0 for logits."""
    expected_top1: float | None = Field(None, ge=0, le=1)
    """`top_k` fails when top-1 accuracy is more than 0.01 below this."""
    mean_std: Path | None = None
    """For `mel_cep_log_f0`: float32 pairs of mean and standard deviation, which undo the output's normalisation."""
