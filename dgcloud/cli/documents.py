"""--format and --out: where a report goes, and in which form."""

import contextlib
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Self, cast

import typer

from dgcloud import atomic
from dgcloud.cli import output
from dgcloud.errors import UsageError

if TYPE_CHECKING:
    from dgcloud.schema.results import Results


class Format(StrEnum):
    TEXT = "text"
    HTML = "html"
    MARKDOWN = "markdown"
    JUNIT = "junit"
    CSV = "csv"
    PROFILE_CSV = "profile-csv"
    JSON = "json"


_BY_SUFFIX = {
    ".html": Format.HTML,
    ".md": Format.MARKDOWN,
    ".xml": Format.JUNIT,
    ".csv": Format.CSV,
    ".json": Format.JSON,
}

Form = Annotated[
    Format | None,
    typer.Option(
        "--format", "-f", case_sensitive=False, help="The report's format. [default: by --out's suffix, else text]"
    ),
]
Out = Annotated[
    Path | None, typer.Option("--out", "--output", "-o", metavar="FILE", help="Write the report to this file.")
]


@dataclass(frozen=True)
class Destination:
    form: Format
    file: Path | None

    @classmethod
    def of(cls, form: Format | None, out: Path | None, as_json: bool) -> Self:
        form = form or _implied_format(out, as_json)
        if out and form is Format.TEXT:
            raise UsageError(
                f"It is not clear what to write to {out}.",
                "Add --format html, markdown, junit, csv, profile-csv or json.",
            )
        return cls(form, out)

    def write(self, results: "Results") -> None:
        from dgcloud.runs.reporting import ReportFormat, render
        from dgcloud.store.runs import Store

        if self.form is Format.TEXT:
            output.show_results(results, as_json=False)
            return
        text = render(results, cast(ReportFormat, self.form.value), Store.at())
        if self.file is None:
            output.print_document(text)
        elif self.file.exists() and not self.file.is_file():  # Such as /dev/stdout, which must not be replaced.
            with contextlib.suppress(BrokenPipeError):
                self.file.write_bytes(text.encode())
        else:
            atomic.write(self.file, text)
            typer.echo(f"Wrote {self.file}", err=True)


def _implied_format(out: Path | None, as_json: bool) -> Format:
    if as_json:
        return Format.JSON
    if out is None:
        return Format.TEXT
    return _BY_SUFFIX.get(out.suffix.lower(), Format.TEXT)
