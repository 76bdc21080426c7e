"""Launches: from a fresh process to the first result."""

from pydantic import Field

from dgcloud.schema.base import Document

LAUNCH_RUNS = 5
FEWEST_LAUNCHES = 3


class LaunchTimes(Document):
    """One version's launches."""

    first_ns: list[int] = Field(min_length=1)
    later_ns: list[int] = []
    """With the runtimes' caches, which an untimed launch has filled. Empty where that left nothing."""
    cache_size_bytes: int = 0
    cache_error: str | None = None
    """Why the launch that was to fill the caches did not."""


class Launches(Document):
    candidate: LaunchTimes
    baseline: LaunchTimes | None = None


class LaunchResult(Document):
    first_samples_ms: list[float]
    later_samples_ms: list[float]
    """The same as `first_samples_ms` where nothing was cached."""
    cache_size_bytes: int = 0
    cache_error: str | None = None
    """Why the runtime could not cache this model."""

    @property
    def fastest_first_ms(self) -> float | None:
        return _fastest(self.first_samples_ms)

    @property
    def fastest_later_ms(self) -> float | None:
        return _fastest(self.later_samples_ms)


def _fastest(samples_ms: list[float]) -> float | None:
    """None where `max_secs` left so few that one disturbance may have slowed them all."""
    return min(samples_ms) if len(samples_ms) >= FEWEST_LAUNCHES else None
