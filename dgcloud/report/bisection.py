"""The answer of `bisect`, for a terminal."""

from rich.console import Console
from rich.text import Text

from dgcloud.gate.wording import count
from dgcloud.printable import printable
from dgcloud.report import operators, wording
from dgcloud.report.console import new_table, say
from dgcloud.schema.bisection import Bisection
from dgcloud.schema.commits import short_commit

_SUBJECT_COLUMNS = 50


def draw_bisection(console: Console, bisection: Bisection) -> None:
    if bisection.versions:
        table = new_table("commit", "subject", "result", figures=("change",))
        for version in bisection.versions:
            subject = Text(printable(version.subject))
            subject.truncate(_SUBJECT_COLUMNS, overflow="ellipsis")
            cells = (
                short_commit(version.commit),
                subject,
                version.state.replace("_", " "),
                wording.change(version.change),
            )
            table.add_row(*cells, style="bold red" if version.commit == bisection.first_bad else "")
        console.print(table)
        console.print()
    for version in bisection.versions:
        if version.reason:
            where = version.cell or short_commit(version.commit)
            say(console, f"{version.state.replace('_', ' ')}: {where}: {version.reason}")
        if version.operator_changes:
            say(console, f"operators: {version.cell}: {operators.changes(version.operator_changes)}")
    for note in bisection.notes:
        say(console, note)
    commits, versions = count(bisection.commits, "commit"), count(len(bisection.versions), "new version")
    say(console, f"{commits}, {versions}. Runs: {', '.join(bisection.runs) or 'none'}.", "dim")
    say(console, bisection.summary, "bold")
