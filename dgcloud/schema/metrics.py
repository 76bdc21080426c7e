"""The figures that dgcloud knows. Budgets, table columns, the CSV file and the gate all follow this one table."""

from dataclasses import dataclass
from typing import Literal

from dgcloud.schema.work import WorkKind

BYTES_PER_KB, BYTES_PER_MB, BYTES_PER_GB = 1_000, 1_000_000, 1_000_000_000
FRAME_MS = 1000 / 60

Statistic = Literal["median", "mean", "min"]

MODELS: tuple[WorkKind, ...] = ("model",)
FEATURES: tuple[WorkKind, ...] = ("paced", "flat_out")
ALL_CELLS = MODELS + FEATURES


@dataclass(frozen=True)
class Interval:
    """Compares a figure by the gate's statistical rule, with its tolerance and limit."""

    check: str = "latency"
    is_secondary: bool = False
    """It catches what the median misses, so against other runs it blocks only on clear signs."""


@dataclass(frozen=True)
class Growth:
    """Blocks a figure that exceeds the baseline's by more than both a share and a floor."""

    check: str
    percent: float
    floor: float
    """In the metric's unit."""
    percent_key: str | None = None
    floor_key: str | None = None
    """With `percent_key`, the keys of `[gate]` that replace the two."""
    is_noisy: bool = False
    """One reading may be a disturbance, so it takes several jobs to block, and a changed model."""
    follows_latency: bool = False
    """It may grow as much as the median does, which has a check of its own."""
    trained_percent: float | None = None
    """Takes the place of `percent` against a baseline model, where rounding cannot explain a change of the weights."""
    judges_outputs: bool = False
    """Growth means worse answers, so it also keeps a side from winning a comparison."""


@dataclass(frozen=True)
class Metric:
    name: str
    """Its key in `results[].metrics`; or another tool's name for it, as `results[].metric` gives it."""
    title: str
    """How a sentence calls it."""
    unit: str
    better: Literal["lower", "higher"] = "lower"
    column: str | None = None
    """Its heading in a table of cells."""
    column_rank: int = 6
    """Where room is short, the column with the highest rank goes first; 0 always stays."""
    budget: str | None = None
    """The key of `[gate]` that bounds it, from the side that `better` implies."""
    is_latency: bool = False
    """It says how long an inference takes, so its budget may stand in for a comparison of latency."""
    span: float | None = None
    """For a figure that may be zero or negative, and so has no ratio: the change that counts as 100%."""
    field: str | None = None
    """Where a result holds it. The default is `metrics`, which a harness fills through its cell record."""
    field_per_unit: float = 1
    check: str | None = None
    """What a verdict calls its budget, where the budget's first word would not do."""
    compared: Interval | Growth | None = None
    """How the gate compares it with a baseline."""
    row: str | None = None
    """The `metric` of a row of its own, in a verdict, a pin and a history. The default is the cell's row."""
    kinds: tuple[WorkKind, ...] = MODELS
    """The cells that its budget applies to."""
    fastest: "Metric | None" = None
    """For the median of a few readings, the best of them. If that meets the budget, one job does not break it."""
    description: str = ""
    """What docs/reference.md says of it, where the title is not enough."""

    def is_worse(self, value: float, than: float) -> bool:
        return value > than if self.better == "lower" else value < than


