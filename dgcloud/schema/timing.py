"""How a plan's cases are timed: alone, and taking turns with a baseline."""

from typing import Literal

from dgcloud.schema.base import Document

PAIRED_BLOCKS = 20
MIN_BLOCKS = 6
"""No verdict rests on fewer. On a phone that throttles, two raise false alarms and miss most slow-downs."""
HOST_HANG_SECS = 30.0
PHONE_HANG_SECS = 150.0
"""A phone may be far slower, and an accelerator may compile the model as it loads."""


def default_hang_secs(size_bytes: int, *, on_phones: bool = False) -> float:
    """Allows a second more for each MB of a model and its inputs."""
    return (PHONE_HANG_SECS if on_phones else HOST_HANG_SECS) + size_bytes // 1_000_000


class Timing(Document):
    """Another inference starts while `num_runs` or `min_secs` is unmet and `max_secs` has not passed."""

    num_runs: int = 50
    min_secs: float = 1.0
    max_secs: float = 150.0
    whole_walks: bool = False
    """The timed loop also finishes the walk that it is in, so that every step counts equally."""
    warmup_runs: int = 1
    warmup_min_secs: float = 0.5
    run_delay_secs: float = 0.0
    load_runs: int = 3
    compile_runs: int = 0
    """Loads timed without a compilation cache, saving to one, and reading from it."""
    max_samples: int = 10_000
    """Past this, every other walk's samples are dropped and the stride doubles; totals still count them all."""
    cool_down_max_secs: float = 90.0
    """The longest wait, before a case, for the thermal status to return to none."""
    min_battery_percent: int = 25
    charge_max_secs: float = 60.0
    hang_secs: float = PHONE_HANG_SECS
    """A load or an inference that takes longer ends the process, and fails its case."""


class Look(Document):
    blocks: int
    t_quantile: float
    """What the standard error of that many blocks is multiplied by."""


class EarlyEnd(Document):
    """When a first job's blocks have shown that the cell passes. Changes are logarithms of ratios."""

    looks: list[Look]
    max_change: float
    max_upper_bound: float
    bias_margin: float
    """The part of the bound's margin that no number of blocks lessens."""


class TailCheck(Document):
    """When a pair takes a long run: if this percentile of the candidate's own loop is over `ratio` times its median."""

    percentile: int = 95
    ratio: float = 2.0
    runs: int = 100
    """Of each side."""


class LeakCheck(Document):
    """Memory is read around two stretches of whole walks. Each ends once it has `runs` inferences or `max_secs`."""

    runs: int = 24
    max_secs: float = 2.0
    min_growth_bytes: int = 16_000
    """A leak is looked for only if the candidate's own loop grew by more than this for each inference."""


class Sparing(Document):
    """How a pair of language models is spared time and memory."""

    blocks_per_load: int = 2
    """So many share a load, if `min_blocks` like the first would take longer than `max_secs`.

    On a harsh farm, one load for all six gives 1% false alarms, and two loads miss 2.6% of slow-downs of 10%.
    """
    load_ratio: float = 1.5
    """While the sides' fastest loads differ by more, further loads are timed, up to `min_blocks` of each."""
    min_ram_bytes: int
    """A device with less memory never holds both sides at once."""


class Pairing(Document):
    """A block loads and warms both models afresh, then times four slots. A is the baseline."""

    orders: list[Literal["ABBA", "BAAB"]]
    """One a block."""
    min_blocks: int = MIN_BLOCKS
    """After this many, no further block starts once `max_secs` has passed."""
    samples_per_slot: int = 3
    """A side's two slots go on from step 0, so the nth inference of every block is the same step."""
    warmup_runs: int = 2
    """ONNX Runtime and TorchScript plan during the first inference, and set up by that plan in the second."""
    max_rounds: int = 1
    rounds_secs: float = 0.02
    """A block goes round its slots, adding to each, until it has done `max_rounds` or they have taken this long."""
    early_end: EarlyEnd | None = None
    tail_check: TailCheck | None = None
    leak_check: LeakCheck = LeakCheck()
    sparing: Sparing | None = None

    def holds_both(self, ram_bytes: int | None) -> bool:
        """Whether a device has both sides loaded at once."""
        return self.sparing is None or ram_bytes is None or ram_bytes >= self.sparing.min_ram_bytes
