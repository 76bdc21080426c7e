"""dgcloud from a script. Each function does what the command of the same name does, in the folder `project`.

    from dgcloud import api

    results = api.submit(devices=["pixel-set"], gate=True, against="origin/main")
    raise SystemExit(api.exit_code(results))

A failure that leaves no results raises a `DgcloudError`, whose `exit_code` is the command line's.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import wraps
from os import PathLike, fspath
from pathlib import Path
from typing import ParamSpec, TypedDict, TypeVar, Unpack

from numpy.typing import ArrayLike

from dgcloud import disk
from dgcloud.clock import Clock
from dgcloud.errors import DgcloudError, ExitCode, IncompleteError, InfrastructureError, UsageError, did_you_mean
from dgcloud.progress import Progress
from dgcloud.runs import control, gating, overview, reporting, sharing, side_by_side, tabulating
from dgcloud.runs import submit as submitting
from dgcloud.runs.accepting import accept_models
from dgcloud.runs.bisecting import bisector
from dgcloud.runs.reporting import ReportFormat
from dgcloud.runs.services import Services
from dgcloud.runs.status import DryRun, RunStatus
from dgcloud.runs.tabulating import Rows, Tabular
from dgcloud.schema import exit_codes
from dgcloud.schema.acceptance import Accepted
from dgcloud.schema.base import Document
from dgcloud.schema.bisection import Bisection
from dgcloud.schema.comparison import ComparedSide
from dgcloud.schema.results import Result, Results
from dgcloud.schema.trends import History
from dgcloud.schema.verdict import Verdict
from dgcloud.selftest.store import store_of
from dgcloud.store.history import Scope, recorded_metric, trends
from dgcloud.store.importing import import_results
from dgcloud.store.runs import Store
from dgcloud.suite.arrays import Arrays
from dgcloud.suite.request import SuiteRequest

__all__ = [
    "Accepted", "Bisection", "ComparedSide", "DgcloudError", "DryRun", "ExitCode", "History", "IncompleteError",
    "InfrastructureError", "Progress", "Result", "Results", "Rows", "RunStatus", "UsageError", "Verdict", "accept",
    "bisect", "cancel", "compare", "dry_run", "exit_code", "extract", "gate", "history", "load", "report", "resume",
    "rows", "runs", "start", "status", "submit",
]  # fmt: skip

StrPath = str | PathLike[str]
_Parameters = ParamSpec("_Parameters")
_Answer = TypeVar("_Answer")

tabulating.show_in_notebooks()


class SubmitOptions(TypedDict, total=False):
    """The flags of `dgcloud submit`, and data that is held in memory."""

    devices: Sequence[str]
    config: StrPath
    scenarios: Sequence[str]
    filter: str
    shapes: Mapping[str, Sequence[int]]
    sweep: Mapping[str, Sequence[int]]
    inputs: Mapping[str, ArrayLike]
    """Arrays by the name or position of an input, in place of what the configuration gives it."""
    outputs: Mapping[str, ArrayLike]
    """Golden outputs, likewise."""
    dataset: Mapping[str, ArrayLike]
    """Arrays with one sample at each place of their first axis, in place of any data set or sequences."""
    labels: ArrayLike
    """The class of each sample of `dataset`, from 0."""
    runtime: str
    timing: Mapping[str, float]
    """Keys of the `[timing]` table."""
    profile: bool
    sustain: float
    fps: float
    cold_start: bool
    energy: bool
    gate: bool
    baseline: StrPath
    against: str
    changed_only: bool
    aa: bool
    project: StrPath
    progress: Progress


def _public(function: Callable[_Parameters, _Answer]) -> Callable[_Parameters, _Answer]:
    """Gives a script what the command line gives: every figure of the JSON, and the same errors."""

    @wraps(function)
    def call(*arguments: _Parameters.args, **options: _Parameters.kwargs) -> _Answer:
        try:
            answer = function(*arguments, **options)
        except OSError as error:
            raise disk.explained(error) from error
        except DgcloudError as error:
            disk.raise_if_no_room(error)
            raise
        for result in answer.results if isinstance(answer, Results) else ():
            result.metrics = result.figures()
        return answer

    return call


@_public
def submit(*models: StrPath, **options: Unpack[SubmitOptions]) -> Results:
    """Measures, waits, and stores the run. With `gate=True`, `Results.gate` holds the verdict."""
    results = submitting.submit(_submission(models, options, detach=False), _services(options.get("progress")))
    assert isinstance(results, Results)
    return results


@_public
def start(*models: StrPath, **options: Unpack[SubmitOptions]) -> RunStatus:
    """As `submit --detach`: returns once the farms have accepted the jobs. `resume` gives the results."""
    accepted = submitting.submit(_submission(models, options, detach=True), _services(options.get("progress")))
    assert isinstance(accepted, RunStatus)
    return accepted


@_public
def dry_run(*models: StrPath, **options: Unpack[SubmitOptions]) -> DryRun:
    """As `submit --dry-run`: checks all that is free, and stores nothing. Over the budget, it sets `over_budget`."""
    return submitting.dry_run(_submission(models, options, detach=False), _services(options.get("progress")))


@_public
def compare(*models: StrPath, libraries: Sequence[str] = (), **options: Unpack[SubmitOptions]) -> Results:
    """Of models, or of two runs. `libraries` are such as "onnx=1.29.0". `Results.comparison` holds the table."""
    submission = _with_own_baselines(_submission(models, options, detach=False), "compare")
    request = submission.suite
    if side_by_side.names_runs(request.models, request.cwd):
        return side_by_side.side_by_side(Store.at(request.cwd), *map(str, request.models))
    results = submitting.submit(replace(submission, libraries=_names(libraries)), _services(options.get("progress")))
    assert isinstance(results, Results)
    return results


@_public
def bisect(good: str, bad: str, *models: StrPath, **options: Unpack[SubmitOptions]) -> Bisection:
    submission = _with_own_baselines(_submission(models, options, detach=False), "bisect")
    with bisector(good, bad, submission, _services(options.get("progress"))) as search:
        return search.find()


@_public
def resume(run: str | None = None, *, project: StrPath = ".", progress: Progress | None = None) -> Results:
    return control.resume(store_of(Path(project), run), run, _services(progress))


@_public
def status(run: str | None = None, *, project: StrPath = ".") -> RunStatus:
    return control.status(store_of(Path(project), run), run, Services())


@_public
def cancel(run: str | None = None, *, project: StrPath = ".") -> RunStatus:
    return control.cancel(store_of(Path(project), run), run, Services())


@_public
def load(run: str | None = None, *, project: StrPath = ".") -> Results:
    """A stored run, by default the latest."""
    return sharing.load_run(Store.at(Path(project)), run)


@_public
def runs(*, last: int | None = None, project: StrPath = ".", progress: Progress | None = None) -> Rows:
    """A row for each stored or shared run, oldest first. `load` reads one by its `run_id`."""
    _require_count(last)
    store = overview.up_to_date(Store.at(Path(project)), progress or Progress())
    return tabulating.rows_of(overview.listed_runs(store, last))


@_public
def history(
    *,
    metric: str = "median_ms",
    last: int | None = 30,
    until: str | None = None,
    filter: str | None = None,
    scenarios: Sequence[str] = (),
    devices: Sequence[str] = (),
    project: StrPath = ".",
    progress: Progress | None = None,
) -> History:
    """A metric of each cell over the `last` runs, or with None over all of them."""
    _require_count(last)
    scope, chosen = Scope(filter, _names(scenarios), _names(devices)), recorded_metric(metric)
    store = overview.up_to_date(Store.at(Path(project)), progress or Progress())
    return trends(store, last=last, until=store.find(until) if until else None, scope=scope, metric=chosen)


def rows(found: Tabular | Sequence[Document] | Rows) -> Rows:
    """Flat rows for `pandas.DataFrame`: one for each cell, point of a history, job or version."""
    return tabulating.rows_of(found)


@_public
def extract(*files: StrPath) -> Results:
    return import_results([Path(file) for file in files])


@_public
def gate(
    results: Results, *, baselines: Sequence[StrPath] = (), config: StrPath | None = None, project: StrPath = "."
) -> Verdict:
    """`baselines` are run ids or files; without them, the stored runs serve."""
    _require_results(results)
    names = [str(baselines)] if isinstance(baselines, str | PathLike) else [str(name) for name in baselines]
    return gating.gate_by_config(results, Store.at(Path(project)), _path("config", config), baselines=names)


@_public
def accept(
    *models: StrPath, reason: str, by: str | None = None, config: StrPath | None = None, project: StrPath = "."
) -> Accepted:
    """Signs off these models, or else the branch's changed ones, or else all. Commit `Accepted.files`."""
    named, now_secs = [fspath(model) for model in models], Clock().now_secs()
    return accept_models(
        Path(project).absolute(), named, _path("config", config), reason=reason, by=by, now_secs=now_secs
    )


