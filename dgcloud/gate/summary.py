"""Reduces results to what the gate judges, and derives what follows from a result's pairs."""

import hashlib
import struct
from collections import defaultdict
from collections.abc import Sequence

from dgcloud.gate.pooling import estimate_change
from dgcloud.gate.series import series_of
from dgcloud.logs.agreement import agreement_of
from dgcloud.logs.operator_changes import operator_changes
from dgcloud.schema.metrics import MEDIAN, interval_metrics
from dgcloud.schema.policy import GateSettings
from dgcloud.schema.records import Accuracy
from dgcloud.schema.results import Problem, Result, Results
from dgcloud.schema.summary import SETUP, VERSION, CellSummary, Pair, RunSummary
from dgcloud.schema.verdict import Change
from dgcloud.schema.work import Work

_TELLING_SAMPLES = 5
"""Two measurements never share this many different times by chance."""


def with_comparison(result: Result) -> Result:
    """Adds what its pairs show: the change in each metric, the outputs' agreement and the operators that grew."""
    if result.pairs:
        derived = {
            "changes": _estimated_changes(result),
            "agreement": result.agreement or agreement_of(result.pairs),
            "operator_changes": result.operator_changes or operator_changes(result.pairs),
        }
        return result.model_copy(update=derived)
    if result.baseline and result.baseline.state == "unchanged":
        return result.model_copy(update={"changes": {MEDIAN.name: no_change(result.figure(MEDIAN))}})
    return result


def no_change(median_ms: float | None) -> Change:
    return Change(
        percent=0, low_percent=0, high_percent=0, baseline_ms=median_ms, candidate_ms=median_ms, unchanged=True
    )


def summarise(results: Results, name: str) -> RunSummary:
    cells = [summarise_cell(result) for result in results.results]
    for cell, measurement_id in zip(cells, _measurement_ids(results.results), strict=True):
        cell.measurement_id = measurement_id
    run = RunSummary(
        name=name, run_id=results.run_id, created_at=results.created_at, git_commit=results.git_commit, cells=cells
    )
    run.faults = _faults(results)
    if selection := results.selection:
        run.device_set, run.config = selection.device_set, selection.config
        run.narrowed, run.uncommitted = selection.narrowed, selection.uncommitted
        run.branch, run.follows, run.workflow = selection.branch, selection.follows, selection.workflow
        run.checkout = selection.checkout
        run.limited = list(selection.limits)
        for cell in cells:  # An earlier release recorded only the run's sets.
            cell.device_sets = cell.device_sets or selection.device_set.split("+")
    return run


def _faults(results: Results) -> list[Problem]:
    statuses = {result.status for result in results.results}
    is_whole = results.complete and ("ok" in statuses or results.left_out)
    if is_whole or statuses & {"failed", "missing"}:
        return []
    firsts: dict[tuple[str, str | None], Problem] = {}
    for problem in results.problems:
        firsts.setdefault((problem.kind, problem.device), problem)
    return list(firsts.values()) or [Problem(kind="incomplete" if "ok" in statuses else "no_results", message="")]


def summarise_cell(result: Result) -> CellSummary:
    setup = _stated(result, SETUP)
    if result.backend and result.backend.observed == "gpu" and result.backend.detail:
        setup["gpu_backend"] = result.backend.detail
    members = result.feature.members if result.feature else []
    return CellSummary(
        **result.names(),
        device_name=result.known_device_name,
        status=result.status,
        error=result.error,
        series=series_of(result),
        flags=result.flags,
        sustains_generation=any(each.generates and each.model == result.model for each in members),
        caveats=result.caveats,
        energy_refusal=result.energy.refusal if result.energy else None,
        backend=result.backend,
        accuracy=_without_outputs(result.accuracy) if result.accuracy else None,
        setup=setup,
        version=_stated(result, VERSION),
        work=_work(result),
        outputs=result.work.outputs if result.work else {},
        facts=result.facts,
        match=result.baseline.model_copy(update={"work": None}) if result.baseline else None,
        pair=_pair(result) if result.pairs else None,
        imported=result.source is not None,
        device_sets=result.device_sets,
    )


def _estimated_changes(result: Result) -> dict[str, Change]:
    series = series_of(result)
    changes = {}
    for metric in interval_metrics():
        if metric.name in series and series[metric.name].pairs:
            changes[metric.name] = estimate_change(series[metric.name].pairs, GateSettings().limit_percent).change
    return changes


def _pair(result: Result) -> Pair:
    first, match = result.pairs[0], result.baseline
    baseline = CellSummary(
        **result.names(),
        backend=first.baseline_backend,
        accuracy=Accuracy(passed=True, varies=any(job.baseline_varies for job in result.pairs) or None),
        version={"model_sha256": first.baseline_sha256},
        outputs=first.baseline_outputs or {},
    )
    if match:
        baseline.work, baseline.facts = match.work, match.facts
    if match and match.library:
        baseline.version["library"] = match.library
    return Pair(
        baseline=baseline,
        differences=result.differences,
        agreement=result.agreement,
        disputed_samples=first.disputed_samples,
        jobs=len(result.pairs),
        is_self=first.baseline_sha256 == result.conditions.model_sha256 and not first.changes,
    )


def _without_outputs(accuracy: Accuracy) -> Accuracy:
    problems = (f"{output.name}: {output.problem}" for output in accuracy.outputs if output.problem)
    problem = accuracy.problem or next(problems, None)
    return accuracy.model_copy(update={"outputs": [], "metrics": {}, "problem": problem})


def _stated(result: Result, fields: dict[str, str]) -> dict[str, str]:
    values = vars(result.conditions)
    return {field: str(values[field]) for field in fields if values[field] is not None}


def _work(result: Result) -> Work | None:
    if result.work is None:
        return None
    settings = dict(result.work.settings)
    if result.conditions.harness == "host" and result.conditions.library:
        # The host runs no Android library, so its figures cannot vouch for a change of one.
        settings["Android library"] = result.conditions.library
    return Work(inputs=result.work.inputs, settings=settings)


def _measurement_ids(results: Sequence[Result]) -> list[str | None]:
    """A few figures may recur by chance, so such a result is known by everything else in its file too."""
    in_file: dict[str | None, list[str]] = defaultdict(list)
    places = []
    for result in results:
        places.append(len(in_file[result.source]))
        if result.source:
            figures = result.model_dump_json(include={"latency_ms", "load_ms", "first_ms", "memory"})
            in_file[result.source].append(figures)
    file_hashes = {source: _hash("".join(figures).encode()) for source, figures in in_file.items()}

    ids: list[str | None] = []
    for result, place in zip(results, places, strict=True):
        if _are_telling(result.samples_ms):
            ids.append(_hash(struct.pack(f"{len(result.samples_ms)}d", *result.samples_ms)))
        elif result.source and result.latency_ms:
            ids.append(f"{file_hashes[result.source]}/{place}")
        else:
            ids.append(None)
    return ids


def _are_telling(samples_ms: Sequence[float]) -> bool:
    seen = set()
    for sample_ms in samples_ms:
        seen.add(sample_ms)
        if len(seen) == _TELLING_SAMPLES:
            return True
    return False


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
