"""Reads what generation needs from a decoder's files."""

import contextlib
import json
from collections.abc import Callable
from pathlib import Path

from dgcloud.errors import UsageError
from dgcloud.host.signature import Signature
from dgcloud.runtimes import Format
from dgcloud.suite.generation.layouts import DecoderFacts, litert_methods
from dgcloud.suite.models import model_files

GENAI_CONFIG = "genai_config.json"
_MAX_CONFIG_BYTES = 1 << 20


def decoder_facts(
    path: Path, file_format: Format, method: str | None, describe: Callable[[str | None], Signature]
) -> DecoderFacts:
    if file_format == "executorch":
        return DecoderFacts({method: describe(method)})
    if file_format == "tflite":
        methods = litert_methods(describe(None).methods)
        if not methods:
            raise UsageError(
                "it lacks the signatures `prefill` and `decode`.", "Remove `generate`, or convert it with them."
            )
        return DecoderFacts({method: describe(method) for method in methods})
    if file_format not in ("onnx", "ort"):
        raise UsageError("TorchScript has no common layout for a decoder.", "Export it to ONNX, LiteRT or ExecuTorch.")
    head_size, context = _genai_sizes(path.parent / GENAI_CONFIG)
    return DecoderFacts({None: describe(None)}, None, head_size, context, model_files.has_grouped_attention(path))


def _genai_sizes(path: Path) -> tuple[int | None, int | None]:
    """The head's size and the context's length. Where they are needed and not found, the error names this file."""
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        if path.is_file() and path.stat().st_size <= _MAX_CONFIG_BYTES:
            model = json.loads(path.read_bytes())["model"]
            return int(model["decoder"]["head_size"]), int(model["context_length"])
    return None, None
