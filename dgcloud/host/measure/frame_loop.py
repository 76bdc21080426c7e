"""Runs frames at a fixed period or flat out, and reports them window by window, in flat memory."""

from collections.abc import Callable, Iterator, Sequence

from dgcloud.host.measure.timing import NS_PER_MS, Timer
from dgcloud.schema.frames import BUCKET_BITS, NS_PER_SEC, Pace
from dgcloud.schema.records import FrameWindow

Infer = Callable[[], int]
"""Runs one member once, and returns the nanoseconds of its inference."""


def run_frames(members: Sequence[Infer], pace: Pace, timer: Timer) -> Iterator[FrameWindow]:
    """A late frame is followed at once by the newest that is due, as a camera's would be. Those between are missed."""
    now_ns, tally = timer.now_ns, _Tally(len(members))
    due, next_ns, closing_ns = 0, 0, pace.window_ns
    is_over = False
    origin_ns = now_ns()
    while not is_over:
        wait_ns = origin_ns + next_ns - now_ns()
        if wait_ns > 0:
            timer.sleep(wait_ns / NS_PER_SEC)
        members_ns = tally.members_ns
        start_ns = now_ns()
        for place, infer in enumerate(members):
            members_ns[place] += infer()
        end_ns = now_ns()
        tally.add(end_ns - start_ns)

        next_ns = end_ns - origin_ns
        is_over = next_ns >= pace.length_ns
        if pace.period_ns:
            newest = min(max(due + 1, next_ns // pace.period_ns), pace.frames)
            tally.missed += newest - due - 1
            due, next_ns = newest, max(next_ns, newest * pace.period_ns)
            is_over = due == pace.frames
        if is_over or next_ns >= closing_ns:
            yield tally.window(next_ns)
            tally = _Tally(len(members))
            closing_ns = (next_ns // pace.window_ns + 1) * pace.window_ns


class _Tally:
    """The frames of one window."""

    def __init__(self, members: int) -> None:
        self.missed = 0
        self.members_ns = [0] * members
        self._buckets: dict[int, list[int]] = {}

    def add(self, frame_ns: int) -> None:
        shift = max(0, frame_ns.bit_length() - BUCKET_BITS)
        bucket = self._buckets.setdefault(frame_ns >> shift << shift, [0, 0])
        bucket[0] += 1
        bucket[1] += frame_ns

    def window(self, end_ns: int) -> FrameWindow:
        buckets = [bucket for _, bucket in sorted(self._buckets.items())]
        return FrameWindow(
            end_ms=end_ns / NS_PER_MS,
            missed=self.missed,
            counts=[count for count, _ in buckets],
            sums_ns=[sum_ns for _, sum_ns in buckets],
            members_ns=self.members_ns,
        )
