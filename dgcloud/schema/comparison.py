"""The sides of `dgcloud compare`, as results.json holds them."""

from typing import Literal

from dgcloud.schema.base import Document
from dgcloud.schema.cells import Status
from dgcloud.schema.contrast import (
    Agreement,
)

OutputFault = Literal["wrong", "collapsed", "infinite", "inaccurate", "differs"]


class SideName(Document):
    """What a comparison calls a model under one library."""

    model: str
    library: str
    sizes: dict[str, int] = {}


class ComparedSide(Document):
    """One side of a comparison, on one device."""

    device: str | None = None
    model: str
    scenario: str | None = None
    runtime: str | None = None
    library: str | None = None
    """A version, or the name of an AAR."""
    sizes: dict[str, int] | None = None
    """In a sweep, each size is a comparison of its own."""
    run: str | None = None
    """Where two stored runs are set side by side, the one that this is from."""
    status: Status
    reference: bool = False
    """Changes and agreement are against this side."""
    interleaved: bool = True
    median_ms: float | None = None
    change_percent: float | None = None
    low_percent: float | None = None
    high_percent: float | None = None
    """With `low_percent`, the change's 95% interval."""
    load_ms: float | None = None
    peak_memory_mb: float | None = None
    model_size_mb: float | None = None
    metrics: dict[str, float] = {}
    """Further figures, such as `decode_tokens_per_sec`."""
    top1_accuracy: float | None = None
    """On a data set with labels."""
    scored_samples: int | None = None
    agreement: Agreement | None = None
    output_fault: OutputFault | None = None
    """What is amiss with its outputs. Such a side is not ranked."""
    over_budget: bool = False
    """It breaks a budget in [gate], and is not ranked."""
    fastest: bool = False
    """It is clearly faster than every other side that is ranked."""
    tied: bool = False
    """It is one of several sides, none of which is clearly beaten, and which are within 10% of each other."""
    too_noisy: bool = False
    """It is one of several sides, none of which is clearly beaten, though they may differ by much."""
    note: str | None = None
    """Why a figure is lacking, or what else to know before trusting one."""

    @property
    def is_ranked(self) -> bool:
        return not (self.output_fault or self.over_budget)
