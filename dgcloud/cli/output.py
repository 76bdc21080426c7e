"""What commands print on stdout."""

import json
import shutil
import sys
from typing import TYPE_CHECKING, NoReturn

import typer

from dgcloud.printable import Escape, printable, without_ci_commands

if TYPE_CHECKING:
    from pydantic import BaseModel
    from rich.console import Console

    from dgcloud.runs.status import DryRun, RunStatus
    from dgcloud.schema.results import Results
    from dgcloud.schema.verdict import Verdict


def stdout_console() -> "Console":
    """Markup is off, so that a model called `[red]` stays text. rich honours NO_COLOR by itself."""
    from rich.console import Console

    from dgcloud.report.console import PIPE_COLUMNS

    width = None if sys.stdout.isatty() else shutil.get_terminal_size((PIPE_COLUMNS, 0)).columns
    return Console(markup=False, highlight=False, emoji=False, width=width)


def print_json(document: "BaseModel") -> None:
    print_document(document.model_dump_json(indent=2) + "\n")


def print_json_fields(**fields: object) -> None:
    """For a small document that has no model of its own."""
    print_document(json.dumps({"format": 1, **fields}, indent=2) + "\n")


def print_document(text: str, escape: Escape = "json") -> None:
    """As UTF-8 whatever the console's encoding, because a program will read it."""
    sys.stdout.flush()
    sys.stdout.buffer.write(without_ci_commands(text, escape).encode(errors="backslashreplace"))
    sys.stdout.buffer.flush()


def show_results(results: "Results", as_json: bool) -> None:
    if as_json:
        print_json(results)
    else:
        from dgcloud.report.terminal import draw_results
        from dgcloud.store.runs import Store

        draw_results(stdout_console(), results, stored=Store.at().has(results.run_id))


def end_with(results: "Results", as_json: bool) -> NoReturn:
    """Shows a run's results, and exits with the code that they earn."""
    show_results(results, as_json)
    exit_for(results, as_json)


def exit_for(results: "Results", as_json: bool) -> NoReturn:
    """For results that have been shown."""
    from dgcloud.report.rows import conclusion
    from dgcloud.schema.exit_codes import exit_code

    _exit(exit_code(results), "\n".join(conclusion(results)), as_json)


def end_with_verdict(verdict: "Verdict", judged: "Results", as_json: bool) -> NoReturn:
    from dgcloud.report.rows import verdict_lines
    from dgcloud.schema.exit_codes import verdict_exit_code

    if as_json:
        print_json(verdict)
    else:
        from dgcloud.report.terminal import draw_verdict

        draw_verdict(stdout_console(), verdict, judged.results)
    _exit(verdict_exit_code(verdict), "\n".join([*verdict_lines(verdict), verdict.summary]), as_json)


def _exit(code: int, reason: str, as_json: bool) -> NoReturn:
    if code and as_json:  # Stdout goes to a program, and the person who reads the CI log needs the reason too.
        print(printable(reason), file=sys.stderr)
    raise typer.Exit(code)


def show_status(status: "RunStatus", as_json: bool) -> None:
    if as_json:
        print_json(status)
    else:
        from dgcloud.cli.jobs import draw_status

        draw_status(stdout_console(), status)


def end_dry_run(dry_run: "DryRun", as_json: bool) -> NoReturn:
    """Shows it, and fails if it is over the budget."""
    from dgcloud.runs.submit import over_budget

    if not (as_json and dry_run.over_budget):  # The error is then the one JSON document.
        show_dry_run(dry_run, as_json)
    if dry_run.over_budget:
        raise over_budget(dry_run.over_budget)
    raise typer.Exit


def show_dry_run(dry_run: "DryRun", as_json: bool) -> None:
    if as_json:
        print_json(dry_run)
    else:
        from dgcloud.cli.jobs import draw_dry_run

        draw_dry_run(stdout_console(), dry_run)
