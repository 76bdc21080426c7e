"""What the readers find in one file."""

from dataclasses import dataclass, field
from typing import NamedTuple

from dgcloud.logs.lines import Line
from dgcloud.schema.results import Problem, Result
from dgcloud.schema.work import Work

UNNAMED = "unnamed"
"""The model of a result whose source names none."""

_MESSAGE_CHARS = 600
_MAX_PROBLEMS = 200


class TestName(NamedTuple):
    java_class: str
    method: str

    @property
    def short(self) -> str:
        return f"{self.java_class.rpartition('.')[2]}.{self.method}"

    def __str__(self) -> str:
        return f"{self.java_class}#{self.method}"


@dataclass
class ImportedResult:
    """A result as one of a tool's outputs gives it."""

    result: Result
    channel: str
    """The output, such as `json` or `logcat`. A measurement may be in several outputs, but only once in each."""
    line: int = 0
    test: TestName | None = None
    rounding_ms: float = 0.0
    """How far the channel's figures may be from the true ones."""
    printed_work: Work | None = None
    """The part of the result's work that the output spells out, where the rest is inferred."""


@dataclass
class Findings:
    source: str
    results: list[ImportedResult] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    suspicions: list[Problem] = field(default_factory=list)
    """Often harmless, and so reported only when a failure has no better explanation."""
    warnings: list[str] = field(default_factory=list)
    last_lines: dict[int | None, int] = field(default_factory=dict)
    """The benchmark's processes, and the last line that each is known to have written."""
    running_tests: dict[int | None, TestName] = field(default_factory=dict)
    """By process, the test that the runner last started. Each start makes a new object, so `is` tells two apart."""
    passed_tests: int = 0
    is_blank: bool = False
    is_whole_json: bool = False
    has_logcat_lines: bool = False

    def add(self, imported: ImportedResult) -> None:
        imported.result.source = self.source
        self.results.append(imported)

    def claim(self, line: Line) -> None:
        """Notes that the benchmark wrote this line, so that its process's death is told from others'."""
        self.last_lines[line.entry.pid] = line.number

    def report(self, kind: str, message: str, line: int | None, *, certain: bool = True) -> None:
        problems = self.problems if certain else self.suspicions
        if len(problems) < _MAX_PROBLEMS:
            problems.append(Problem(kind=kind, message=shorten(message), source=self.source, line=line))


def shorten(message: str) -> str:
    return message if len(message) <= _MESSAGE_CHARS else message[: _MESSAGE_CHARS - 3] + "..."
