"""How long work tells the user what it is doing."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field


@dataclass(frozen=True)
class DeviceRow:
    job: str
    device: str
    state: str
    url: str | None = None
    case: str = ""
    """The one that is known to be running."""
    outlook: str = field(default="", compare=False)
    """The share done and the time left. They change all the time, so a change of them is no news."""

    @property
    def text(self) -> str:
        return ", ".join(filter(None, (f"{self.state} {self.case}".rstrip(), self.outlook)))


def outlook_text(share: float, left_secs: float) -> str:
    left = f"{max(1, left_secs):.0f} s" if left_secs < 90 else f"{left_secs / 60:.0f} min"
    return f"{min(share, 0.99):.0%} done, about {left} left"


class Progress:
    """Says nothing; the command line has subclasses that draw. Safe to call from any thread."""

    def step(self, text: str) -> None:
        """A piece of work has begun."""

    def status(self, text: str) -> None:
        """The latest step has come further. This may be called every second."""

    def notice(self, text: str) -> None:
        """A choice was made on the user's behalf."""

    def warning(self, text: str) -> None:
        """Something may spoil the run."""

    @contextmanager
    def transfer(self, label: str, total_bytes: int) -> Iterator[Callable[[int], None]]:
        """Yields a function that takes the bytes done so far."""
        yield lambda done_bytes: None

    def devices(self, rows: Sequence[DeviceRow]) -> None:
        """The state of every device, after each round of polling."""
