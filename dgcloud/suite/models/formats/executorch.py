"""ExecuTorch programs, whose weights may lie in a .ptd file."""

import struct
from collections.abc import Collection
from mmap import mmap
from pathlib import Path
from typing import TYPE_CHECKING

from dgcloud.errors import UsageError
from dgcloud.host.engines import ptd
from dgcloud.host.engines.flatbuffer import Table
from dgcloud.host.errors import ModelError
from dgcloud.host.signature import Signature
from dgcloud.schema.generation import Generation
from dgcloud.suite.files import is_flatbuffer
from dgcloud.suite.generation.layouts import (
    EXECUTORCH_CONTEXT_METHODS,
    DecoderFacts,
    Lengths,
    executorch_layout,
    is_executorch_decoder,
)
from dgcloud.suite.models.formats.port import Companions, Describe, ModelFormat, Precision, ReadGraph, if_readable
from dgcloud.suite.models.formats.torchscript import torch_precision

if TYPE_CHECKING:
    from dgcloud.suite.models.graphs.weights import Weights


class ExecuTorch(ModelFormat):
    name = "executorch"
    suffix = ".pte"
    candidate_files = (f"*{ptd.SUFFIX}",)

    def recognises(self, path: Path, content: mmap, label: str) -> bool:
        return is_flatbuffer(content, rb"ET\d\d", label, _check_length)

    def external_data(self, path: Path, label: str) -> dict[str, int]:
        try:
            weights = ptd.weights_of(path)
        except ModelError as error:
            raise UsageError(f"{label}: {error.cause}", error.remedy) from error
        return {weights.name: 0} if weights else {}

    def precision(self, path: Path) -> Precision:
        return torch_precision(path)

    def weights(self, path: Path, companions: Companions) -> "Weights | None":
        from dgcloud.suite.models.formats.executorch_weights import program_tensors
        from dgcloud.suite.models.graphs.weights import weights_by_shape

        return if_readable(lambda: weights_by_shape(program_tensors(path, companions.values())))

    def check_for_phones(self, companions: Collection[str], label: str) -> None:
        if companions:
            raise UsageError(
                f"{label} keeps its weights in {min(companions)}, "
                "and ExecuTorch's Android `Module` cannot be given one.",
                "For phones, export it with its weights inside: without `external_constants` or an external tag. "
                "It runs on `host` as it is.",
            )

    def is_decoder(self, path: Path, signature: Signature) -> bool:
        return is_executorch_decoder(signature)

    def decoder_facts(self, path: Path, method: str | None, describe: Describe, graph: ReadGraph) -> DecoderFacts:
        signature = describe(method)
        return DecoderFacts({method: signature}, context=if_readable(lambda: _context(path, signature)))

    def layout(self, facts: DecoderFacts, lengths: Lengths) -> Generation:
        return executorch_layout(facts, lengths)


def _context(path: Path, signature: Signature) -> int | None:
    """Reads the context length. The exporter stores its metadata as methods that return a constant."""
    from dgcloud.host.engines import pte  # It needs numpy, which reading a configuration must not import.

    stated = [method for method in EXECUTORCH_CONTEXT_METHODS if method in signature.methods]
    value = pte.read_method(path, stated[0]).outputs[0].exported_value if stated else None
    return value if isinstance(value, int) and value > 0 else None


def _check_length(program: Table) -> None:
    """Checks the file against the sizes in its extended header, if it has one."""
    content = program.content
    if content[8:10] == b"eh" and max(struct.unpack_from("<QQ", content, 16)) > len(content):
        raise struct.error("the program or its segments lie past the end")