LOAD = Metric(
    "load_ms",
    "load time",
    "ms",
    column="load ms",
    column_rank=4,
    field="load_ms",
    description="The median of the timed loads.",
)
# Later loads find the file in the cache and the runtime warm, which a user's does not.
FIRST_LOAD = Metric(
    "first_load_ms",
    "first load",
    "ms",
    budget="max_load_ms",
    field="first_load_ms",
    kinds=ALL_CELLS,
    description="The one that a user waits for.",
)
FIRST = Metric(
    "first_ms",
    "first inference",
    "ms",
    column="first ms",
    column_rank=5,
    field="first_ms",
    compared=Growth("first_inference", 100, 50, is_noisy=True, follows_latency=True),
)
# Between equal models, the ratio of the median loads swung from 0.12 to 9. The fastest loads are steady.
FASTEST_LOAD = Metric(
    "fastest_load_ms",
    "fastest load",
    "ms",
    field="fastest_load_ms",
    compared=Growth("load_growth", 100, 50, is_noisy=True),
)
MEDIAN = Metric(
    "median_ms",
    "median latency",
    "ms",
    column="median ms",
    column_rank=0,
    budget="max_median_ms",
    is_latency=True,
    field="latency_ms.median",
    kinds=ALL_CELLS,
    compared=Interval(),
    description="For a language model it is one token's time, and for a feature one frame's.",
)
MEAN = Metric("mean_ms", "mean latency", "ms", is_latency=True, field="latency_ms.mean")
MINIMUM = Metric("min_ms", "minimum latency", "ms", is_latency=True, field="latency_ms.min")
STATISTICS: dict[Statistic, Metric] = {"median": MEDIAN, "mean": MEAN, "min": MINIMUM}
"""The ways to state a latency, the best first. Some tools print only a mean, or only a minimum."""
P90 = Metric(
    "p90_ms",
    "p90 latency",
    "ms",
    column="p90 ms",
    column_rank=2,
    budget="max_p90_ms",
    is_latency=True,
    field="latency_ms.p90",
    kinds=ALL_CELLS,
)
PEAK_MEMORY = Metric(
    "peak_memory_mb",
    "peak memory",
    "MB",
    column="peak MB",
    column_rank=7,
    budget="max_memory_mb",
    field="memory.peak_bytes",
    kinds=ALL_CELLS,
    field_per_unit=BYTES_PER_MB,
    compared=Growth("memory_growth", 10, 5, percent_key="max_memory_growth_percent", floor_key="memory_noise_mb"),
    description="The most that the model added to the process.",
)
MODEL_SIZE = Metric(
    "model_size_mb",
    "model size",
    "MB",
    column="size MB",
    column_rank=8,
    budget="max_size_mb",
    field="model_size_bytes",
    kinds=ALL_CELLS,
    field_per_unit=BYTES_PER_MB,
    compared=Growth("size_growth", 10, 0.05, percent_key="max_size_growth_percent"),
)
REAL_TIME_FACTOR = Metric(
    "real_time_factor",
    "real-time factor",
    "s per s of audio",
    column="RTF",
    column_rank=1,
    budget="max_real_time_factor",
    is_latency=True,
    check="real_time_budget",
    description="The median latency divided by `audio_secs`. Below 1 is faster than real time.",
)
THROUGHPUT = Metric(
    "items_per_sec",
    "throughput",
    "items/s",
    better="higher",
    column="items/s",
    column_rank=1,
    budget="min_items_per_sec",
    is_latency=True,
    description="`items` divided by the mean latency plus any `run_delay`.",
)

FIRST_TOKEN = Metric(
    "time_to_first_token_ms",
    "time to first token",
    "ms",
    column="first token ms",
    column_rank=1,
    budget="max_time_to_first_token_ms",
    is_latency=True,
    compared=Interval(),
    row="first token",
)
PREFILL = Metric(
    "prefill_tokens_per_sec",
    "prefill speed",
    "tokens/s",
    better="higher",
    column="prefill tok/s",
    column_rank=3,
    budget="min_prefill_tokens_per_sec",
    is_latency=True,
    row=FIRST_TOKEN.row,
)
DECODE = Metric(
    "decode_tokens_per_sec",
    "decode speed",
    "tokens/s",
    better="higher",
    column="decode tok/s",
    column_rank=0,
    budget="min_decode_tokens_per_sec",
    kinds=ALL_CELLS,
    is_latency=True,
)
ENCODER = Metric("encoder_ms", "encoder time", "ms", column="encoder ms")
# A slow-down that shows only at depth would vanish in the mean time for a token.
DEEPEST_TOKEN = Metric(
    "deepest_token_ms",
    "time for the deepest tokens",
    "ms",
    compared=Interval(),
    row="deepest tokens",
    description="The mean over the last quarter of the new tokens.",
)
ALL_STEPS = Metric(
    "all_steps_ms",
    "mean over all inferences",
    "ms",
    compared=Interval("all_steps", is_secondary=True),
    description="It shows one slow step of twenty, which a median does not.",
)
TAIL = Metric(
    "tail_ms",
    "tail latency",
    "ms",
    compared=Growth("tail", 100, 0.2, is_noisy=True, follows_latency=True),
    description="The 95th percentile.",
)
LEAK = Metric("leak_kb", "growth of memory", "kB an inference", compared=Growth("leak", 100, 32, is_noisy=True))
# SmolLM2-135M loses 14% to a sound Q4_0 and 1% to Q8_0, but only 18% to a Q8_0 with 1 byte in 500 random.
PERPLEXITY = Metric(
    "perplexity",
    "perplexity",
    "choices a token",
    column="perplexity",
    column_rank=3,
    budget="max_perplexity",
    compared=Growth(
        "perplexity_growth", 50, 0, percent_key="max_perplexity_growth_percent", trained_percent=10, judges_outputs=True
    ),
)
TOP_1 = Metric("top_1", "top-1 accuracy", "of the samples", better="higher")

