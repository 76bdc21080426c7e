"""The sides of `dgcloud compare`, as results.json holds them."""

from typing import Literal

from dgcloud.schema.base import Document
from dgcloud.schema.cells import CellKey, Status
from dgcloud.schema.contrast import (
    Agreement,
)
from dgcloud.schema.verdict import BudgetUse

OutputFault = Literal["wrong", "collapsed", "infinite", "inaccurate", "differs"]


class SideName(Document):
    """What a comparison calls a model under one library."""

    model: str
    library: str
    sizes: dict[str, int] = {}


class ComparedSide(Document):
    """One side of a comparison, on one device."""

    device: str | None = None
    device_name: str | None = None
    """What people call it, such as `Pixel 8`."""
    chip: str | None = None
    ram_bytes: int | None = None
    model: str
    cell_model: str | None = None
    """The `model` of its entry in `results`, which also tells libraries and sizes apart."""
    scenario: str | None = None
    backend: str | None = None
    """The one that the scenario asks for."""
    num_threads: int | None = None
    """Null for the runtime's own choice."""
    allow_fp16: bool | None = None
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
    recommended: bool = False
    """It is the fastest of the `eligible` sides on its device."""
    eligible: bool = False
    """It was seen to meet every floor and budget."""
    why_not: str | None = None
    """Why it is not recommended."""
    as_fast: bool = False
    """It is eligible, and the recommended side does not clearly beat it."""
    lost: bool = False
    """It is not ranked, or an eligible side is far faster. No confirming job is paid for it."""
    accuracy_checked: bool | None = None
    """For an eligible side other than the reference. False if it has other weights, and no labels or floor."""
    budgets: list[BudgetUse] = []
    """By its figures when it was measured alone."""

    @property
    def key(self) -> CellKey:
        return CellKey(self.cell_model or self.model, self.scenario, self.device)

    @property
    def is_ranked(self) -> bool:
        return not (self.output_fault or self.over_budget)
