"""GGUF, llama.cpp's format. A large model may be split over several files."""

import re
from mmap import mmap
from pathlib import Path
from typing import TYPE_CHECKING

from dgcloud.errors import UsageError
from dgcloud.hashing import once
from dgcloud.schema.generation import NEW, Generation, Graph, Port, llama_positions
from dgcloud.suite.generation.layouts import DEFAULT_CHUNK, DecoderFacts, Lengths, check_context
from dgcloud.suite.models.formats.port import Companions, Describe, ModelFormat, Precision, ReadGraph, if_readable

if TYPE_CHECKING:
    from dgcloud.suite.models.formats.gguf_header import Header
    from dgcloud.suite.models.graphs.weights import Weights

_PART = re.compile(r"(?P<stem>.+)-\d{5}-of-\d{5}\.gguf")
_TOKENS = Port(name="tokens", role="tokens", dtype="int32", shape=[NEW])


class Gguf(ModelFormat):
    name = "gguf"
    suffix = ".gguf"

    def recognises(self, path: Path, content: mmap, label: str) -> bool:
        if content[:4] != b"GGUF":
            return False
        header = _header(path, label)
        if header.part > 0:
            raise UsageError(f"{label} is part {header.part + 1} of {header.parts}.", "Name the first part.")
        if header.other_purpose:
            raise UsageError(f"{label} is {header.other_purpose}.", "Name a language model that generates text.")
        return True

    def external_data(self, path: Path, label: str) -> dict[str, int]:
        count = _header(path, label).parts
        if count < 2:
            return {}
        named = _PART.fullmatch(path.name)
        if not named:
            raise UsageError(
                f"{label} is the first of {count} parts, and its name does not lead to the others.",
                f"Call it NAME-00001-of-{count:05}.gguf again.",
            )
        names = [f"{named['stem']}-{number:05}-of-{count:05}.gguf" for number in range(2, count + 1)]
        for part in map(path.with_name, names):
            if part.is_file() and _is_gguf(part):  # Any other gets its own error, as a companion.
                _header(part, f"{label}: its part {part.name}")
        return dict.fromkeys(names, len(b"GGUF"))

    def precision(self, path: Path) -> Precision:
        """Returns `quantised` or `float16`. Even for weights in float32, llama.cpp keeps its cache in float16."""
        return "quantised" if any(_header(part).is_quantised for part in self._parts(path)) else "float16"

    def weights(self, path: Path, companions: Companions) -> "Weights | None":
        from dgcloud.suite.models.formats.gguf_weights import weights_of

        return if_readable(lambda: weights_of({part: _header(part) for part in (path, *companions.values())}))

    def architecture(self, path: Path) -> str | None:
        return _header(path).architecture

    def stated_settings(self, path: Path) -> dict[str, str]:
        return _header(path).settings

    def holds_tokeniser(self, path: Path) -> bool:
        return _header(path).has_tokeniser

    def decoder_facts(self, path: Path, method: str | None, describe: Describe, graph: ReadGraph) -> DecoderFacts:
        header = _header(path)
        return DecoderFacts(
            {}, context=header.context, vocabulary=header.vocabulary, cache_bytes_per_token=header.cache_bytes_per_token
        )

    def layout(self, facts: DecoderFacts, lengths: Lengths) -> Generation:
        check_context(lengths.total - 1, facts.context)  # The last token is chosen, and never fed.
        chunk = lengths.chunk or DEFAULT_CHUNK
        return Generation(
            prompt=[],
            new_tokens=lengths.new,
            prefill=Graph(ports=[_TOKENS], width=chunk),
            decode=Graph(ports=[_TOKENS], width=1),
            cache=[],
            own_cache_bytes=llama_positions(lengths.total, chunk) * facts.cache_bytes_per_token,
            vocabulary=facts.vocabulary,
        )

    def _parts(self, path: Path) -> list[Path]:
        return [path, *map(path.with_name, self.external_data(path, str(path)))]


def _is_gguf(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"GGUF"


def _header(path: Path, label: str | None = None) -> "Header":
    from dgcloud.suite.models.formats.gguf_header import read_header  # It needs numpy.

    return once(path, "gguf", lambda: read_header(path, label or str(path)))
