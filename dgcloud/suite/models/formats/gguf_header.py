"""Reads what a GGUF file says of itself, with the package of its makers."""

import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf

from dgcloud.errors import UsageError
from dgcloud.suite.files import cut_off
from dgcloud.suite.models.formats.gguf_keys import cache_bytes_per_token, settings_among
from dgcloud.suite.models.formats.port import hashed_setting

_UNQUANTISED = ("F64", "F32", "F16", "I64", "I32", "I16", "I8")
_ARRAY_START = struct.Struct("<IQ")
_LENGTH = struct.Struct("<Q")
_LONGEST_SHOWN = 24


@dataclass(frozen=True)
class StoredTensor:
    name: str
    kind: gguf.GGMLQuantizationType
    shape: tuple[int, ...]
    """With the axis that varies fastest last."""
    start: int


@dataclass(frozen=True)
class Header:
    architecture: str | None
    context: int | None
    vocabulary: int | None
    cache_bytes_per_token: int
    has_tokeniser: bool
    part: int
    """Its place among the `parts` of a split model, from 0."""
    parts: int
    other_purpose: str | None
    """What it is, if it is plainly no model that generates."""
    tensors: list[StoredTensor]
    has_unknown_types: bool
    """Some tensors are of a type that is newer than the package, and are not among `tensors`."""
    settings: dict[str, str]

    @property
    def is_quantised(self) -> bool:
        return self.has_unknown_types or any(tensor.kind.name not in _UNQUANTISED for tensor in self.tensors)


class _Reader(gguf.GGUFReader):  # type: ignore[misc]
    has_unknown_types = False

    def _get_field_parts(self, orig_offs: int, raw_type: int) -> Any:
        """Steps over an array, and gives its bytes and its length. The package takes seconds to list a vocabulary."""
        if raw_type != gguf.GGUFValueType.ARRAY:
            return super()._get_field_parts(orig_offs, raw_type)
        content = self.data.data
        item_type, count = _ARRAY_START.unpack_from(content, orig_offs)
        end = orig_offs + _ARRAY_START.size
        if item_type == gguf.GGUFValueType.STRING:
            for _ in range(count):
                end += _LENGTH.size + _LENGTH.unpack_from(content, end)[0]
        else:
            end += count * self.gguf_scalar_to_np[item_type](0).itemsize
        parts = [self._get(orig_offs + 4, "uint64"), self.data[orig_offs + _ARRAY_START.size : end]]
        return end - orig_offs, parts, [0], [gguf.GGUFValueType.ARRAY]

    def _build_tensors(self, start_offs: int, fields: list[gguf.ReaderField]) -> None:
        known = [field for field in fields if int(field.parts[-2][0]) in gguf.GGML_QUANT_SIZES]
        self.has_unknown_types = len(known) < len(fields)
        super()._build_tensors(start_offs, known)

    def value(self, key: str, kind: type) -> Any:
        field = self.get_field(key)
        if field is None:
            return None
        is_array = field.types[0] == gguf.GGUFValueType.ARRAY
        value = int(field.parts[-2][0]) if is_array else field.contents()
        return value if isinstance(value, kind) else None

    def sizes(self, key: str) -> list[int]:
        """Reads an integer or an array of 32-bit ones. Anything else counts as absent."""
        field = self.get_field(key)
        number = self.value(key, int)
        if field is None or number is None or number < 0:
            return []
        if field.types[0] != gguf.GGUFValueType.ARRAY:
            return [number]
        content = field.parts[-1]
        return list(content.view("<u4").tolist()) if content.size == 4 * number else []


def _as_text(field: gguf.ReaderField) -> str:
    """Writes a field's value as text. Equal numbers give equal text, whatever their types."""
    content = field.parts[-1]
    kind = field.types[0]
    if kind == gguf.GGUFValueType.STRING and content.size <= _LONGEST_SHOWN:
        return repr(content.tobytes().decode(errors="replace"))
    if kind in (gguf.GGUFValueType.STRING, gguf.GGUFValueType.ARRAY):
        return hashed_setting(content.data)
    if kind == gguf.GGUFValueType.BOOL:
        return "true" if content[0] else "false"
    return f"{content[0]:.7g}"


def read_header(path: Path, label: str) -> Header:
    """Raises `UsageError` if the file is cut off, even within its last tensor."""
    try:
        _check_version(path, label)
        reader = _Reader(path)
        architecture = reader.value("general.architecture", str)
        tensors = [
            StoredTensor(each.name, each.tensor_type, tuple(each.shape.tolist()[::-1]), each.data_offset)
            for each in reader.tensors
        ]
        tokens = reader.value("tokenizer.ggml.tokens", int)
        return Header(
            architecture=architecture,
            context=reader.value(f"{architecture}.context_length", int) or None,
            vocabulary=tokens or reader.value(f"{architecture}.vocab_size", int),
            cache_bytes_per_token=cache_bytes_per_token(lambda key: reader.sizes(f"{architecture}.{key}")),
            has_tokeniser=bool(tokens),
            part=reader.value("split.no", int) or 0,
            parts=reader.value("split.count", int) or 1,
            other_purpose=_other_purpose(reader, architecture),
            tensors=tensors,
            has_unknown_types=reader.has_unknown_types,
            settings=settings_among({key: _as_text(field) for key, field in reader.fields.items()}, architecture),
        )
    except (ValueError, LookupError, OverflowError, struct.error) as error:
        raise cut_off(label) from error


def _check_version(path: Path, label: str) -> None:
    with path.open("rb") as file:
        (version,) = struct.unpack("<4xI", file.read(8))
    if version not in gguf.READER_SUPPORTED_VERSIONS:
        raise UsageError(
            f"{label} is of GGUF version {version}, or is big-endian, and the gguf package cannot read that.",
            "Convert it again, or run `pip install --upgrade gguf`.",
        )


def _other_purpose(reader: _Reader, architecture: str | None) -> str | None:
    kind = reader.value("general.type", str)
    if kind == "adapter":
        return "a LoRA adapter"
    if kind == "imatrix":
        return "an importance matrix"
    if architecture == "clip":
        return "a multimodal projector"
    if reader.value(f"{architecture}.attention.causal", bool) is False:
        return "a model of embeddings"
    if reader.get_field(f"{architecture}.decoder_start_token_id"):
        return "a model with an encoder"
    return None
