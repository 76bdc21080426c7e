"""A feature's curve, as a result holds it."""

from dgcloud.schema.base import Document
from dgcloud.schema.frames import MemberName
from dgcloud.schema.records import Backend, PhoneState


class CurvePoint(PhoneState):
    """One window of a sustained run."""

    end_secs: float
    frames: int
    missed: int
    median_ms: float
    p99_ms: float


class MemberResult(MemberName):
    backend: Backend | None = None
    mean_ms: float | None = None
    """Of one inference over the whole run, or of one decoded token."""


class FeatureResult(Document):
    secs: float
    fps: float | None = None
    """With `secs`, what was asked for."""
    members: list[MemberResult]
    curve: list[CurvePoint]
    """As far as it got, even where the cell failed."""
    baseline_curve: list[CurvePoint] = []
