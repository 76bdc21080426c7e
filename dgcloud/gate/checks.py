"""What is judged beside latency and outputs: budgets, growth and the back end."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import median

from dgcloud.gate import wording
from dgcloud.gate.reference import Reference
from dgcloud.gate.statistics import robust_sd
from dgcloud.schema.metrics import BYTES_PER_MB, Metric
from dgcloud.schema.policy import GateSettings
from dgcloud.schema.records import Backend
from dgcloud.schema.results import Result
from dgcloud.schema.samples import Sample
from dgcloud.schema.verdict import Check

COMPARISONS = frozenset({"latency", "history", "pinned_baseline", "memory_growth", "size_growth", "backend"})
"""The checks that hold a cell's speed, size or back end to a baseline's."""

UNLIKE_USERS = {"emulator": "Measured on an emulator", "debuggable": "Measured in a debuggable build"}
"""The flags that a verdict notes."""

_MEMORY_NOISE_SDS = 4
_BACKEND_RANKS = {"unverified": 0, "cpu": 0, "xnnpack": 1}
_ACCELERATOR_RANK = 2


def budgets(sample: Sample, bounds: Mapping[Metric, float]) -> Iterator[Check]:
    for metric, budget in bounds.items():
        name = metric.check or f"{str(metric.budget).split('_')[1]}_budget"
        value = _figure(sample, metric)
        if value is None:
            message = f"{metric.budget} is set, but the results state no {metric.title}."
            yield Check(name=name, outcome="incomplete", message=message)
            continue
        broken = metric.is_worse(value, than=budget)
        side = wording.side(broken, is_maximum=metric.better == "lower")
        message = (
            f"The {metric.title} of {wording.beside(value, budget)} {metric.unit} "
            f"is {side} {metric.budget} = {budget:g}."
        )
        yield Check.of(name, message, failed=broken)


def broken_budgets(sample: Sample, settings: GateSettings) -> set[str]:
    return {check.name for check in budgets(sample, settings.budgets()) if check.outcome == "regression"}


def has_latency_budget(settings: GateSettings) -> bool:
    return any(metric.is_latency for metric in settings.budgets())


def _figure(sample: Sample, metric: Metric) -> float | None:
    value = sample.metrics.get(metric.name)
    may_have_any_sign = sample.metric is not None and metric.field is not None  # It is another tool's metric.
    # A latency of zero is a harness that did not run, and must not meet a budget.
    if value is not None and metric.is_latency and not may_have_any_sign and value <= 0:
        return None
    return value


def paired_growth(sample: Sample, settings: GateSettings) -> Iterator[Check]:
    if sample.paired is None:
        return
    if sample.paired.memory_bytes:
        yield _memory_growth(*sample.paired.memory_bytes, "the baseline", settings)
    yield from _size_growth(sample.paired.baseline_size_bytes, sample.size_bytes, "the baseline", settings)


def growth(candidate: Sample, reference: Reference, settings: GateSettings) -> Iterator[Check]:
    """Memory and size hardly vary with the unit or its temperature, so one comparable run is enough."""
    alike = reference.like(candidate)
    same_method = [sample for sample in alike if sample.peak_reset == candidate.peak_reset]
    peaks = [sample.memory_bytes for sample in same_method if sample.memory_bytes is not None]
    if peaks and candidate.memory_bytes is not None:
        yield _memory_growth(peaks, candidate.memory_bytes, reference.title, settings)
    if sizes := [sample.size_bytes for sample in alike if sample.size_bytes is not None]:
        yield from _size_growth(median(sizes), candidate.size_bytes, reference.title, settings)


def shrank(sample: Sample, others: Sequence[Sample], settings: GateSettings) -> bool:
    """Whether going back from it to what `others` measured would be growth that blocks."""
    peaks = [each.memory_bytes for each in others if each.memory_bytes and each.peak_reset == sample.peak_reset]
    if peaks and sample.memory_bytes is not None:
        saved_bytes = median(peaks) - sample.memory_bytes
        if saved_bytes > _allowed_bytes(peaks, sample.memory_bytes, settings):
            return True
    allowed, size_bytes = settings.max_size_growth_percent, others[-1].size_bytes
    if allowed is None or size_bytes is None or sample.size_bytes is None:
        return False
    return size_bytes > sample.size_bytes * (1 + allowed / 100)


def uncompared_peaks(candidate: Sample, references: Sequence[Reference]) -> Iterator[str]:
    for reference in references:
        methods = {sample.peak_reset for sample in reference.like(candidate) if sample.memory_bytes is not None}
        if methods and candidate.peak_reset not in methods:
            yield f"Peak memory was not compared with {reference.title}, because only one side's peak was reset first"


def timing(result: Result) -> Iterator[Check]:
    if "unfinished" in result.flags:
        message = "The outputs were ready only well after the clock stopped, so its times do not cover the work."
        yield Check(name="timing", outcome="inconclusive", message=f"{message} Please report this device.")


def observed_backend(backend: Backend | None) -> str | None:
    if backend is None:
        return None
    return "cpu" if backend.delegated_nodes == 0 else backend.observed


def ran_below_request(backend: Backend | None) -> bool:
    observed = observed_backend(backend)
    if backend is None or backend.requested is None or observed in (None, "unverified"):
        return False
    return _rank(backend.requested) > _rank(str(observed))


def lost_backend(sample: Sample, references: Sequence[Reference]) -> tuple[str, str] | None:
    """The title of a reference that ran on a better back end, and that back end."""
    if sample.backend in (None, "unverified"):
        return None
    for reference in references:
        seen = [other.backend for other in _same_work(sample, reference) if other.status == "ok"]
        known = [name for name in seen if name and name != "unverified"]
        usual = max(known, key=known.count, default=None)
        if usual and _rank(usual) > _rank(str(sample.backend)):
            return reference.title, usual
    return None


def backend(result: Result, sample: Sample, references: Sequence[Reference]) -> Iterator[Check]:
    """Whether a measured cell ran where it was asked to, and where its baseline did."""
    stated, observed = result.backend, sample.backend
    if stated is None or observed is None or stated.requested == "cpu" or observed == "unverified":
        return
    lost = lost_backend(sample, references)
    for before in _baseline_backends(result):
        if _rank(before) > _rank(observed):
            lost = "the baseline", before
    nodes = ""
    if stated.delegated_nodes is not None and stated.total_nodes:
        nodes = f" ({stated.delegated_nodes} of {stated.total_nodes} nodes delegated)"
    if ran_below_request(stated):
        yield Check.of("backend", f"Asked for {stated.requested}, it fell back to {observed}{nodes}.", failed=True)
    elif lost:
        message = f"The {lost[1]} back end is lost: it ran on {observed}{nodes}, unlike {lost[0]}."
        yield Check.of("backend", message, failed=True)
    else:
        yield Check.of("backend", f"It ran on {observed}{nodes}.", failed=False)


def unmeasured(result: Result, references: Sequence[Reference], settings: GateSettings) -> Check:
    reason = f": {result.error.rstrip('.')}." if result.error else "."
    if result.status != "unsupported":
        state = "It failed" if result.status == "failed" else "It is missing"
        return Check(name="measured", outcome="incomplete", message=state + reason)
    titles = [reference.title for reference in references if usually_measured(reference)]
    if result.backend and result.backend.requested in _baseline_backends(result):
        titles.insert(0, "the baseline")
    if titles:
        message = f"The back end is lost. It ran in {titles[0]}, and is now unsupported{reason}"
        return Check(name="backend", outcome="regression", message=message)
    if settings.allow_unsupported:
        return Check(name="measured", outcome="pass", message=f"It is unsupported, which is allowed{reason}")
    message = f"It is unsupported{reason} Drop the scenario, or set allow_unsupported = true in [gate]."
    return Check(name="measured", outcome="incomplete", message=message)


def usually_measured(reference: Reference) -> bool:
    statuses = [other.status for other in reference.samples]
    return "ok" in statuses and statuses.count("ok") >= statuses.count("unsupported")


def _baseline_backends(result: Result) -> list[str]:
    """A baseline under a scenario of its own was asked for another back end, which is then no loss."""
    requested = result.backend.requested if result.backend else None
    backends = [job.baseline_backend for job in result.pairs if job.baseline_backend]
    return [backend.observed for backend in backends if requested is None or backend.requested in (None, requested)]


def _same_work(sample: Sample, reference: Reference) -> list[Sample]:
    return [other for other in reference.samples if not sample.work_changes_since(other)]


def _memory_growth(before_bytes: Sequence[int], after_bytes: float, against: str, settings: GateSettings) -> Check:
    usual_bytes = max(median(before_bytes), 0)
    grew = after_bytes - usual_bytes > _allowed_bytes(before_bytes, usual_bytes, settings)
    message = f"Peak memory {_moved(usual_bytes, after_bytes, against)}"
    if grew:
        message += f", over max_memory_growth_percent = {settings.max_memory_growth_percent:g}"
    return Check.of("memory_growth", f"{message}.", failed=grew)


def _allowed_bytes(peaks_bytes: Sequence[int], base_bytes: float, settings: GateSettings) -> float:
    scatter_bytes = _MEMORY_NOISE_SDS * robust_sd(peaks_bytes) if len(peaks_bytes) > 2 else 0
    share_bytes = base_bytes * settings.max_memory_growth_percent / 100
    return max(settings.memory_noise_mb * BYTES_PER_MB, scatter_bytes, share_bytes)


def _size_growth(before_bytes: float, after_bytes: int | None, against: str, settings: GateSettings) -> Iterator[Check]:
    allowed = settings.max_size_growth_percent
    if allowed is None:
        return
    if after_bytes is None:
        message = "max_size_growth_percent is set, but the results state no model size."
        yield Check(name="size_growth", outcome="incomplete", message=message)
        return
    grew = after_bytes > before_bytes * (1 + allowed / 100)
    message = (
        f"The model's size {_moved(before_bytes, after_bytes, against)}, "
        f"{wording.side(grew, is_maximum=True)} max_size_growth_percent = {allowed:g}."
    )
    yield Check.of("size_growth", message, failed=grew)


def _moved(before_bytes: float, after_bytes: float, against: str) -> str:
    share = f" ({100 * (after_bytes / before_bytes - 1):+z.1f}%)" if before_bytes > 0 else ""
    before, after = wording.figure(before_bytes / BYTES_PER_MB), wording.figure(after_bytes / BYTES_PER_MB)
    return f"is {after} MB{share} against {before} MB in {against}"


def _rank(name: str) -> int:
    return _BACKEND_RANKS.get(name, _ACCELERATOR_RANK)
