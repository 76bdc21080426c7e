"""What is judged beside latency: budgets, growth, outputs and the back end."""

import math
from collections.abc import Iterator, Sequence
from statistics import median

from dgcloud.gate import wording
from dgcloud.gate.evidence import Reference
from dgcloud.gate.paired import is_self_comparison
from dgcloud.gate.statistics import robust_sd
from dgcloud.gate.wording import BYTES_PER_MB
from dgcloud.schema.policy import GateSettings
from dgcloud.schema.records import Pairs
from dgcloud.schema.results import Result
from dgcloud.schema.samples import Sample, is_duration
from dgcloud.schema.verdict import Check, Outcome

_MEMORY_NOISE_SDS = 4
_BACKEND_RANKS = {"cpu": 0, "xnnpack": 1}
_ACCELERATOR_RANK = 2


def budgets(result: Result, settings: GateSettings) -> Iterator[Check]:
    latency = result.latency_ms
    peak_bytes = result.memory.peak_bytes if result.memory else None
    for key, what, value, unit in (
        ("max_median_ms", "median latency", _duration(latency.median if latency else None), "ms"),
        ("max_p90_ms", "p90 latency", _duration(latency.p90 if latency else None), "ms"),
        ("max_load_ms", "load time", result.load_ms, "ms"),
        ("max_memory_mb", "peak memory", _megabytes(peak_bytes), "MB"),
        ("max_size_mb", "model size", _megabytes(result.model_size_bytes), "MB"),
    ):
        budget = getattr(settings, key)
        if budget is None:
            continue
        name = f"{key.split('_')[1]}_budget"
        if value is None or not math.isfinite(value):
            yield Check(name=name, outcome="incomplete", message=f"{key} is set, but the results state no {what}.")
        else:
            side = "over" if value > budget else "within"
            message = f"The {what} of {wording.figure(value)} {unit} is {side} {key} = {budget:g}."
            yield Check(name=name, outcome=_failing(value > budget), message=message)


def accuracy(result: Result) -> Iterator[Check]:
    found = result.accuracy
    if found is None:
        return
    against = {"golden": "the golden files", "host": "the host's", None: None}[found.reference]
    if found.passed:
        message = f"Outputs match {against}." if against else "Outputs hold no NaN."
    else:
        problems = (f"{output.name}: {output.problem}" for output in found.outputs if output.problem)
        problem = found.problem or next(problems, None)
        if problem is None and found.max_abs_error is not None:
            problem = f"the largest error is {found.max_abs_error:.3g}"
        message = f"Outputs differ from {against}" if against else "Outputs are wrong"
        message += f": {problem.rstrip('.')}." if problem else "."
    yield Check(name="accuracy", outcome=_failing(not found.passed), message=message)


def output_difference(pairs: Sequence[Pairs], allowed: float | None) -> Iterator[Check]:
    """A retrained model answers differently by design, so a difference blocks only where a limit is set."""
    outputs = [output for job in pairs for output in job.output_difference]
    broken = next((output for output in outputs if not output.passed), None)
    errors = [(output.max_abs_error, output.name) for output in outputs if output.max_abs_error is not None]
    outcome: Outcome
    if broken:
        outcome = _failing(allowed is not None)
        problem = (broken.problem or "no reason was given").rstrip(".")
        message = f"Output '{broken.name}' cannot be compared with the baseline's: {problem}."
    elif errors:
        error, name = max(errors)
        outcome = _failing(allowed is not None and not error <= allowed)
        message = f"Output '{name}' differs from the baseline's by up to {error:.3g}"
        if allowed is not None:
            message += f", {'within' if outcome == 'pass' else 'over'} max_output_difference = {allowed:g}"
        message = f"{message}." if error else "Outputs equal the baseline's."
    elif pairs and allowed is not None:
        outcome, message = "incomplete", "max_output_difference is set, but no output was compared with the baseline's."
    else:
        return
    yield Check(name="output_difference", outcome=outcome, message=message)


def paired_growth(result: Result, settings: GateSettings) -> Iterator[Check]:
    if not result.pairs or is_self_comparison(result):
        return
    peaks = [
        (job.baseline_memory.peak_bytes, job.candidate_memory.peak_bytes)
        for job in result.pairs
        if job.baseline_memory and job.candidate_memory
    ]
    known = [(before, after) for before, after in peaks if before is not None and after is not None]
    if known:
        befores, afters = zip(*known, strict=True)
        yield _memory_growth(befores, median(afters), "the baseline", settings)
    yield from _size_growth(result.pairs[0].baseline_size_bytes, result.model_size_bytes, "the baseline", settings)


def growth(candidate: Sample, reference: Reference, settings: GateSettings) -> Iterator[Check]:
    """Memory and size hardly vary with the unit or its temperature, so one comparable run is enough."""
    alike = reference.like(candidate)
    peaks = [sample.memory_bytes for sample in alike if sample.memory_bytes is not None]
    if peaks and candidate.memory_bytes is not None:
        yield _memory_growth(peaks, candidate.memory_bytes, reference.title, settings)
    if sizes := [sample.size_bytes for sample in alike if sample.size_bytes is not None]:
        yield from _size_growth(median(sizes), candidate.size_bytes, reference.title, settings)


