"""Lines and tables on a terminal, for reports and for whatever else a command draws."""

from collections.abc import Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from dgcloud.printable import printable

# A pipe has no width, and a CI log is better scrolled than wrapped.
PIPE_COLUMNS = 160


def say(console: Console, text: str, style: str = "") -> None:
    console.print(Text(printable(text), style), soft_wrap=True)


def new_table(*names: str, figures: Sequence[str] = ()) -> Table:
    table = Table(box=None, pad_edge=False, header_style="bold")
    for name in names:
        table.add_column(name, overflow="fold")
    for name in figures:
        table.add_column(name, justify="right", no_wrap=True)
    return table