@_public
def report(results: Results, format: ReportFormat, *, project: StrPath = ".") -> str:
    _require_results(results)
    return reporting.render(results, format, Store.at(Path(project)))


def exit_code(found: Results | Verdict) -> ExitCode:
    if not isinstance(found, Verdict):
        _require_results(found)
    return exit_codes.exit_code(found) if isinstance(found, Results) else exit_codes.verdict_exit_code(found)


def _submission(models: Sequence[StrPath], options: SubmitOptions, detach: bool) -> submitting.Submission:
    for key in options.keys() - SubmitOptions.__annotations__.keys():
        raise TypeError(f"There is no option '{key}'. {did_you_mean(key, SubmitOptions.__annotations__)}")
    request = SuiteRequest(
        cwd=Path(options.get("project", ".")).absolute(),
        models=[fspath(model) for model in models],
        config=_path("config", options.get("config")),
        scenarios=_names(options.get("scenarios", ())),
        filter=options.get("filter"),
        shapes=[f"{name}={','.join(map(str, shape))}" for name, shape in options.get("shapes", {}).items()],
        sweeps=[f"{name}={','.join(map(str, sizes))}" for name, sizes in options.get("sweep", {}).items()],
        against=options.get("against"),
        baseline=_text("baseline", options.get("baseline")),
        aa=options.get("aa", False),
        profile=options.get("profile", False),
        sustain_secs=options.get("sustain"),
        fps=options.get("fps"),
        cold_start=options.get("cold_start", False),
        energy=options.get("energy", False),
        runtime=options.get("runtime"),
        timing=options.get("timing", {}),
        arrays=Arrays(
            options.get("inputs", {}), options.get("outputs", {}), options.get("dataset", {}), options.get("labels")
        ),
    )
    return submitting.Submission(
        request,
        _names(options.get("devices", ())),
        gate=options.get("gate", False),
        detach=detach,
        changed_only=options.get("changed_only", False),
    )


