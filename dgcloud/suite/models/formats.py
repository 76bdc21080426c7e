"""Tells a model's format from its content, and names what a file is when it is not a model."""

import mmap
import re
import struct
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dgcloud.errors import UsageError, did_you_mean
from dgcloud.host.engines import flatbuffer
from dgcloud.runtimes import Format
from dgcloud.suite.config.paths import shown
from dgcloud.suite.models import tflite

SUFFIXES: dict[Format, str] = {
    "onnx": ".onnx",
    "ort": ".ort",
    "tflite": ".tflite",
    "torchscript": ".pt",
    "torchscript-lite": ".ptl",
    "torchscript-flatbuffer": ".ptl",
    "executorch": ".pte",
}
LFS_POINTER = b"version https://git-lfs"
LITE_EXPORT = "module._save_for_lite_interpreter(path)"

_FLATBUFFERS: dict[bytes, Format] = {
    rb"ORTM": "ort",
    rb"TFL3": "tflite",
    rb"PTMF": "torchscript-flatbuffer",
    rb"ET\d\d": "executorch",
}
_AGAIN = "Download, copy or export it again."
_EXPORT = "Export it as ONNX, TFLite, TorchScript or ExecuTorch."
_TRACE = "Export the model itself: torch.jit.trace(model, example).save(path), or to ONNX or ExecuTorch."
_UNPACK = "Unpack it, and name the model inside."
_OTHER_FILES = (
    (rb"(?is)(\xef\xbb\xbf)?\s*<(!doctype|html|head|\?xml|!--)", "a web page", "Download the raw file, not its page."),
    (rb"\x1f\x8b|BZh|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|(?s:.{257})ustar", "an archive", _UNPACK),
    (rb"\x80[\x02-\x05]", "a Python pickle, as torch.save once wrote", _TRACE),
    (rb"\x89HDF", "a Keras HDF5 file", "Convert it with tf.lite.TFLiteConverter."),
    (rb"GGUF", "a GGUF file", _EXPORT),
    (rb"LITERTLM", "a LiteRT-LM bundle", "Name one of the .tflite models inside."),
    (rb"\x93NUMPY", "a NumPy array", 'Give it as an input: inputs.NAME = { file = "..." } in dgcloud.toml.'),
    (rb'(?s).{4}\0{4}\{"', "a safetensors file, which holds only weights", _TRACE),
    (rb"(\xef\xbb\xbf)?\s*(\{\s*\"|\[\[?\w|#)", "a text file", "If it is a configuration, pass it with --config."),
)
_ONNX_IR_VERSION, _ONNX_GRAPH, _ONNX_OPSET = 1, 7, 8
_MAX_ONNX_FIELDS = 100_000


def require_ordinary_file(path: Path, label: str) -> None:
    """Refuses what is absent, or is no file. `label` is how the message names it."""
    try:
        if not path.exists():
            siblings = [entry.name for entry in path.parent.iterdir()] if path.parent.is_dir() else []
            raise UsageError(f"{label} does not exist.", did_you_mean(path.name, siblings, "Check the path."))
        if path.is_dir():
            saved_model = (path / "saved_model.pb").exists()
            remedy = "Convert the SavedModel with tf.lite.TFLiteConverter." if saved_model else "Name a file in it."
            raise UsageError(f"{label} is a directory.", remedy)
        if not path.is_file():
            raise UsageError(f"{label} is not an ordinary file.", "Save its content to a file, and name that.")
    except OSError as error:
        raise _unreadable(label, error) from error


def require_file(path: Path, label: str) -> None:
    """Refuses what cannot be any model or tensor. `label` is how the message names the file."""
    require_ordinary_file(path, label)
    try:
        with path.open("rb") as file:
            start = file.read(len(LFS_POINTER))
    except OSError as error:
        raise _unreadable(label, error) from error
    if start == LFS_POINTER:
        raise UsageError(
            f"{label} is a Git LFS pointer, not the file itself.",
            "Run `git lfs pull`. In GitHub Actions, give actions/checkout `lfs: true`.",
        )


