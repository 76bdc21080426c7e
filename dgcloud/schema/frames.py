"""The `frames` workload: models that are loaded together, and each run once a frame, for a set time."""

import hashlib
import math
from collections.abc import Iterable
from typing import Self

from dgcloud.schema.base import Document
from dgcloud.schema.work import FPS, SUSTAINED_SECS, Work

NS_PER_SEC = 1_000_000_000
MAX_WINDOWS = 120
STRETCHES = 6
"""A run's windows divide evenly into so many stretches, and so into thirds."""
BUCKET_BITS = 7
"""Frame times that agree in so many leading bits share a bucket, which is then at most 1.6% wide."""
REST_SECS = 300.0


class Pace(Document):
    """When frames are due, and when the harness reports on them."""

    length_ns: int
    window_ns: int
    period_ns: int = 0
    """0 runs the frames flat out."""
    frames: int = 0
    """How many are due in all, where there is a period."""

    @classmethod
    def of(cls, secs: float, fps: float | None) -> Self:
        length_ns = round(secs * NS_PER_SEC)
        windows = min(MAX_WINDOWS, STRETCHES * max(2, int(secs / STRETCHES)))
        pace = cls(length_ns=length_ns, window_ns=math.ceil(length_ns / windows))
        if fps:
            pace.period_ns = math.ceil(NS_PER_SEC / fps)
            pace.frames = max(1, round(secs * fps))
        return pace


class Outline(Document):
    """What a feature runs and for how long, leaving aside its models' files."""

    models: list[str]
    scenarios: list[str]
    """One for each model."""
    secs: float
    fps: float | None = None


class MemberName(Document):
    model: str
    scenario: str
    generates: bool = False
    """A frame holds one whole generation of it."""


class FeatureFacts(Document):
    """What the harness hands back unread, so that a log alone gives a feature's result."""

    secs: float
    fps: float | None = None
    members: list[MemberName]
    tokens: int | None = None
    """How many a frame generates, where it is of one language model and nothing else."""
    baseline_sha256: str | None = None
    baseline_size_bytes: int | None = None
    changes: list[str] = []
    """What sets the candidate apart from the baseline."""

    def work(self, members: Iterable[Work]) -> Work:
        """Joins the members' work. They are known by place, so that a new name changes nothing."""
        work = Work(settings={SUSTAINED_SECS: self.secs, FPS: self.fps, "models": len(self.members)})
        for number, member in enumerate(members, 1):
            work.inputs |= {f"model {number} {name}": tensor for name, tensor in member.inputs.items()}
            work.settings |= {f"model {number} {key}": value for key, value in member.settings.items()}
        return work


def joint_sha256(hashes: Iterable[str]) -> str:
    """Stands for a feature's model files, in order."""
    return hashlib.sha256(" ".join(hashes).encode()).hexdigest()