def backend(result: Result, references: Sequence[Reference]) -> Iterator[Check]:
    """Whether a measured cell ran where it was asked to, and where its baseline did."""
    found = result.backend
    if found is None or found.requested == "cpu":
        return
    observed = "cpu" if found.delegated_nodes == 0 else found.observed
    if observed == "unverified":
        return
    before = [("the baseline", job.baseline_backend.observed) for job in result.pairs if job.baseline_backend]
    before += [(reference.title, usual) for reference in references if (usual := _usual_backend(reference))]
    lost = next(((title, name) for title, name in before if _rank(name) > _rank(observed)), None)
    nodes = ""
    if found.delegated_nodes is not None and found.total_nodes:
        nodes = f" ({found.delegated_nodes} of {found.total_nodes} nodes delegated)"
    if found.requested and _rank(found.requested) > _rank(observed):
        message = f"Asked for {found.requested}, it fell back to {observed}{nodes}."
    elif lost:
        message = f"The {lost[1]} back end is lost: it ran on {observed}{nodes}, unlike {lost[0]}."
    else:
        yield Check(name="backend", outcome="pass", message=f"It ran on {observed}{nodes}.")
        return
    yield Check(name="backend", outcome="regression", message=message)


def unmeasured(result: Result, references: Sequence[Reference], settings: GateSettings) -> Check:
    reason = f": {result.error.rstrip('.')}." if result.error else "."
    if result.status != "unsupported":
        state = "It failed" if result.status == "failed" else "It is missing"
        return Check(name="measured", outcome="incomplete", message=state + reason)
    titles = [reference.title for reference in references if _usually_measured(reference)]
    requested = result.backend.requested if result.backend else None
    if any(job.baseline_backend and job.baseline_backend.observed == requested for job in result.pairs):
        titles.insert(0, "the baseline")
    if titles:
        message = f"The back end is lost. It ran in {titles[0]}, and is now unsupported{reason}"
        return Check(name="backend", outcome="regression", message=message)
    if settings.allow_unsupported:
        return Check(name="measured", outcome="pass", message=f"It is unsupported, which is allowed{reason}")
    message = f"It is unsupported{reason} Drop the scenario, or set allow_unsupported = true in [gate]."
    return Check(name="measured", outcome="incomplete", message=message)


def _memory_growth(before_bytes: Sequence[int], after_bytes: float, against: str, settings: GateSettings) -> Check:
    usual_bytes = max(median(before_bytes), 0)
    grown_bytes = after_bytes - usual_bytes
    noise_bytes = settings.memory_noise_mb * BYTES_PER_MB
    if len(before_bytes) > 2:
        noise_bytes = max(noise_bytes, _MEMORY_NOISE_SDS * robust_sd(before_bytes))
    grew = grown_bytes > max(noise_bytes, usual_bytes * settings.max_memory_growth_percent / 100)
    message = f"Peak memory {_moved(usual_bytes, after_bytes, against)}"
    if grew:
        message += f", over max_memory_growth_percent = {settings.max_memory_growth_percent:g}"
    return Check(name="memory_growth", outcome=_failing(grew), message=f"{message}.")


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
        f"{'over' if grew else 'within'} max_size_growth_percent = {allowed:g}."
    )
    yield Check(name="size_growth", outcome=_failing(grew), message=message)


def _moved(before_bytes: float, after_bytes: float, against: str) -> str:
    share = f" ({100 * (after_bytes / before_bytes - 1):+z.1f}%)" if before_bytes > 0 else ""
    return f"is {wording.megabytes(after_bytes)}{share} against {wording.megabytes(before_bytes)} in {against}"


def _usual_backend(reference: Reference) -> str | None:
    seen = [sample.backend for sample in reference.samples if sample.status == "ok" and sample.backend]
    seen = [name for name in seen if name != "unverified"]
    return max(seen, key=seen.count, default=None)


def _usually_measured(reference: Reference) -> bool:
    statuses = [sample.status for sample in reference.samples]
    return "ok" in statuses and statuses.count("ok") >= statuses.count("unsupported")


def _rank(name: str) -> int:
    return 0 if name == "unverified" else _BACKEND_RANKS.get(name, _ACCELERATOR_RANK)


def _failing(failed: bool) -> Outcome:
    return "regression" if failed else "pass"


def _duration(value_ms: float | None) -> float | None:
    """A latency of zero is a harness that did not run, and must not meet a budget."""
    return value_ms if value_ms is not None and is_duration(value_ms) else None


def _megabytes(size_bytes: int | None) -> float | None:
    return None if size_bytes is None else size_bytes / BYTES_PER_MB
