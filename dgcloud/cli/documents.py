"""--format and --out: where a report goes, and in which form."""

import contextlib
import os
import tempfile
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Self, cast

import typer

from dgcloud import atomic, disk
from dgcloud.cli import output
from dgcloud.errors import UsageError
from dgcloud.printable import Escape, without_ci_commands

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
_ESCAPES: dict[Format, Escape] = {Format.JSON: "json", Format.HTML: "markup", Format.JUNIT: "markup"}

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
                f"It is not clear which report format to write to {out}.",
                "Add --format html, markdown, junit, csv, profile-csv or json.",
            )
        if out and os.path.isdir(out):  # noqa: PTH112 - Path's raises for a name that is too long.
            raise UsageError(f"--out {out} is a folder.", "Name a file in it.")
        if out and not _is_stream(out):
            require_writable(out.parent, out.name)
        return cls(form, out)

    def write(self, results: "Results") -> None:
        from dgcloud.runs.reporting import ReportFormat, render
        from dgcloud.store.runs import Store

        if self.form is Format.TEXT:
            output.show_results(results, as_json=False)
            return
        text = render(results, cast(ReportFormat, self.form.value), Store.at())
        escape = _ESCAPES.get(self.form, "backslash")
        if self.file is None:
            output.print_document(text, escape)
        elif _is_stream(self.file):
            with contextlib.suppress(BrokenPipeError):
                self.file.write_bytes(without_ci_commands(text, escape).encode())
        else:
            atomic.write(self.file, text)
            typer.echo(f"Wrote {self.file}", err=True)


def require_writable(folder: Path, name: str = "file") -> None:
    """Tries to write such a file, so that a bad --out is refused before any work. It leaves nothing behind."""
    nearest = next(each for each in (folder.absolute(), *folder.absolute().parents) if os.path.lexists(each))
    try:
        with tempfile.TemporaryDirectory(prefix=".", dir=nearest) as scratch:
            missing = [part for part in folder.absolute().relative_to(nearest).parts if part != ".."]
            atomic.write(Path(scratch, *missing, name), "?", durable=False)
    except OSError as error:
        if disk.no_room_behind(error):
            raise disk.NoRoom(nearest, str(error.strerror)) from None
        raise UsageError(f"--out: cannot write to {folder}: {error.strerror}.", "Give --out another folder.") from None


def _is_stream(path: Path) -> bool:
    """Such as /dev/stdout, which must not be replaced."""
    return os.path.exists(path) and not os.path.isfile(path)  # noqa: PTH110, PTH113


def _implied_format(out: Path | None, as_json: bool) -> Format:
    if as_json:
        return Format.JSON
    if out is None:
        return Format.TEXT
    return _BY_SUFFIX.get(out.suffix.lower(), Format.TEXT)
