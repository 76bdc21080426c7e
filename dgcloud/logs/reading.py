"""One file, of whatever format its content shows."""

import json
import re
from collections.abc import Iterable
from itertools import chain
from typing import Any

from dgcloud.logs import json_text, limits, logcat
from dgcloud.logs.crashes import CrashReader
from dgcloud.logs.executions import RecordAssembler, RecordReader
from dgcloud.logs.findings import Findings
from dgcloud.logs.importers import androidx_json, studio_export
from dgcloud.logs.importers.androidx_console import ConsoleReader
from dgcloud.logs.importers.androidx_logcat import LogcatReader
from dgcloud.logs.importers.depthgauger import DepthGaugerReader
from dgcloud.logs.importers.executorch_app import ExecuTorchAppReader
from dgcloud.logs.importers.litert_lm import LiteRtLmReader
from dgcloud.logs.importers.llama_bench import LlamaBenchReader
from dgcloud.logs.importers.onnx_perf_test import PerfTestReader
from dgcloud.logs.importers.tflite_firebase import FirebaseAppReader
from dgcloud.logs.importers.tflite_log import TfliteLogReader
from dgcloud.logs.lines import Reader, scan
from dgcloud.logs.runners import RunnerReader
from dgcloud.logs.sources import TextFile
from dgcloud.schema.results import Results
from dgcloud.schema.stored import refuse_newer
from dgcloud.text import tidy

_HEAD_BYTES = 16 << 10
_LINES_SAMPLED = 5
_HEADER_BYTES = 300
_FIRST_KEY = re.compile(r'\s*\{\s*"([^"]*)"\s*:')
_ANDROIDX_KEYS = ("context", "benchmarks")
_USUAL_FIRST_KEYS = (*_ANDROIDX_KEYS, "format", "run_id", "complete", "results")
_NEXT_JSON_LINE = re.compile(r"\}\s*\n\s*\{")


def read_source(source: TextFile, assembler: RecordAssembler) -> Findings | Results:
    """Reads one text file. Stored results are returned as they are. dgcloud's own records go to `assembler`."""
    findings = Findings(source.name)
    first = next(source.chunks, b"")
    head = first[:_HEAD_BYTES]
    findings.is_blank = not _text_of(head).strip()
    findings.has_logcat_lines = _has_logcat_lines(head)
    chunks: Iterable[bytes] = chain([first], source.chunks)
    if start := studio_export.messages_start(head):
        chunks = studio_export.as_logcat(chain([first[start:]], source.chunks), source.name)
    elif first_key := _document_key(head):
        chunks = _within_limit(chunks, _limit_bytes(first_key), source.name)
        document = _document(_text_of(b"".join(chunks)), source.name)
        if _is_results(document):
            return _results(document, source.name)
        if androidx_json.is_benchmark_data(document):
            androidx_json.read_benchmark_data(document, findings)
        if document is not None:
            findings.is_whole_json = True
            return findings
    scan(chunks, readers(findings, assembler), source.name)
    return findings


def readers(findings: Findings, assembler: RecordAssembler) -> list[Reader]:
    console = ConsoleReader(findings)
    return [
        RecordReader(findings, assembler),
        console.instrumentation,
        console,
        LogcatReader(findings),
        androidx_json.PrintedDataReader(findings),
        TfliteLogReader(findings),
        FirebaseAppReader(findings),
        DepthGaugerReader(findings),
        PerfTestReader(findings),
        ExecuTorchAppReader(findings),
        LlamaBenchReader(findings),
        LiteRtLmReader(findings),
        RunnerReader(findings),
        CrashReader(findings),
    ]


def _text_of(data: bytes) -> str:
    return tidy(data.decode(errors="replace"))


def _has_logcat_lines(head: bytes) -> bool:
    for line in head.splitlines()[:_LINES_SAMPLED]:
        text = _text_of(line[:_HEADER_BYTES])
        if text.startswith("--------- beginning of ") or logcat.parse(text).pid is not None:
            return True
    return False


def _document_key(head: bytes) -> str | None:
    """The first key of a file that is one JSON document. A log of JSON lines has braces too, and must be streamed."""
    # A cut line might lack the time stamp that every other line has.
    whole_lines = _text_of(head.rpartition(b"\n")[0] or head)
    first = _FIRST_KEY.match(whole_lines)
    if first is None:
        return None
    may_be_reordered_results = first[1] in Results.model_fields and not _NEXT_JSON_LINE.search(whole_lines)
    return first[1] if first[1] in _USUAL_FIRST_KEYS or may_be_reordered_results else None


def _limit_bytes(first_key: str) -> int:
    """Returns the size limit for a JSON document. dgcloud's own results hold every sample of every cell."""
    return limits.DOCUMENT_BYTES if first_key in _ANDROIDX_KEYS else limits.RESULTS_BYTES


def _within_limit(chunks: Iterable[bytes], limit_bytes: int, source: str) -> list[bytes]:
    kept = []
    size_bytes = 0
    for chunk in chunks:
        kept.append(chunk)
        size_bytes += len(chunk)
        if size_bytes > limit_bytes:
            raise json_text.too_large(source, limit_bytes)
    return kept


def _document(text: str, source: str) -> Any:
    """The JSON value, or None if more text follows it, as when several were printed into one file."""
    try:
        document, rest = json_text.decode_start(text, source)
    except json.JSONDecodeError as error:
        raise json_text.damaged(source, f"{error.msg}, at line {error.lineno}") from error
    except ValueError as error:
        raise json_text.damaged(source, str(error)) from error
    if rest and not _is_results(document):
        return None
    return document


def _is_results(document: Any) -> bool:
    return isinstance(document, dict) and {"format", "results"} <= document.keys()


def _results(document: dict[str, Any], source: str) -> Results:
    refuse_newer(Results, document, source)
    return json_text.validate(Results, document, source)