def _with_own_baselines(submission: submitting.Submission, function: str) -> submitting.Submission:
    request = submission.suite
    if request.against is not None or request.baseline or request.aa or submission.changed_only:
        raise TypeError(
            f"{function} chooses its own baselines, so it takes no `against`, `baseline`, `aa` or `changed_only`."
        )
    if request.sustain_secs is not None or request.fps is not None or request.energy:
        raise TypeError(f"{function} times models in turns, so it takes no `sustain`, `fps` or `energy`.")
    return submission


def _require_results(given: object) -> None:
    if not isinstance(given, Results):
        raise UsageError(
            f"Results are needed here, not a {type(given).__name__}.",
            "Get them from `api.submit`, `api.load(RUN)` or `api.extract(FILE)`.",
        )


def _require_count(last: object) -> None:
    if last is not None and (not isinstance(last, int) or last < 1):
        raise UsageError(f"`last` cannot be {last!r}.", "Give a number of runs from 1 up, or None for all.")


def _services(progress: Progress | None) -> Services:
    return Services(progress or Progress())


def _path(option: str, given: object) -> Path | None:
    text = _text(option, given)
    return None if text is None else Path(text)


def _text(option: str, given: object) -> str | None:
    if given is None:
        return None
    if not isinstance(given, str | PathLike):
        raise UsageError(
            f"`{option}` must be the path of a file, not a {type(given).__name__}.", "Save it, and pass its path."
        )
    return str(fspath(given))


def _names(given: Sequence[str]) -> Sequence[str]:
    return [given] if isinstance(given, str) else given
