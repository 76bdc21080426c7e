"""Which files are photos or sound, and the tensors that they become."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dgcloud.errors import UsageError
from dgcloud.hashing import sha256_of
from dgcloud.host.engines.onnx_domains import DECODERS
from dgcloud.host.signature import TensorSpec
from dgcloud.schema.tensors import Array
from dgcloud.suite.config.data_tables import PHOTO_KEYS, SOUND_KEYS, InputTable
from dgcloud.suite.config.paths import shown
from dgcloud.suite.data import file_types, limits, shapes, tensor_files
from dgcloud.suite.data.file_types import Kind
from dgcloud.suite.data.slot import Slot
from dgcloud.suite.files import require_file

_SOURCE_DIGITS = 16


class Decoded(NamedTuple):
    array: Array
    source: str
    """As `Tensor.source`."""


def kind_of(paths: Sequence[Path], where: str) -> Kind | None:
    """Says whether files are photos or sound. None for files of tensors."""
    by_kind = {_kind(path): path for path in paths}
    if len(by_kind) > 1:
        first, second = list(by_kind.values())[:2]
        raise UsageError(
            f"{where}: {shown(first)} and {shown(second)} are different kinds of file.",
            "Keep one kind, or choose it with a pattern such as photos/*.jpg.",
        )
    return next(iter(by_kind), None)


def _kind(path: Path) -> Kind | None:
    found = file_types.type_of(path)
    return found.kind if found else None


def check_keys(kind: Kind | None, slot: Slot, table: InputTable) -> None:
    """Refuses keys that do not apply to this kind of file.

    A setting that did nothing would pass for one that had been applied.
    """
    decoded = None if takes_encoded_bytes(slot) else kind
    usable = {"photo": PHOTO_KEYS, "sound": SOUND_KEYS, None: frozenset()}[decoded]
    unused = sorted(table.model_fields_set & (PHOTO_KEYS | SOUND_KEYS) - usable)
    if unused and kind != decoded:
        raise UsageError(
            f"{slot.where}: '{slot.name}' takes a file's own bytes, so `{unused[0]}` does nothing.", "Remove it."
        )
    if unused:
        purpose = "photos" if unused[0] in PHOTO_KEYS else "sound"
        raise UsageError(f"{slot.where}: `{unused[0]}` is for {purpose}, which `file` does not name.", "Remove it.")


def takes_encoded_bytes(slot: Slot) -> bool:
    """Whether the model decodes the file itself."""
    if slot.dtype == "string":
        return True
    if slot.dtype != "uint8" or slot.shape is None or slot.scale:
        return False
    return len(slot.shape) == 1 or (len(slot.shape) == 2 and shapes.with_batch_of_one(slot.shape)[0] == 1)


def example_file(operators: Set[str], spec: TensorSpec) -> str | None:
    """For an input that one of the model's `operators` decodes: the name of such a file as it takes."""
    decodes_it = operators & DECODERS and spec.dtype == "uint8"
    if not (decodes_it and takes_encoded_bytes(Slot(spec.name, spec.dtype, spec.shape, ""))):
        return None
    return "speech.wav" if "AudioDecoder" in operators else "photo.jpg"


def arrays(
    kind: Kind,
    paths: Sequence[Path],
    slot: Slot,
    table: InputTable,
    role: tensor_files.Role,
    max_steps: int | None,
    notice: Callable[[str], None],
) -> Iterator[Decoded]:
    """Decodes an array for each step. The decoders are imported only here, because few runs need them."""
    labelled = [(path, f"{slot.where}: {shown(path)}") for path in paths]
    for path, label in labelled:
        require_file(path, label)
    if takes_encoded_bytes(slot):
        return (Decoded(_encoded(path, slot, label), _source(path)) for path, label in labelled)
    if kind == "sound":
        from dgcloud.suite.data.sounds import Sounds

        sounds = Sounds(slot, table, notice)
        in_windows = role == "sequence"
        max_windows = max_steps if in_windows else 1
        read = (_sourced(path, sounds.read(path, label, max_windows), in_windows) for path, label in labelled)
        return itertools.chain.from_iterable(read)

    from dgcloud.suite.data.photos import Photos

    photos = Photos(slot, table)
    if role == "dataset" and photos.copies > 1:
        raise UsageError(
            f"{slot.where}: '{slot.name}' takes {photos.copies} photos at once, but a data set gives one at a time.",
            "Use a batch of 1, or give one photo under `inputs`, which then fills the batch.",
        )
    notice(f"{slot.where}: {photos.summary()}.")
    return (Decoded(photos.read(path, label), _source(path)) for path, label in labelled)


def _sourced(path: Path, arrays: Iterable[Array], in_windows: bool) -> Iterator[Decoded]:
    """Windows of another length hold other sound."""
    source = _source(path)
    for place, array in enumerate(arrays):
        yield Decoded(array, f"{source}/{place}/{array.size}" if in_windows else source)


def _source(path: Path) -> str:
    return sha256_of(path)[:_SOURCE_DIGITS]


def _encoded(path: Path, slot: Slot, label: str) -> Array:
    limits.check_tensor("uint8", [path.stat().st_size], label)
    content, rank = path.read_bytes(), len(slot.shape or ())
    array = np.array([content], dtype=object) if slot.dtype == "string" else np.frombuffer(content, np.uint8)
    shape = [*[1] * (rank - 1), array.size] if rank else []
    if not shapes.fits(shape, slot.shape):
        raise UsageError(
            f"{label} is passed undecoded, as {slot.dtype} {shape}, but '{slot.name}' is "
            f"{shapes.written(slot.shape or [])}.",
            "Remove its `shape` and any --shape, so that the file's own length is used.",
        )
    return array.reshape(shape)
