"""Progress for a terminal: a spinner, upload bars and a table of devices, redrawn in place."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from dgcloud.cli.plain_progress import PlainProgress
from dgcloud.printable import printable
from dgcloud.progress import DeviceRow


class LiveProgress(PlainProgress):
    def __init__(self) -> None:
        super().__init__()
        self._console = Console(stderr=True, highlight=False, markup=False, emoji=False)
        self._spinner = Spinner("line")
        self._bars = bars.Progress(
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            bars.DownloadColumn(),
            bars.TransferSpeedColumn(),
            console=self._console,
        )
        # Slow redraws, because the host farm may be measuring on the same cores.
        self._live = Live(
            console=self._console,
            get_renderable=self._draw,
            transient=True,
            refresh_per_second=2,
            redirect_stdout=False,
        )
        self._live.start()

    def close(self) -> None:
        super().close()
        self._live.stop()

    def say(self, text: str) -> None:
        self._console.print(printable(text), style="yellow" if text.startswith("warning:") else None, soft_wrap=True)

    def step(self, text: str) -> None:
        self._activity = text

    @contextmanager
    def transfer(self, label: str, total_bytes: int) -> Iterator[Callable[[int], None]]:
        task = self._bars.add_task(printable(label), total=total_bytes)
        try:
            yield lambda done_bytes: self._bars.update(task, completed=done_bytes)
        finally:
            self._bars.remove_task(task)

    def devices(self, rows: Sequence[DeviceRow]) -> None:
        for row in rows:
            self._say_url(row)
        self._rows = rows
        self._activity = "Waiting for results"

    def _beat(self) -> None:
        """The spinner is the heartbeat."""

    def _draw(self) -> RenderableType:
        self._spinner.update(text=Text(f"{printable(self._activity)} ({time.monotonic() - self._began_secs:.0f} s)"))
        table = Table("job", "device", "state", "", box=None, show_header=bool(self._rows))
        for row in self._rows:
            link = Text("console", style=f"link {printable(row.url)}") if row.url else Text()
            table.add_row(Text(row.job), Text(printable(row.device)), Text(printable(row.text)), link)
        return Group(self._spinner, self._bars, table)
