"""LiteRT-LM's bundles: a header that lists sections, among them TFLite models, a tokeniser and metadata."""

import struct
from mmap import mmap
from pathlib import Path
from typing import TYPE_CHECKING

from dgcloud.errors import UsageError
from dgcloud.host.engines import flatbuffer
from dgcloud.host.signature import Signature
from dgcloud.schema.generation import Generation, Graph
from dgcloud.suite.config.paths import shown
from dgcloud.suite.files import cut_off, mapped
from dgcloud.suite.generation.layouts import DecoderFacts, Lengths, check_context
from dgcloud.suite.models.formats import tflite_schema
from dgcloud.suite.models.formats.litertlm_tokeniser import BundleTokeniser, HuggingFace, SentencePiece, Token
from dgcloud.suite.models.formats.port import (
    Companions,
    Describe,
    ModelFormat,
    Precision,
    ReadGraph,
    hashed_setting,
    if_readable,
)
from dgcloud.suite.models.formats.protobuf import Message

if TYPE_CHECKING:
    from dgcloud.suite.models.graphs.weights import Weights

_MAGIC, _HEADER_START = b"LITERTLM", 32
# Field numbers in litertlm_header_schema.fbs, and its kinds of section.
_HEADER_SECTIONS, _SECTIONS_OBJECTS = 1, 0
_SECTION_BEGIN, _SECTION_END, _SECTION_KIND = 1, 2, 3
_TFLITE, _SENTENCEPIECE, _METADATA, _HUGGING_FACE = 3, 4, 5, 6
# Field numbers in llm_metadata.proto and token.proto.
_START_TOKEN, _STOP_TOKENS, _MAX_TOKENS = 1, 2, 5
_TOKEN_IDS, _TOKEN_TEXT, _IDS = 1, 2, 1
_SETTINGS = {
    "start_token": _START_TOKEN,
    "stop_tokens": _STOP_TOKENS,
    "prompt_templates": 3,
    "sampler_params": 4,
    "llm_model_type": 6,
    "jinja_prompt_template": 7,
    "channels": 8,
    "suppress_tokens": 9,
}


class LiteRtLm(ModelFormat):
    name = "litertlm"
    suffix = ".litertlm"

    def recognises(self, path: Path, content: mmap, label: str) -> bool:
        if content[: len(_MAGIC)] != _MAGIC:
            return False
        try:
            _metadata(content)
            for model in _models(content):
                tflite_schema.walk(model)
        except (struct.error, LookupError):
            raise cut_off(label) from None
        return True

    def precision(self, path: Path) -> Precision:
        with mapped(path) as content:
            return "quantised" if any(map(tflite_schema.is_quantised, _models(content))) else "float32"

    def weights(self, path: Path, companions: Companions) -> "Weights | None":
        from dgcloud.suite.models.formats.tflite_graph import tflite_subgraphs
        from dgcloud.suite.models.graphs.weights import Weights, weights_in

        with mapped(path) as content:
            starts = [span.start for span in _sections(content, _TFLITE)]
        return if_readable(lambda: sum((weights_in(tflite_subgraphs(path, start)) for start in starts), Weights()))

    def stated_settings(self, path: Path) -> dict[str, str]:
        with mapped(path) as content:
            metadata = _metadata(content)
            places = {name: metadata.spans(field) for name, field in _SETTINGS.items()}
            places["tokenizer"] = _sections(content, _SENTENCEPIECE) + _sections(content, _HUGGING_FACE)
            settings = {"max_num_tokens": str(metadata.integer(_MAX_TOKENS))}
            for name, spans in places.items():
                if spans:
                    settings[name] = hashed_setting(b"".join(content[span.start : span.stop] for span in spans))
        return settings

    def is_decoder(self, path: Path, signature: Signature) -> bool:
        return True

    def decoder_facts(self, path: Path, method: str | None, describe: Describe, graph: ReadGraph) -> DecoderFacts:
        self.tokeniser(path)  # One that the engine cannot parse aborts its process.
        with mapped(path) as content:
            return DecoderFacts({}, context=_metadata(content).integer(_MAX_TOKENS) or None)

    def tokeniser(self, path: Path) -> BundleTokeniser:
        with mapped(path) as content:
            metadata = _metadata(content)
            start = next(map(_token, metadata.messages(_START_TOKEN)), [])
            stops = [_token(each) for each in metadata.messages(_STOP_TOKENS)]
            for kind, vocabulary in ((_SENTENCEPIECE, SentencePiece), (_HUGGING_FACE, HuggingFace)):
                for span in _sections(content, kind):
                    return BundleTokeniser(vocabulary, content[span.start : span.stop], start, stops)
        raise UsageError(f"{shown(path)} holds no tokeniser.", "Build it again with the model's own.")

    def layout(self, facts: DecoderFacts, lengths: Lengths) -> Generation:
        if lengths.depth:
            raise UsageError(
                "LiteRT-LM cannot fill its cache apart from the prompt.", "Remove `depth`, and raise `prompt_tokens`."
            )
        if lengths.chunk:
            raise UsageError("LiteRT-LM chooses its own prefill signatures.", "Remove `chunk`.")
        if lengths.prompt < 2:
            raise UsageError("LiteRT-LM prefills all but a prompt's last token.", "Give it at least 2 tokens.")
        check_context(lengths.total, facts.context)
        return Generation(
            prompt=[],
            new_tokens=lengths.new,
            prefill=Graph(ports=[], width=lengths.prompt),
            decode=Graph(ports=[], width=1),
            cache=[],
        )

    def add_text(self, path: Path, generation: Generation, written: str | list[int] | None) -> None:
        generation.prompt, generation.text = self.tokeniser(path).as_text(generation.prompt, written)


def _sections(content: mmap, kind: int) -> list[range]:
    """Returns where each section of a kind lies. Raises `struct.error` if any section ends past the file."""
    spans = []
    for section in flatbuffer.root(content, _HEADER_START).table(_HEADER_SECTIONS).tables(_SECTIONS_OBJECTS):
        span = range(section.number(_SECTION_BEGIN, "Q"), section.number(_SECTION_END, "Q"))
        if span.stop > len(content):
            raise struct.error("a section lies past the end")
        if section.number(_SECTION_KIND, "B") == kind:
            spans.append(span)
    return spans


def _models(content: mmap) -> list[flatbuffer.Table]:
    """Leaves out a section that is called a model, but is in a back end's own format."""
    starts = [span.start for span in _sections(content, _TFLITE)]
    return [flatbuffer.root(content, start) for start in starts if content[start + 4 : start + 8] == b"TFL3"]


def _metadata(content: mmap) -> Message:
    return Message(content, next(iter(_sections(content, _METADATA)), range(0)))


def _token(union: Message) -> Token:
    return union.text(_TOKEN_TEXT) or [token for ids in union.messages(_TOKEN_IDS) for token in ids.integers(_IDS)]
