"""Cuts results down to the samples that the gate compares."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Sequence

from dgcloud.gate import checks, outputs
from dgcloud.gate.paired import is_self_comparison, paired_change, paired_jobs
from dgcloud.gate.parts import answers_for, is_part, with_parts
from dgcloud.logs.agreement import agreement_of
from dgcloud.schema.results import Result, Results
from dgcloud.schema.samples import SETUP, STATISTICS, SUBJECT, RunSummary, Sample, Statistic
from dgcloud.schema.verdict import CellVerdict
from dgcloud.schema.work import Work

UNSTEADY_FLAGS = ("throttled", "drift", "unfinished")
_TELLING_SAMPLES = 5
"""Two measurements never share this many different times by chance."""


def summarise(results: Results, name: str) -> RunSummary:
    results = with_parts(results)
    selection = results.selection
    samples = [_sample(result) for result in results.results]
    for sample, fingerprint in zip(samples, _fingerprints(results.results), strict=True):
        sample.fingerprint = fingerprint
    # A verdict lists the results' cells first, in their order.
    for sample, judged in zip(samples, results.gate.cells if results.gate else (), strict=False):
        if judged.key == sample.key:
            sample.blamed_for += _failed_checks(judged)
            if sample.paired and judged.job_bias_percent:
                sample.paired.job_bias = judged.job_bias_percent / 100
    return RunSummary(
        name=name,
        run_id=results.run_id,
        created_at=results.created_at,
        git_commit=results.git_commit,
        device_set=selection.device_set if selection else None,
        config=selection.config if selection else None,
        narrowed=selection.narrowed if selection else False,
        uncommitted=selection.uncommitted if selection else False,
        samples=samples,
    )


def _sample(result: Result) -> Sample:
    backend = result.backend
    setup = _stated(result, SETUP)
    if backend and backend.observed == "gpu" and backend.detail:
        setup["gpu_backend"] = backend.detail
    medians_ms = {attempt.job: attempt.median_ms for attempt in result.attempts if attempt.status == "ok"}
    jobs_ms = [median_ms for median_ms in medians_ms.values() if median_ms and 0 < median_ms < math.inf]
    sample = Sample(
        **result.names(),
        status=result.status,
        latency_ms=_latency_ms(result),
        steady=not any(flag in UNSTEADY_FLAGS for flag in result.flags),
        jobs_ms=jobs_ms if len(jobs_ms) > 1 else [],
        metrics={name: value for name, value in result.figures().items() if answers_for(result, name)},
        memory_bytes=result.memory.peak_bytes if result.memory else None,
        peak_reset=(result.memory and result.memory.peak_reset) or None,
        size_bytes=result.model_size_bytes,
        backend=checks.observed_backend(backend),
        varies=result.accuracy.varies if result.accuracy else None,
        setup=setup,
        subject=_stated(result, SUBJECT),
        work=_work(result),
        agreement=agreement_of(result.pairs),
        paired=paired_change(result),
        self_paired=paired_jobs(result) if is_self_comparison(result) else [],
        wrong=result.accuracy is not None and not result.accuracy.passed,
        imported=result.source is not None,
    )
    if is_part(result):  # Outputs are its whole cell's affair.
        sample.agreement = None
    if result.status == "ok" and checks.ran_below_request(backend):
        sample.blamed_for.append("backend")
    if sample.varies is False and outputs.baseline_varies(result.pairs):
        sample.blamed_for.append(outputs.COLLAPSE)
    return sample


def _stated(result: Result, fields: dict[str, str]) -> dict[str, str]:
    values = {field: getattr(result.conditions, field) for field in fields}
    return {field: str(value) for field, value in values.items() if value is not None}


def _latency_ms(result: Result) -> dict[Statistic, float]:
    lowest_ms = 0 if result.metric is None else -math.inf
    stated = {statistic: getattr(result.latency_ms, statistic, None) for statistic in STATISTICS}
    return {statistic: ms for statistic, ms in stated.items() if ms is not None and lowest_ms < ms < math.inf}


def _work(result: Result) -> Work | None:
    if result.work is None:
        return None
    settings = dict(result.work.settings)
    if result.conditions.harness == "host" and result.conditions.library:
        # The host runs no Android library, so its figures cannot vouch for a change of one.
        settings["Android library"] = result.conditions.library
    return Work(inputs=result.work.inputs, settings=settings)


def _failed_checks(judged: CellVerdict) -> list[str]:
    return [check.name for check in judged.checks if check.outcome == "regression"]


def _fingerprints(results: Sequence[Result]) -> list[str | None]:
    """A few figures may recur by chance, so such a result is known by everything else in its file too."""
    in_file: dict[str | None, list[str]] = defaultdict(list)
    places = []
    for result in results:
        places.append(len(in_file[result.source]))
        in_file[result.source].append(result.model_dump_json(include={"latency_ms", "load_ms", "first_ms", "memory"}))
    file_hashes = {source: _hash("".join(figures)) for source, figures in in_file.items()}
    fingerprints: list[str | None] = []
    for result, place in zip(results, places, strict=True):
        if len(set(result.samples_ms)) >= _TELLING_SAMPLES:
            fingerprints.append(_hash(repr(result.samples_ms)))
        elif result.source and result.latency_ms:
            fingerprints.append(f"{file_hashes[result.source]}/{place}")
        else:
            fingerprints.append(None)
    return fingerprints


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
