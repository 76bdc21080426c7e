"""A report as plain data. `layout.py` builds it, and `terminal.py`, `markdown.py` and `html.py` each write it.

All text is raw: escaping is the writers' job.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from dgcloud.report.charts import Chart
from dgcloud.report.plot import Plot
from dgcloud.report.rows import Reason
from dgcloud.schema.verdict import Outcome

Tone = Outcome | Literal["measured", "unsupported"]
"""Chooses a colour and a sign, which only repeat what the words say. `measured` is neutral."""


@dataclass(frozen=True)
class Title:
    tone: Tone
    text: str
    summary: str = ""


@dataclass(frozen=True)
class Findings:
    """What is wrong with single cells, and then the remarks on the whole run."""

    reasons: Sequence[Reason]
    remarks: Sequence[str]

    def __bool__(self) -> bool:
        return bool(self.reasons or self.remarks)


@dataclass(frozen=True)
class Notes:
    """A list of sentences."""

    heading: str
    lines: Sequence[str]

    def __bool__(self) -> bool:
        return bool(self.lines)


@dataclass(frozen=True)
class Command:
    """A command to copy. No writer wraps it, shortens it or escapes anything in it but control characters."""

    heading: str
    text: str

    def __bool__(self) -> bool:
        return bool(self.text)


@dataclass(frozen=True)
class Column:
    title: str
    texts: Sequence[str]
    kind: Literal["name", "phrase", "figure"] = "name"
    """Only a name may be folded. A figure is aligned to the right."""
    rank: int = 0
    """Where room is short, the highest goes first; 0 always stays."""
    goes_with: str | None = None
    """The title of a column that takes this one along when it goes."""
    bars_percent: Sequence[float | None] = ()
    """For a page: the length of a bar before each text."""


@dataclass(frozen=True)
class Table:
    heading: str
    columns: Sequence[Column]
    tones: Sequence[Tone] = ()
    """One for each row, or none."""
    about: str = ""
    conclusion: str = ""
    notes: Sequence[str] = ()
    is_numbered: bool = False
    """On a page, for a plot to refer to its rows."""

    @property
    def rows(self) -> list[tuple[str, ...]]:
        return list(zip(*(column.texts for column in self.columns), strict=True))

    def tone_of(self, row: int) -> Tone:
        return self.tones[row] if self.tones else "measured"

    def __bool__(self) -> bool:
        return bool(self.columns)


@dataclass(frozen=True)
class Charts:
    heading: str
    charts: Sequence[Chart]

    def __bool__(self) -> bool:
        return bool(self.charts)


@dataclass(frozen=True)
class CellDetails:
    """All that a page says of one cell."""

    anchor: str
    label: str
    tone: Tone
    word: str
    time: str
    brief: str
    """Its result and its change, for the grid."""
    is_open: bool
    reasons: Sequence[str]
    facts: Sequence[tuple[str, str]]
    charts: Sequence[Chart]
    other_work: str
    tables: Sequence[Table]


@dataclass(frozen=True)
class Grid:
    """Cases against devices. Each cell links to its details."""

    heading: str
    devices: Sequence[str]
    cells: dict[tuple[str, str], dict[str, list[CellDetails]]]
    """By the model and the rest of the case's name, and then by device."""

    def __bool__(self) -> bool:
        return bool(self.cells)


@dataclass(frozen=True)
class Details:
    heading: str
    cells: Sequence[CellDetails]

    def __bool__(self) -> bool:
        return bool(self.cells)


@dataclass(frozen=True)
class Footer:
    caveats: Sequence[str] = ()
    run_id: str | None = None
    is_stored: bool = False
    created_at: str | None = None
    commit: str | None = None


TextSection = Findings | Notes | Command | Table
"""What every format can write. An empty section is false, and is left out."""
Section = TextSection | Charts | Plot | Grid | Details


@dataclass(frozen=True)
class Report:
    title: Title
    beside_verdict: Sequence[TextSection]
    """Right under the title. A terminal is read from its end, so there both follow the body."""
    body: Sequence[Section]
    footer: Footer