def _unreadable(label: str, error: OSError) -> UsageError:
    return UsageError(f"{label} cannot be read: {error.strerror}.", "Check the path and its permissions.")


def detect(path: Path, label: str | None = None) -> Format:
    label = label or shown(path)
    require_file(path, label)
    if path.stat().st_size == 0:
        raise UsageError(f"{label} is empty.", _AGAIN)
    with mapped(path) as content:
        for identifier, file_format in _FLATBUFFERS.items():
            if re.fullmatch(identifier, content[4:8]):
                if _flatbuffer_is_cut(content, file_format):
                    raise _cut_off(label)
                return file_format
        if content[:4] == b"PK\x03\x04":
            return _zip_format(path, label)
        for pattern, what, remedy in _OTHER_FILES:
            if re.match(pattern, content[:512]):
                raise UsageError(f"{label} is {what}, not a model that dgcloud can run.", remedy)
        return _onnx_format(content, label)


@contextmanager
def mapped(path: Path) -> Iterator[mmap.mmap]:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        yield content


def _cut_off(label: str) -> UsageError:
    return UsageError(f"{label} is cut off or damaged.", _AGAIN)


def _zip_format(path: Path, label: str) -> Format:
    try:
        with zipfile.ZipFile(path) as archive:
            # PyTorch puts everything in one folder, named after the file as it was first saved.
            names = {name.partition("/")[2] for name in archive.namelist()}
    except (zipfile.BadZipFile, ValueError, NotImplementedError, OSError) as error:
        raise _cut_off(label) from error
    if "bytecode.pkl" in names:
        return "torchscript-lite"
    if "constants.pkl" in names:
        return "torchscript"
    if "data.pkl" in names:
        raise UsageError(f"{label} is a torch.save checkpoint or state dict, not TorchScript.", _TRACE)
    if names & {"archive_format", "serialized_exported_program.json"}:
        raise UsageError(f"{label} is a torch.export program.", "Lower it to a .pte file with ExecuTorch.")
    raise UsageError(f"{label} is a zip archive, not a model that dgcloud can run.", f"{_UNPACK} Or: {_EXPORT}")


def _onnx_format(content: mmap.mmap, label: str) -> Format:
    """ONNX has no magic number, so the outermost protobuf fields are walked, which skips over the weights."""
    fields: set[int] = set()
    offset = 0
    try:
        for _ in range(_MAX_ONNX_FIELDS):
            tag, offset = _varint(content, offset)
            number, wire_type = tag >> 3, tag & 7
            if wire_type != (0 if number in (_ONNX_IR_VERSION, 5) else 2) or not 0 < number < 64:
                break
            value, offset = _varint(content, offset)
            offset += value if wire_type else 0
            fields.add(number)
            if offset >= len(content):
                break
    except IndexError:
        offset = len(content) + 1
    if offset == len(content) and fields >= {_ONNX_IR_VERSION, _ONNX_GRAPH, _ONNX_OPSET}:
        return "onnx"
    if fields >= {_ONNX_IR_VERSION, _ONNX_GRAPH} or (_ONNX_IR_VERSION in fields and offset > len(content)):
        raise _cut_off(label)
    raise UsageError(f"{label} is not a model that dgcloud can run.", _EXPORT)


def _varint(content: mmap.mmap, offset: int) -> tuple[int, int]:
    value = 0
    for length in range(10):
        value |= (content[offset + length] & 0x7F) << (7 * length)
        if content[offset + length] < 0x80:
            break
    return value, offset + length + 1


def _flatbuffer_is_cut(content: mmap.mmap, file_format: Format) -> bool:
    """Checks what can be checked without the runtime, which may not be installed here."""
    try:
        root = flatbuffer.root(content)
        if file_format == "tflite":
            tflite.walk(root)
        elif file_format == "executorch" and content[8:10] == b"eh":
            program_bytes, segments_offset = struct.unpack_from("<QQ", content, 16)
            return bool(max(program_bytes, segments_offset) > len(content))
    except struct.error:
        return True
    return False
