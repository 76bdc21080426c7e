"""The report and the CSV file of TFLite's benchmark app for Firebase Test Lab."""

import csv
import re
from itertools import chain, islice

from dgcloud.errors import UsageError
from dgcloud.logs.causes import kind_of
from dgcloud.logs.figures import NUMBER, stated_ms
from dgcloud.logs.findings import UNNAMED, Findings, ImportedResult
from dgcloud.logs.importers.tflite_run import HARNESS, mb_to_bytes, mib_to_bytes
from dgcloud.logs.importers.tflite_work import settings_of_scenario
from dgcloud.logs.lines import Line, Needles
from dgcloud.schema.records import Memory
from dgcloud.schema.results import Conditions, Latency, Result
from dgcloud.schema.work import Work

_REPORT_LINES = 12
_ROW_CHARS = 4096
_CONFIG = re.compile(r'"benchmark config" ?: ?"([^"]*)"')
_FIELD = re.compile(r'"([\w ]{1,30})" ?: ?"([^"]*)"')
_TIME = re.compile(rf"(init|inference): ({NUMBER})")
_RESIDENT = re.compile(rf"max resident set size[\w/ ]* = ({NUMBER}) MB")
_TOTALS = re.compile(r"(?i)(?:grand )?total|sum|average|mean")  # A row that a spreadsheet added.
_CSV_FIGURES = (
    "model_size", "init_time", "inference_avg", "inference_min", "inference_max", "inference_stddev", "init_max_rss",
    "overall_max_rss",
)  # fmt: skip


class FirebaseAppReader:
    def __init__(self, findings: Findings) -> None:
        self._findings = findings

    def needles(self) -> Needles:
        return {'"benchmark config"': self._reports, **dict.fromkeys(("inference_avg", "INFERENCE_AVG"), self._table)}

    def finish(self) -> None:
        """Each report was read when it was met."""

    def _reports(self, line: Line) -> None:
        """Reads a report. Field by field and not as JSON, because logcat may have cut the braces off."""
        above = [earlier.message for earlier in islice(line.earlier(), _REPORT_LINES)]
        above.reverse()
        below = (later.message for later in islice(line.later(), _REPORT_LINES))
        text = "\n".join(chain(above, [line.message], below))
        offset = sum(len(message) + 1 for message in above)
        for config in _CONFIG.finditer(text, offset, offset + len(line.message)):
            self._findings.claim(line)
            self._add_report(config[1], _fields_around(config, text), line.number)

    def _add_report(self, scenario: str, fields: dict[str, str], line: int) -> None:
        times = dict(_TIME.findall(fields.get("average time in us", "")))
        status = fields.get("status", "OK").strip()
        result = _result(scenario)
        if status.upper() == "OK" and "inference" in times:
            result.latency_ms = Latency(mean=stated_ms(times["inference"], "us"))
            result.load_ms = stated_ms(times.get("init"), "us")
            if resident := _RESIDENT.search(fields.get("overall memory usage", "")):
                result.memory = Memory(peak_bytes=mib_to_bytes(resident[1]))
        else:
            result.status = "failed"
            if status.upper() == "OK":
                kind, result.error = "cut_off", "The report is cut off."
            else:
                kind, result.error = kind_of(status, "benchmark_failed"), status
            self._findings.report(kind, f"TFLite's benchmark app did not measure {scenario}: {result.error}", line)
        self._findings.add(ImportedResult(result, "report", line))

    def _table(self, line: Line) -> None:
        delimiter = max(",;\t|", key=line.message.count)
        columns = [name.lower() for name in _cells(line.message, delimiter)]
        if "config_key" not in columns or "inference_avg" not in columns:
            return
        named_columns = [name for name in columns if name]
        for row in line.later():
            cells = _cells(row.entry.message, delimiter)
            if not any(cells) or _TOTALS.fullmatch(cells[0]):
                continue
            filled_cells = [cell for cell in cells if cell]
            is_next_header = "inference_avg" in row.text.lower()
            if len(filled_cells) < 2 or is_next_header:
                break
            extra_cells = cells[len(columns) :]
            if len(cells) < len(named_columns) or any(extra_cells):
                if re.fullmatch(NUMBER, cells[1]):
                    message = f"A row of the CSV has {len(cells)} values, for {len(columns)} columns."
                    self._findings.report("cut_off", message, row.number)
                break
            self._findings.claim(row)
            self._add_row(dict(zip(columns, cells, strict=False)), delimiter, row.number)

    def _add_row(self, row: dict[str, str], delimiter: str, line: int) -> None:
        figures = {name: self._figure(name, row[name], delimiter, line) for name in _CSV_FIGURES if row.get(name)}
        if "inference_avg" not in figures:
            self._findings.report("cut_off", f"The row of {row['config_key']} has no inference_avg.", line)
            return
        result = _result(row["config_key"] or None)
        result.latency_ms = Latency(
            mean=stated_ms(figures["inference_avg"], "us"),
            min=stated_ms(figures.get("inference_min"), "us"),
            max=stated_ms(figures.get("inference_max"), "us"),
            stddev=stated_ms(figures.get("inference_stddev"), "us"),
        )
        result.load_ms = stated_ms(figures.get("init_time"), "us")
        if (size := figures.get("model_size")) and float(size) > 0:
            result.model_size_bytes = mb_to_bytes(size)
        sizes = {"loaded_bytes": figures.get("init_max_rss"), "peak_bytes": figures.get("overall_max_rss")}
        if known := {name: mib_to_bytes(size) for name, size in sizes.items() if size}:
            result.memory = Memory(**known)
        self._findings.add(ImportedResult(result, "csv", line))

    def _figure(self, column: str, cell: str, delimiter: str, line: int) -> str:
        # A spreadsheet separates with semicolons where its decimal mark is the comma.
        figure = cell.replace(",", ".") if delimiter == ";" else cell
        if not re.fullmatch(NUMBER, figure):
            raise UsageError(
                f"{self._findings.source}, line {line}: {column} is '{cell[:40]}', which is not a plain number.",
                "Use the file as the app wrote it, with a decimal point and no thousands separators.",
            )
        return figure


def _fields_around(config: re.Match[str], text: str) -> dict[str, str]:
    """The fields between the nearest braces, or the ends of the text. The first of each name counts."""
    start = max(text.rfind("{", 0, config.start()), text.rfind("}", 0, config.start()), 0)
    end = text.find("}", config.end())
    if end < 0:
        end = len(text)
    fields: dict[str, str] = {}
    for name, value in _FIELD.findall(text, start, end):
        fields.setdefault(name, value)
    return fields


def _cells(text: str, delimiter: str) -> list[str]:
    row = text[:_ROW_CHARS].replace("\r", "")
    reader = csv.reader([row], delimiter=delimiter, skipinitialspace=True)
    return [cell.strip() for cell in next(reader, [])]


def _result(scenario: str | None) -> Result:
    work = Work(settings=settings_of_scenario(scenario or "") | {"ran_as": "app"})
    return Result(model=UNNAMED, scenario=scenario, status="ok", conditions=Conditions(harness=HARNESS), work=work)
