"""Keeps a timed loop's figures in bounded memory, however long it runs."""

from array import array
from collections.abc import Callable

from dgcloud.schema.records import Series, Window

MAX_WINDOWS = 240
_FIRST_WIDTH_NS = 100_000_000


class Samples:
    """Keeps or drops whole walks of `steps` inferences, so that no step is left out."""

    def __init__(self, max_samples: int, steps: int = 1) -> None:
        self._max_samples = max_samples
        self._steps = steps if steps <= max_samples else 1
        self._kept = array("q")
        self._stride = 1
        self._count = self._sum_ns = self._sum_squares_ns2 = self._min_ns = self._max_ns = 0

    def add(self, duration_ns: int) -> None:
        if self._count // self._steps % self._stride == 0:
            self._kept.append(duration_ns)
            if len(self._kept) > self._max_samples:
                self._drop_odd_walks()
        self._min_ns = min(self._min_ns, duration_ns) if self._count else duration_ns
        self._max_ns = max(self._max_ns, duration_ns)
        self._count += 1
        self._sum_ns += duration_ns
        self._sum_squares_ns2 += duration_ns * duration_ns

    def _drop_odd_walks(self) -> None:
        kept = array("q")
        for start in range(0, len(self._kept), 2 * self._steps):
            kept += self._kept[start : start + self._steps]
        self._kept = kept
        self._stride *= 2

    def series(self) -> Series:
        return Series(
            count=self._count,
            sum_ns=self._sum_ns,
            sum_squares_ns2=float(self._sum_squares_ns2),
            min_ns=self._min_ns,
            max_ns=self._max_ns,
            stride=self._stride,
            samples_ns=self._kept.tolist(),
        )


class Timeline:
    def __init__(self, read_rss_bytes: Callable[[], int]) -> None:
        self._read_rss_bytes = read_rss_bytes
        self._windows: list[Window] = []
        self._width_ns = _FIRST_WIDTH_NS
        self._opened_ns = self._latest_ns = self._count = self._sum_ns = 0

    def add(self, duration_ns: int, elapsed_ns: int) -> None:
        if len(self._windows) == MAX_WINDOWS:
            self._windows = list(map(_merge, self._windows[::2], self._windows[1::2]))
            self._width_ns *= 2
        self._count += 1
        self._sum_ns += duration_ns
        self._latest_ns = elapsed_ns
        if elapsed_ns - self._opened_ns >= self._width_ns:
            self._close()

    def windows(self) -> list[Window]:
        if self._count:
            self._close()
        return self._windows

    def _close(self) -> None:
        mean_ns, rss_bytes = self._sum_ns / self._count, self._read_rss_bytes()
        self._windows.append(
            Window(end_ms=self._latest_ns / 1e6, count=self._count, mean_ns=mean_ns, rss_bytes=rss_bytes)
        )
        self._opened_ns, self._count, self._sum_ns = self._latest_ns, 0, 0


def _merge(first: Window, second: Window) -> Window:
    count = first.count + second.count
    return Window(
        end_ms=second.end_ms,
        count=count,
        mean_ns=(first.mean_ns * first.count + second.mean_ns * second.count) / count,
        rss_bytes=max(first.rss_bytes or 0, second.rss_bytes or 0),
    )
