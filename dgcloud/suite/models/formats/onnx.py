"""ONNX models, and ONNX Runtime's own format for them."""

import os
from collections.abc import Iterator
from mmap import mmap
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import TYPE_CHECKING, Any

from dgcloud.errors import UsageError
from dgcloud.hashing import once
from dgcloud.host.engines.marks import marks_in
from dgcloud.host.engines.onnx_domains import special_operators
from dgcloud.host.signature import Signature
from dgcloud.runtimes import Runtime
from dgcloud.schema.generation import Generation
from dgcloud.suite.files import cut_off, is_flatbuffer, mapped
from dgcloud.suite.generation.layouts import DecoderFacts, Lengths
from dgcloud.suite.generation.onnx_layout import onnx_context, onnx_layout, position_inputs
from dgcloud.suite.generation.onnx_settings import GENAI_CONFIG, TRANSFORMERS_CONFIG, settings_beside
from dgcloud.suite.generation.onnx_wiring import Wiring, wiring_of
from dgcloud.suite.models.formats.onnx_names import OnnxNames
from dgcloud.suite.models.formats.onnx_releases import oldest_for_onnx, oldest_for_ort
from dgcloud.suite.models.formats.port import (
    Companions,
    Describe,
    ModelFormat,
    OldestLibrary,
    OperatorNames,
    Precision,
    ReadGraph,
    if_readable,
)
from dgcloud.suite.models.formats.protobuf import varint

if TYPE_CHECKING:
    from dgcloud.suite.models.graphs.graph import Graph
    from dgcloud.suite.models.graphs.weights import Weights

_IR_VERSION, _GRAPH, _OPSET = 1, 7, 8
_MAX_FIELDS = 100_000
# Bytes as protobuf writes them: the key `location`, and a Cast's attribute `to` set to float16.
_LOCATION = b"\x0a\x08location\x12"
_CAST_TO_HALF = b"\x0a\x02to\x18\x0a"
# Parts of operators' and types' names, which the format stores as plain text.
_QUANTISED = (b"uantizeLinear", b"MatMulNBits", b"DynamicQuantize", b"QLinear")


class _OnnxRuntimeFormat(ModelFormat):
    settings_files = (GENAI_CONFIG,)
    candidate_files = (TRANSFORMERS_CONFIG,)
    takes_encoder = True

    def keeps_state(self, path: Path) -> bool:
        return False

    def precision(self, path: Path) -> Precision:
        marks = marks_in(path, [*_QUANTISED, _CAST_TO_HALF])
        if marks - {_CAST_TO_HALF}:
            return "quantised"
        return "float16" if marks else "float32"

    def weights(self, path: Path, companions: Companions) -> "Weights | None":
        from dgcloud.suite.models.graphs.weights import weights_in

        graph = self.graph(path, companions, None)
        return if_readable(lambda: weights_in([graph])) if graph else None

    def special_operators(self, path: Path) -> frozenset[str]:
        return frozenset(special_operators(path))

    def is_decoder(self, path: Path, signature: Signature) -> bool:
        return settings_beside(path).is_decoder(signature)

    def decoder_facts(self, path: Path, method: str | None, describe: Describe, graph: ReadGraph) -> DecoderFacts:
        signature, settings = describe(None), settings_beside(path)
        wiring = if_readable(lambda: wiring_of(graph(None), position_inputs(settings))) or Wiring()
        context = onnx_context(signature, settings, wiring)
        return DecoderFacts({None: signature}, context=context, settings=settings, wiring=wiring)

    def layout(self, facts: DecoderFacts, lengths: Lengths) -> Generation:
        return onnx_layout(facts, lengths)


class Ort(_OnnxRuntimeFormat):
    name = "ort"
    suffix = ".ort"

    def recognises(self, path: Path, content: mmap, label: str) -> bool:
        return is_flatbuffer(content, rb"ORTM", label)

    def graph(self, path: Path, companions: Companions, method: str | None) -> "Graph | None":
        from dgcloud.suite.models.formats.onnx_graph import ort_graph

        return if_readable(lambda: ort_graph(path))

    def oldest_library(self, path: Path, runtime: Runtime) -> OldestLibrary | None:
        with mapped(path) as content:
            return if_readable(lambda: oldest_for_ort(content))


class Onnx(_OnnxRuntimeFormat):
    name = "onnx"
    suffix = ".onnx"

    def recognises(self, path: Path, content: mmap, label: str) -> bool:
        return _is_onnx(content, label)

    def external_data(self, path: Path, label: str) -> dict[str, int]:
        return once(path, "external data", lambda: _external_data(path, label))

    def graph(self, path: Path, companions: Companions, method: str | None) -> "Graph | None":
        from dgcloud.suite.models.formats.onnx_graph import onnx_graph

        return if_readable(lambda: onnx_graph(path, companions))

    def oldest_library(self, path: Path, runtime: Runtime) -> OldestLibrary | None:
        with mapped(path) as content:
            return if_readable(lambda: oldest_for_onnx(content))

    def operator_names(self, path: Path) -> OperatorNames:
        return OnnxNames.read(path)


def _is_onnx(content: mmap, label: str) -> bool:
    """Walks the outermost protobuf fields, which skips over the weights. ONNX has no magic number."""
    fields: set[int] = set()
    offset = 0
    try:
        for _ in range(_MAX_FIELDS):
            tag, offset = varint(content, offset)
            number, wire_type = tag >> 3, tag & 7
            if wire_type != (0 if number in (_IR_VERSION, 5) else 2) or not 0 < number < 64:
                break
            value, offset = varint(content, offset)
            offset += value if wire_type else 0
            fields.add(number)
            if offset >= len(content):
                break
    except IndexError:
        offset = len(content) + 1
    if offset == len(content) and fields >= {_IR_VERSION, _GRAPH, _OPSET}:
        return True
    if fields >= {_IR_VERSION, _GRAPH} or (_IR_VERSION in fields and offset > len(content)):
        raise cut_off(label)
    return False


def _external_data(path: Path, label: str) -> dict[str, int]:
    # The search spares most models the import and the parsing.
    if not marks_in(path, [_LOCATION]):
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
