"""TorchScript: the full archive, the lite interpreter's archive, and the lite interpreter's flatbuffer."""

import zipfile
from mmap import mmap
from pathlib import Path
from typing import TYPE_CHECKING

from dgcloud.errors import UsageError
from dgcloud.host.engines.marks import marks_in
from dgcloud.runtimes import Runtime
from dgcloud.suite.files import cut_off, is_flatbuffer
from dgcloud.suite.generation.layouts import DecoderFacts
from dgcloud.suite.models.formats.port import Companions, Describe, ModelFormat, Precision, ReadGraph, if_readable

if TYPE_CHECKING:
    from dgcloud.suite.models.graphs.weights import Weights

_LITE_EXPORT = "module._save_for_lite_interpreter(path)"
# Parts of operators' and types' names, which PyTorch's formats store as plain text.
_QUANTISED = (b"quantized", b"QInt8Storage")


def torch_precision(path: Path) -> Precision:
    return "quantised" if marks_in(path, _QUANTISED) else "float32"


def archive_names(path: Path, start: bytes, label: str) -> set[str]:
    """Lists what a file of PyTorch's holds, or nothing if it is no zip. `start` is how the file begins."""
    if not start.startswith(b"PK\x03\x04"):
        return set()
    try:
        with zipfile.ZipFile(path) as archive:
            # PyTorch puts everything in one folder, named after the file as it was first saved.
            return {name.partition("/")[2] for name in archive.namelist()}
    except (zipfile.BadZipFile, ValueError, NotImplementedError, OSError) as error:
        raise cut_off(label) from error


class _TorchScript(ModelFormat):
    def precision(self, path: Path) -> Precision:
        return torch_precision(path)

    def weights(self, path: Path, companions: Companions) -> "Weights | None":
        from dgcloud.suite.models.formats.torch_weights import archive_tensors
        from dgcloud.suite.models.graphs.weights import weights_by_shape

        return if_readable(lambda: weights_by_shape(archive_tensors(path)))

    def decoder_facts(self, path: Path, method: str | None, describe: Describe, graph: ReadGraph) -> DecoderFacts:
        raise UsageError("TorchScript has no common layout for a decoder.", "Export it to ONNX, LiteRT or ExecuTorch.")


class Lite(_TorchScript):
    name = "torchscript-lite"
    suffix = ".ptl"

    def recognises(self, path: Path, content: mmap, label: str) -> bool:
        return "bytecode.pkl" in archive_names(path, content[:4], label)


class Flatbuffer(_TorchScript):
    name = "torchscript-flatbuffer"
    suffix = ".ptl"

    def recognises(self, path: Path, content: mmap, label: str) -> bool:
        return is_flatbuffer(content, rb"PTMF", label)

    def weights(self, path: Path, companions: Companions) -> "Weights | None":
        from dgcloud.suite.models.formats.torch_weights import flatbuffer_tensors
        from dgcloud.suite.models.graphs.weights import weights_by_shape

        return if_readable(lambda: weights_by_shape(flatbuffer_tensors(path)))


class Full(_TorchScript):
    name = "torchscript"
    suffix = ".pt"

    def recognises(self, path: Path, content: mmap, label: str) -> bool:
        names = archive_names(path, content[:4], label)
        return "constants.pkl" in names and "bytecode.pkl" not in names

    def warning(self, path: Path, label: str) -> str | None:
        if path.suffix != Lite.suffix:
            return None
        return (
            f"{label} is full TorchScript despite its suffix, so it runs on pytorch. "
            f"The lite interpreter needs an export with {_LITE_EXPORT}."
        )

    def unreadable_by(self, runtime: Runtime, label: str) -> UsageError:
        if runtime != "pytorch-lite":
            return super().unreadable_by(runtime, label)
        return UsageError(
            f"{label} is full TorchScript, which the lite interpreter cannot load: it has no bytecode.pkl.",
            f"Export it with {_LITE_EXPORT}, or use the runtime pytorch.",
        )
