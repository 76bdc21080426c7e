"""What llama.cpp's llama-bench prints: JSON, JSON lines, CSV or a Markdown table."""

import csv
import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import chain, islice

from dgcloud.logs import json_text
from dgcloud.logs.crashes import SHELL_REPORT
from dgcloud.logs.findings import Findings, ImportedResult
from dgcloud.logs.importers.llama_bench_tests import HARNESS, Test, result_of, result_of_fields
from dgcloud.logs.lines import Cursor, Line, Needles
from dgcloud.schema.results import Result
from dgcloud.schema.work import Setting

_OPENING = re.compile(r'(\[\s*)?(\{\s*"(?:build_commit|avg_ns)"\s*:)')
"""The second key comes first once a program has sorted them."""
_OBJECT_LINES = 60
_OTHER_LINES = 50
"""What the tool writes to stderr may lie between its rows."""
_TEST = re.compile(r"(?:pp ?(\d{1,9}))?\+?(?:tg ?(\d{1,9}))?(?: @ d(\d{1,9}))?")
_BUILD = re.compile(r"build: (\w{1,40}) \(")
_TABLE_ROW = re.compile(r"\|")
_CSV_ROW = re.compile(r'"|\w{1,40},')
_MORE_OUTPUT = re.compile(r'[|"{\]]|\w{1,40},|build: ')
_DEATH = re.compile(rf"\w+: error: failed to |{SHELL_REPORT}")
_TABLE_FIELDS = {"backend": "backends", "ngl": "n_gpu_layers", "dev": "devices", "threads": "n_threads"}
_NO_OPTIONS = ("model", "params", "size", "backend", "threads", "test", "t/s")


class LlamaBenchReader:
    def __init__(self, findings: Findings) -> None:
        self._findings = findings
        self._cursor = Cursor()
        self._unclosed_list: int | None = None

    def needles(self) -> Needles:
        return {'"n_threads"': self._json, ",n_threads,": self._csv, " t/s |": self._table}

    def finish(self) -> None:
        if self._unclosed_list:
            self._report_cut(self._unclosed_list)

    def _json(self, line: Line) -> None:
        if line.number <= self._cursor.read_to or not (opening := _from_opening(line)):
            return
        source = self._findings.source
        self._cursor.read_to = line.number
        while opening:
            if opening[1]:
                self.finish()
                self._unclosed_list = line.number
            start = opening.string[opening.start(2) :]
            text = json_text.gather(chain([start], map(self._cursor.take, islice(line.later(), _OBJECT_LINES))), source)
            try:
                fields, rest = json_text.decode_start(text, source)
            except ValueError:
                self._unclosed_list = None
                self._report_cut(line.number)
                return
            if "n_gen" in fields:
                self._add(partial(result_of_fields, fields), "json", line)
            following = (each.message for each in line.later() if each.number > self._cursor.read_to)
            after_object = [rest] if rest else islice(following, _OTHER_LINES)
            if any(text.startswith("]") for text in after_object):
                self._unclosed_list = None
            opening = _OPENING.search(rest) if self._cursor.read_to == line.number else None

    def _csv(self, header: Line) -> None:
        names = header.message.split(",")
        if "avg_ts" not in names:
            return
        for row in _rows(header, _CSV_ROW, ends=lambda message: ",n_threads," in message):
            values = next(csv.reader([row.message]))
            is_cut = row.message.startswith('"') and not row.message.endswith('"')
            if len(values) == len(names) and not is_cut:
                self._add(partial(result_of_fields, dict(zip(names, values, strict=True))), "csv", row)
            else:
                self._report_cut(row.number)

    def _table(self, header: Line) -> None:
        names = _cells(_unquoted(header))
        if names[:1] != ["model"] or names[-2:] != ["test", "t/s"]:
            return
        first = len(self._findings.results)
        last = header
        for row in _rows(
            header, _TABLE_ROW, ends=lambda message: message.endswith(" t/s |") or bool(_BUILD.match(message))
        ):
            values, last = _cells(_unquoted(row)), row
            if len(values) != len(names) or not row.message.endswith("|"):
                self._report_cut(row.number)
            elif values[0].strip("-:"):
                self._add(partial(_result_of_row, dict(zip(names, values, strict=True))), "console", row)
            else:
                self._report_death_after(row)
        for after in islice(last.later(), _OTHER_LINES):
            if build := _BUILD.match(_unquoted(after)):
                for imported in self._findings.results[first:]:
                    imported.result.conditions.runtime_version = build[1]
            if build or _unquoted(after).startswith("|"):
                break

    def _add(self, read: Callable[[], Result], channel: str, line: Line) -> None:
        try:
            result = read()
        except ValueError:
            self._report_cut(line.number)
            return
        if result.error:
            self._findings.report("benchmark_failed", f"{result.label}: {result.error}", line.number)
        elif result.backend and result.backend.observed == "cpu" != result.backend.requested:
            self._findings.warnings.append(f"{HARNESS} found no device, so the model ran on the CPU: {result.label}.")
        self._findings.claim(line)
        self._findings.add(ImportedResult(result, channel, line.number))
        self._report_death_after(line)

    def _report_death_after(self, row: Line) -> None:
        """Reports an error or a signal in place of the next row. The tool stops there, and skips its other tests."""
        following = (each for each in row.later() if each.number > self._cursor.read_to)
        for line in islice(following, _OTHER_LINES):
            message = _unquoted(line)
            if _MORE_OUTPUT.match(message):
                return
            if _DEATH.match(message):
                self._findings.report("benchmark_failed", f"{HARNESS} stopped early: {message}", line.number)
                return

    def _report_cut(self, line: int) -> None:
        self._findings.report("cut_off", f"The output of {HARNESS} is cut off or garbled.", line)


def _from_opening(line: Line) -> re.Match[str] | None:
    """Finds where the object begins that this line is in, and any bracket before it."""
    text = line.entry.message
    earlier = islice(line.earlier(), _OBJECT_LINES)
    while not _OPENING.search(text):
        if (above := next(earlier, None)) is None or "}" in above.message:
            return None
        text = f"{above.message}\n{text}"
    if (above := next(earlier, None)) and above.message == "[":
        text = f"[{text}"
    return _OPENING.search(text)


def _rows(header: Line, start: re.Pattern[str], ends: Callable[[str], bool]) -> Iterator[Line]:
    others = 0
    for line in header.later():
        if ends(_unquoted(line)) or others > _OTHER_LINES:
            return
        if start.match(_unquoted(line)):
            others = 0
            yield line
        else:
            others += 1


def _unquoted(line: Line) -> str:
    """Returns the message without the marks of a quotation in Markdown or in a mail."""
    return line.message.lstrip("> ")


def _cells(row: str) -> list[str]:
    return [cell.strip() for cell in row.strip("|").split("|")]


def _result_of_row(row: Mapping[str, str]) -> Result:
    """Reads a row of a Markdown table.

    A table names no file, and has a column only for what differs from the default.
    """
    counts = _TEST.fullmatch(row["test"])
    if counts is None:
        raise ValueError("no test has this name")
    fields = {field: row[column] for column, field in _TABLE_FIELDS.items() if column in row}
    fields |= dict(zip(("n_prompt", "n_gen", "n_depth"), counts.groups("0"), strict=True))
    test = Test.model_validate(fields | {"model_filename": row["model"], "avg_ts": row["t/s"].partition(" ")[0]})
    options = ", ".join(f"{column} {value}" for column, value in row.items() if column not in _NO_OPTIONS)
    settings: dict[str, Setting] = {"backends": test.backends, "size": row.get("size"), "options": options or None}
    return result_of(test, settings)
