"""Model formats: a module for each, behind the interface of `port.py`."""

import re
from functools import partial
from pathlib import Path

from dgcloud.errors import UsageError
from dgcloud.hashing import once
from dgcloud.schema.workloads import ModelFile
from dgcloud.suite.config.paths import shown
from dgcloud.suite.files import AGAIN, mapped, require_file
from dgcloud.suite.models.formats import executorch, gguf, litertlm, onnx, tflite, torchscript
from dgcloud.suite.models.formats.port import ModelFormat

# ONNX comes last, because it alone has no magic number.
FORMATS: tuple[ModelFormat, ...] = (
    litertlm.LiteRtLm(),
    onnx.Ort(),
    tflite.Tflite(),
    executorch.ExecuTorch(),
    gguf.Gguf(),
    torchscript.Flatbuffer(),
    torchscript.Lite(),
    torchscript.Full(),
    onnx.Onnx(),
)

_EXPORT = "Export it as ONNX, TFLite, TorchScript or ExecuTorch."
_TRACE = "Export the model itself: torch.jit.trace(model, example).save(path), or to ONNX or ExecuTorch."
_UNPACK = "Unpack it, and name the model inside."
_OTHER_FILES = (
    (rb"PK\x03\x04", "a zip archive", f"{_UNPACK} Or: {_EXPORT}"),
    (rb"(?is)(\xef\xbb\xbf)?\s*<(!doctype|html|head|\?xml|!--)", "a web page", "Download the raw file, not its page."),
    (rb"\x1f\x8b|BZh|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|(?s:.{257})ustar", "an archive", _UNPACK),
    (rb"\x80[\x02-\x05]", "a Python pickle, as torch.save once wrote", _TRACE),
    (rb"\x89HDF", "a Keras HDF5 file", "Convert it with tf.lite.TFLiteConverter."),
    (rb"\x93NUMPY", "a NumPy array", 'Give it as an input: inputs.NAME = { file = "..." } in dgcloud.toml.'),
    (rb'(?s).{4}\0{4}\{"', "a safetensors file, which holds only weights", _TRACE),
    (rb"(\xef\xbb\xbf)?\s*(\{\s*\"|\[\[?\w|#)", "a text file", "If it is a configuration, pass it with --config."),
)


def detect(path: Path, label: str | None = None) -> ModelFormat:
    """Tells a model's format from its content. For any other file, the error says what it is."""
    label = label or shown(path)
    require_file(path, label)
    if path.stat().st_size == 0:
        raise UsageError(f"{label} is empty.", AGAIN)
    return once(path, "format", partial(_recognised, path, label))


def _recognised(path: Path, label: str) -> ModelFormat:
    with mapped(path) as content:
        for model_format in FORMATS:
            if model_format.recognises(path, content, label):
                return model_format
        raise _no_model(path, content[:512], label)


def format_of(file: ModelFile) -> ModelFormat:
    """Returns the format of a plan's model. Formats that share a suffix differ only in how they are recognised."""
    return next(each for each in FORMATS if file.file_name.endswith(each.suffix))


def _no_model(path: Path, start: bytes, label: str) -> UsageError:
    names = torchscript.archive_names(path, start, label)
    if "data.pkl" in names:
        return UsageError(f"{label} is a torch.save checkpoint or state dict, not TorchScript.", _TRACE)
    if names & {"archive_format", "serialized_exported_program.json"}:
        return UsageError(f"{label} is a torch.export program.", "Lower it to a .pte file with ExecuTorch.")
    for pattern, what, remedy in _OTHER_FILES:
        if re.match(pattern, start):
            return UsageError(f"{label} is {what}, not a model that dgcloud can run.", remedy)
    return UsageError(f"{label} is not a model that dgcloud can run.", _EXPORT)
