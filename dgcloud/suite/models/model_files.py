"""A model's files: the weights beside it, its copy in the plan, and what its bytes say about its arithmetic."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

from dgcloud.errors import UsageError
from dgcloud.hashing import once
from dgcloud.host.engines import flatbuffer, ptd
from dgcloud.host.engines.marks import marks_in
from dgcloud.host.errors import ModelError
from dgcloud.runtimes import Format
from dgcloud.schema.bundle import BlobStore
from dgcloud.schema.plan import ModelFile
from dgcloud.suite.config import confinement
from dgcloud.suite.data.tolerances import Precision
from dgcloud.suite.models import tflite
from dgcloud.suite.models.formats import SUFFIXES, mapped, require_file

# Bytes as protobuf writes them: the key `location`, and a Cast's attribute `to` set to float16.
_ONNX_LOCATION = b"\x0a\x08location\x12"
_ONNX_CAST_TO_HALF = b"\x0a\x02to\x18\x0a"
# Parts of operators' and types' names, which the formats store as plain text.
_ONNX_QUANTISED = (b"uantizeLinear", b"MatMulNBits", b"DynamicQuantize", b"QLinear")
_TORCH_QUANTISED = (b"quantized", b"QInt8Storage")


def external_data(path: Path, file_format: Format, label: str) -> dict[str, int]:
    """The relative path of each file that holds weights, and the least size that it must have."""
    if file_format == "executorch":
        try:
            weights = ptd.weights_of(path)
        except ModelError as error:
            raise UsageError(f"{label}: {error.cause}", error.remedy) from error
        return {weights.name: 0} if weights else {}
    return once(path, "external data", lambda: _onnx_external_data(path, label)) if file_format == "onnx" else {}


def _onnx_external_data(path: Path, label: str) -> dict[str, int]:
    # The search spares most models the import and the parsing.
    if not marks_in(path, [_ONNX_LOCATION]):
        return {}
    import onnx
    from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]

    sizes_bytes: dict[str, int] = {}
    try:
        for tensor in _tensors(onnx.ModelProto.FromString(path.read_bytes())):
            if tensor.data_location == onnx.TensorProto.EXTERNAL:
                keys = {entry.key: entry.value for entry in tensor.external_data}
                location = _inside(keys.get("location", ""), label)
                end = int(keys.get("offset", 0)) + int(keys.get("length", 0))
                sizes_bytes[location] = max(sizes_bytes.get(location, 0), end)
    except (DecodeError, ValueError) as error:
        raise UsageError(f"{label} is cut off or damaged.", "Export it again.") from error
    return dict(sorted(sizes_bytes.items()))


def companions(path: Path, file_format: Format, label: str) -> dict[str, Path]:
    files = {}
    for location, size_bytes in external_data(path, file_format, label).items():
        file = path.parent / location
        file_label = f"{label}: its external data file {location}"
        confinement.check_reached(file, path, file_label)
        require_file(file, file_label)
        # A link may lead to where the model's own link leads, as in Hugging Face's cache, and nowhere else.
        if not any(file.resolve().is_relative_to(folder) for folder in (path.parent.resolve(), path.resolve().parent)):
            raise UsageError(f"{file_label} is a link out of the model's folder.", "Put the file itself there.")
        if file.stat().st_size < size_bytes:
            raise UsageError(
                f"{file_label} is cut off: it has {file.stat().st_size:,} of {size_bytes:,} bytes.", "Copy it again."
            )
        files[location] = file
    return files


def store(path: Path, file_format: Format, beside: dict[str, Path], blobs: BlobStore) -> ModelFile:
    blob = blobs.add_file(path)
    stored = {location: blobs.add_file(file) for location, file in beside.items()}
    listing = "".join([blob.sha256, *(f"\n{location}\n{part.sha256}" for location, part in stored.items())])
    file_name = f"model{SUFFIXES[file_format]}"
    while file_name in stored:
        file_name = f"_{file_name}"
    return ModelFile(
        blob=blob,
        file_name=file_name,
        companions=stored,
        identity_sha256=hashlib.sha256(listing.encode()).hexdigest() if stored else blob.sha256,
        size_bytes=sum(part.size_bytes for part in (blob, *stored.values())),
    )


def has_grouped_attention(path: Path) -> bool:
    return bool(marks_in(path, [b"GroupQueryAttention"]))


def precision(path: Path, file_format: Format) -> Precision:
    """The coarsest arithmetic that the file shows, which decides how far two processors may disagree."""
    if file_format == "tflite":
        with mapped(path) as content:
            return "quantised" if tflite.is_quantised(flatbuffer.root(content)) else "float32"
    if file_format in ("onnx", "ort"):
        marks = marks_in(path, [*_ONNX_QUANTISED, _ONNX_CAST_TO_HALF])
    else:
        marks = marks_in(path, _TORCH_QUANTISED)
    if marks - {_ONNX_CAST_TO_HALF}:
        return "quantised"
    return "float16" if marks else "float32"


def _tensors(message: Any) -> Iterator[Any]:
    """Every TensorProto, in subgraphs, functions and attributes too."""
    if message.DESCRIPTOR.name == "TensorProto":
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type:
            for child in [value] if hasattr(value, "ListFields") else value:
                yield from _tensors(child)


def _inside(location: str | bytes, label: str) -> str:
    text = os.fsdecode(location)
    as_windows = PureWindowsPath(text)  # The stricter reading: it knows both separators, and drives.
    if not as_windows.parts or as_windows.anchor or ".." in as_windows.parts or not text.isprintable():
        raise UsageError(
            f"{label} wants external data from {text!r}, which is not inside the model's folder.",
            "Save it again with onnx.save(..., save_as_external_data=True, location=NAME).",
        )
    return str(PurePosixPath(text))
