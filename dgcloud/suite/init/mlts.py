"""An AOSP MLTS model list, as `[[models]]` entries that mean the same."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from dgcloud.host.signature import Signature
from dgcloud.schema.base import Document
from dgcloud.schema.workloads import MIN_SDK
from dgcloud.suite.config.data_tables import Shape
from dgcloud.suite.config.paths import locate
from dgcloud.suite.config.places import Place
from dgcloud.suite.config.tables import Name
from dgcloud.suite.config.validation import validated
from dgcloud.suite.data import shapes
from dgcloud.suite.init.toml_text import Draft

_EVALUATORS = {"TopK": "top_k", "MelCepLogF0": "mel_cep_log_f0", "PhoneErrorRate": "phone_error_rate"}
_DTYPES = {1: "uint8", 2: "float16", 4: "float32"}
# The central 87.5%, scaled as an Android bitmap is, from -1 to 1.
_INCEPTION = {"crop_fraction": 0.875, "antialias": False, "mean": 0.5, "std": 0.5}


class _InputOutputs(Document):
    input: str
    output: str | None = None
    outputs: list[str] = []


class _Dataset(Document):
    input_path: str
    ground_truth: str
    labels: str
    preprocessor: str


class _Evaluator(Document):
    class_name: Literal["TopK", "MelCepLogF0", "PhoneErrorRate"]
    expected_top1: float | None = None
    output_mean_std_dev: str | None = None


class _Model(Document):
    """`validated` takes the list's camelCase keys for these."""

    name: Name
    test_name: Name | None = None
    model_file: str | None = None
    baseline_sec: float = Field(ge=0, allow_inf_nan=False)
    input_size: Shape
    data_size: Literal[1, 2, 4]
    input_scale: float = Field(0, ge=0, allow_inf_nan=False)
    input_zero_point: float = Field(0, allow_inf_nan=False)
    min_sdk_version: int = 0
    input_outputs: list[_InputOutputs] = []
    dataset: _Dataset | None = None
    evaluator: _Evaluator | None = None


class _List(Document):
    models: list[_Model]


def convert(data: dict[str, Any], place: Place, describe: Callable[[Path], Signature | None]) -> list[Draft]:
    """Names in a list are relative to the app's assets, of which `models_list` is a folder."""
    folder = place.source.path.parent
    assets = folder.parent if folder.name == "models_list" else folder
    return [_draft(model, assets, describe) for model in validated(_List, data, place).models]


def _draft(model: _Model, assets: Path, describe: Callable[[Path], Signature | None]) -> Draft:
    stem = (model.model_file or model.name).removesuffix(".tflite")
    file = locate(f"{stem}.tflite", assets)
    signature = describe(file)
    draft = Draft({"name": model.name, "file": file, "runtime": "tflite"}, is_unfinished=signature is None)
    keys = draft.keys
    if model.test_name not in (None, model.name):
        draft.notes["name"] = f"testName: {model.test_name}"
    if model.baseline_sec:
        keys["expected_ms"] = round(model.baseline_sec * 1000, 9)
    if model.min_sdk_version > MIN_SDK:
        keys["min_sdk"] = model.min_sdk_version
    keys["inputs"] = _inputs(model, signature)
    first_input = next(iter(keys["inputs"]))
    for pair in model.input_outputs:
        goldens = [pair.output] if pair.output else pair.outputs
        sequence = {
            "inputs": {first_input: {"file": locate(pair.input, assets)}},
            "outputs": {f"output_{index}": {"file": locate(name, assets)} for index, name in enumerate(goldens)},
        }
        keys["stateful"] = True
        keys.setdefault("sequences", []).append(sequence)
    if model.input_outputs and signature is None:
        draft.warnings.append("its golden outputs are raw bytes: add their `dtype` and `shape`, or install the runtime")
    # MLTS has one preprocessor. What depends on any other is written as a comment, for the user to finish.
    is_unknown = model.dataset is not None and model.dataset.preprocessor != "Inception"
    pending = draft.commented if is_unknown and not model.input_outputs else keys
    if model.evaluator:
        mean_std = model.evaluator.output_mean_std_dev
        pending["evaluator"] = {
            "kind": _EVALUATORS[model.evaluator.class_name],
            "expected_top1": model.evaluator.expected_top1,
            "mean_std": mean_std and locate(mean_std, assets),
        }
    if model.dataset and model.input_outputs:
        draft.commented["dataset"] = _dataset(model, model.dataset, first_input, assets)
        draft.warnings.append("its data set is left as a comment: a model takes either that or its golden outputs")
    elif model.dataset:
        pending["dataset"] = _dataset(model, model.dataset, first_input, assets)
        if is_unknown:
            draft.warnings.append(
                f"its data set is left as a comment: change its keys to do what the {model.dataset.preprocessor} "
                "preprocessor does, then uncomment it"
            )
    return draft


def _dataset(model: _Model, dataset: _Dataset, input_name: str, assets: Path) -> dict[str, Any]:
    photos = {"file": locate(dataset.input_path, assets), **_INCEPTION}
    if model.data_size == 1 and model.input_scale:
        photos |= {"scale": model.input_scale, "zero_point": round(model.input_zero_point)}
    return {
        "inputs": {input_name: photos},
        "labels": locate(dataset.ground_truth, assets),
        "classes": locate(dataset.labels, assets),
        "in_number_order": True,
    }


def _inputs(model: _Model, signature: Signature | None) -> dict[str, Any]:
    """Writes the tables of the model's inputs. MLTS feeds the first input, and leaves any others at zero."""
    if signature is None or not signature.inputs:
        return {"input_0": {"dtype": _DTYPES[model.data_size], "shape": model.input_size}}
    first, *others = signature.inputs
    shape = model.input_size
    own_shape = shapes.closed(first.shape)
    # Lists pad a shape to four dimensions, so the model's own is preferred if it has as many elements.
    if own_shape is not None and math.prod(own_shape) == math.prod(shape):
        shape = own_shape
    inputs: dict[str, Any] = {first.name: {"dtype": first.dtype, "shape": shape}}
    for spec in others:
        inputs[spec.name] = {"constant": 0}
    return inputs