P99 = Metric(
    "p99_ms",
    "p99 frame time",
    "ms",
    column="p99 ms",
    column_rank=2,
    budget="max_p99_ms",
    is_latency=True,
    compared=Growth("p99_growth", 100, 5, is_noisy=True, follows_latency=True),
    kinds=FEATURES,
)
ACHIEVED_FPS = Metric(
    "achieved_fps",
    "achieved rate",
    "fps",
    better="higher",
    column="fps",
    column_rank=1,
    budget="min_achieved_fps",
    is_latency=True,
    check="rate_budget",
    kinds=FEATURES,
)
MISSED_FRAMES = Metric(
    "missed_frames_percent",
    "share of missed frames",
    "%",
    column="missed %",
    column_rank=1,
    budget="max_missed_frames_percent",
    is_latency=True,
    span=100,
    check="missed_frames_budget",
    compared=Growth("missed_frames", 100, 2, is_noisy=True),
    kinds=("paced",),
    description="The budget is 10 unless you set it or `min_achieved_fps`.",
)
SLOWDOWN = Metric(
    "sustained_slowdown_percent",
    "sustained slow-down",
    "%",
    column="slowed %",
    column_rank=1,
    budget="max_sustained_slowdown_percent",
    span=100,
    check="slowdown_budget",
    compared=Growth("sustained_slowdown", 50, 15, is_noisy=True),
    kinds=FEATURES,
    description="Frame time in the last third of a run against its opening.",
)
STEADY_TIME = Metric(
    "steady_secs", "time before a 10% loss", "s", better="higher", budget="min_steady_secs", kinds=FEATURES
)
MEMORY_TREND = Metric(
    "memory_trend_mb_per_min",
    "memory trend",
    "MB a minute",
    budget="max_memory_trend_mb_per_min",
    span=10,
    check="memory_trend_budget",
    compared=Growth("memory_trend", 100, 10, is_noisy=True),
    kinds=FEATURES,
)

FASTEST_FIRST_RESULT = Metric(
    "fastest_first_result_ms", "fastest first launch", "ms", field="launches.fastest_first_ms"
)
FIRST_RESULT = Metric(
    "first_result_ms",
    "first launch",
    "ms",
    column="first launch ms",
    column_rank=1,
    budget="max_first_result_ms",
    check="first_launch_budget",
    compared=Growth("first_launch", 50, 50, is_noisy=True, follows_latency=True),
    kinds=ALL_CELLS,
    fastest=FASTEST_FIRST_RESULT,
    description="From a fresh process to the first result, without the runtime's caches. It turns `cold_start` on.",
)
FASTEST_LATER_RESULT = Metric(
    "fastest_later_result_ms", "fastest later launch", "ms", field="launches.fastest_later_ms"
)
LATER_RESULT = Metric(
    "later_result_ms",
    "later launch",
    "ms",
    column="later launch ms",
    column_rank=3,
    budget="max_later_result_ms",
    check="later_launch_budget",
    compared=Growth("later_launch", 50, 50, is_noisy=True, follows_latency=True),
    kinds=ALL_CELLS,
    fastest=FASTEST_LATER_RESULT,
    description="From a fresh process to the first result, with the runtime's caches. It turns `cold_start` on.",
)
ENERGY = Metric(
    "energy_mj",
    "energy above idle",
    "mJ",
    column="energy mJ",
    column_rank=1,
    budget="max_energy_mj",
    kinds=FEATURES,
    description="That is for one frame, or one token. Setting it turns `energy` on, and needs power rails.",
)
GROSS_ENERGY = Metric("gross_energy_mj", "gross energy", "mJ")

METRICS: list[Metric] = [
    LOAD,
    FIRST_LOAD,
    FASTEST_LOAD,
    FIRST,
    MEDIAN,
    ALL_STEPS,
    P90,
    P99,
    TAIL,
    ACHIEVED_FPS,
    MISSED_FRAMES,
    SLOWDOWN,
    STEADY_TIME,
    FIRST_RESULT,
    FASTEST_FIRST_RESULT,
    LATER_RESULT,
    FASTEST_LATER_RESULT,
    ENERGY,
    GROSS_ENERGY,
    REAL_TIME_FACTOR,
    THROUGHPUT,
    FIRST_TOKEN,
    ENCODER,
    PREFILL,
    DECODE,
    DEEPEST_TOKEN,
    PERPLEXITY,
    PEAK_MEMORY,
    LEAK,
    MEMORY_TREND,
    MODEL_SIZE,
    Metric("frameOverrunMs", "frame overrun", "ms", span=FRAME_MS, description="Imported from androidx.benchmark."),
]
RECORDED: list[Metric] = [*METRICS, MEAN, MINIMUM, TOP_1]
"""Those that a history can show."""


def metric_named(name: str | None) -> Metric | None:
    return next((metric for metric in METRICS if metric.name == name), None)


def interval_metrics() -> list[Metric]:
    return [metric for metric in METRICS if isinstance(metric.compared, Interval)]


def row_metrics() -> list[Metric]:
    """Those that are compared on a row of their own."""
    return [metric for metric in interval_metrics() if metric.row]
