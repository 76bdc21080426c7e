"""The runs in a shared store, as a log: one object for each, numbered in the order of their arrival.

A writer takes the highest number that it sees, plus one. Writers that race get the same number and different names,
so nothing is ever replaced, and no lock, clock or conditional write is needed. A reader lists only from `OVERLAP`
numbers before the last that it knows. A writer that was overtaken by half as many writes its run again.
"""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

from dgcloud.buckets import SCHEMES, Address, Bucket, Sink, Unreachable, open_bucket
from dgcloud.store.shared.folder import FolderBucket

OVERLAP = 100
DIGEST_DIGITS = 16

_NUMBER_DIGITS = 10
_LAST_NUMBER = 10**_NUMBER_DIGITS - 1
_NAME = re.compile(
    rf"(\d{{{_NUMBER_DIGITS}}})_(\d{{8}}-\d{{6}}-[0-9a-f]{{1,40}})_([0-9a-f]{{{DIGEST_DIGITS}}})\.json", re.ASCII
)
_WRITE_ATTEMPTS = 5
_README = "README.txt"
"""It sorts after every number, so each listing of a store that was ever written holds something."""
_README_TEXT = b"""This is a shared history of dgcloud.
Each file is one run's results.json, named NUMBER_RUN_DIGEST.json.
Add runs with `dgcloud share`. Any file may be deleted, but none may be edited or renamed.
"""


class SharedRun(NamedTuple):
    number: int
    run_id: str
    digest: str
    """The start of its content's SHA-256."""

    @classmethod
    def named(cls, name: str) -> Self | None:
        """None for any other name. The id becomes a folder's name, so this is all that may come from the store."""
        match = _NAME.fullmatch(name)
        return cls(int(match[1]), match[2], match[3]) if match else None

    @property
    def name(self) -> str:
        return f"{self.number:0{_NUMBER_DIGITS}}_{self.run_id}_{self.digest}.json"


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:DIGEST_DIGITS]


class SharedLog:
    def __init__(self, address: str, known: Sequence[SharedRun]) -> None:
        """`known` is what an earlier listing found."""
        self.address = address
        self.runs = list(known)
        """In order, as of the last listing."""
        self._bucket: Bucket
        if address.startswith(SCHEMES):
            parsed = Address.parse(address)
            self._bucket = open_bucket(parsed)
            self._prefix = f"{parsed.key}/runs/".lstrip("/")
        else:
            self._bucket = FolderBucket(Path(address), was_seen=bool(known))
            self._prefix = "runs/"

    def refresh(self, *, whole: bool = False) -> None:
        """Lists the end of the log, or all of it if the end is no longer as it was known."""
        start = 0 if whole else max(self._last_number - OVERLAP, 0)
        after = f"{self._prefix}{start:0{_NUMBER_DIGITS}}" if start else ""
        keys = self._bucket.keys(self._prefix, after)
        if self.runs and not keys and not start:
            raise Unreachable(
                f"{self.address} had runs, and is now empty.",
                "Mount its drive. If it was emptied on purpose, delete .dgcloud/shared.",
            )
        listed = sorted(filter(None, (SharedRun.named(key.removeprefix(self._prefix)) for key in keys)))
        if start and self.runs[-1] not in listed:
            self.refresh(whole=True)
        else:
            self.runs = [run for run in self.runs if run.number < start] + listed

    def download(self, run: SharedRun, sink: Sink) -> None:
        self._bucket.download(self._prefix + run.name, sink)

    def check_writing(self) -> None:
        """Raises as `append` would for credentials that may not write."""
        self._bucket.add(self._prefix + _README, _README_TEXT)

    def append(self, run_id: str, content: bytes) -> None:
        """Returns once every reader's next listing will have the run. The log must have been refreshed."""
        digest = digest_of(content)
        for _ in range(_WRITE_ATTEMPTS):
            recent = self._last_number - OVERLAP // 2
            if any(run.number > recent and (run.run_id, run.digest) == (run_id, digest) for run in self.runs):
                return
            run = SharedRun(min(self._last_number + 1, _LAST_NUMBER), run_id, digest)
            self._bucket.add(self._prefix + run.name, content)
            self.refresh()
        raise Unreachable(f"{self.address} took run {run_id}, but does not list it.", "Try again.")

    @property
    def _last_number(self) -> int:
        return self.runs[-1].number if self.runs else 0
