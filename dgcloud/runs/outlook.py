"""How far a running job has come on one device: its case, the share done and the time left."""

import contextlib
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path

from dgcloud.errors import DgcloudError
from dgcloud.logs.framing import MARKER, UnreadableRecord, parts_in, unpack
from dgcloud.progress import outlook_text
from dgcloud.runs.journal import JobEntry, PlannedCase
from dgcloud.schema.records import BeginRecord, WindowRecord

_MOST_OF_A_CASE = 0.9
"""A case that outlasts its estimate is not done."""


class CaseWatcher:
    """Follows a log that is being written, and reads each of its bytes once."""

    def __init__(self, path: Path, token: str) -> None:
        self._path, self._token = path, token
        self._offset = 0
        self.case: int | None = None
        self.seen_secs = 0.0
        """When that case was first seen to have begun."""

    def look(self, now_secs: float) -> None:
        try:
            with self._path.open("rb") as file:
                file.seek(self._offset)
                for line in file:
                    if not line.endswith(b"\n"):
                        break
                    self._offset += len(line)
                    if MARKER.encode() in line:
                        self._read(line.decode(errors="replace"), now_secs)
        except OSError:  # It has not been made yet.
            return

    def _read(self, line: str, now_secs: float) -> None:
        """Unpacks no record of several lines, because the job may be measuring on the same cores."""
        for part in parts_in(line):
            if part.envelope.execution.run != self._token or part.envelope.parts > 1:
                continue
            with contextlib.suppress(UnreadableRecord, DgcloudError):
                record = unpack(part.payload or "", str(self._path))
                if isinstance(record, BeginRecord | WindowRecord) and record.case != self.case:
                    self.case, self.seen_secs = record.case, now_secs


def watched(
    job: JobEntry, planned: Sequence[PlannedCase], watcher: CaseWatcher, began_secs: float, now_secs: float
) -> tuple[str, str]:
    """Gives the case and the outlook. The cases so far show how the estimates of the rest should be scaled."""
    cases = sorted(job.cases)
    if watcher.case is None or watcher.case not in cases:
        return "", ""
    place = cases.index(watcher.case)
    before_secs = sum(planned[case].estimate_secs for case in cases[:place])
    spent_secs = max(watcher.seen_secs - began_secs, 1) if before_secs else 0
    pace = spent_secs / before_secs if before_secs else 1
    # A feature runs for a set time, on a device of any speed.
    coming_secs = [planned[case].estimate_secs * (1 if planned[case].is_feature else pace) for case in cases[place:]]
    within_secs = min(now_secs - watcher.seen_secs, _MOST_OF_A_CASE * coming_secs[0])
    done_secs, total_secs = spent_secs + within_secs, spent_secs + sum(coming_secs)
    return _case(cases, place, planned), outlook_text(done_secs / total_secs, total_secs - done_secs)


def estimated(job: JobEntry, planned: Sequence[PlannedCase], elapsed_secs: float) -> str:
    """Gives the outlook on a farm that shows no log before the end."""
    if elapsed_secs >= job.estimate_secs:
        return f"past its estimate, with a time-out of {job.timeout_secs / 60:.0f} min"
    share = max(0, elapsed_secs) / job.estimate_secs
    cases = sorted(job.cases)
    ends_secs = list(accumulate(planned[case].estimate_secs for case in cases))
    case = _case(cases, bisect_right(ends_secs[:-1], share * ends_secs[-1]), planned)
    return f"by the estimate {case}, {outlook_text(share, job.estimate_secs - elapsed_secs)}"


def _case(cases: Sequence[int], place: int, planned: Sequence[PlannedCase]) -> str:
    case = planned[cases[place]]
    return f"{case.model} / {case.scenario} ({place + 1} of {len(cases)})"
