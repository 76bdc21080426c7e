"""Logs and result files of any tool, as one results document."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from dgcloud.errors import UsageError
from dgcloud.logs.causes import CRASH_KINDS, causes_first, explain
from dgcloud.logs.cells import conditions_of, to_result
from dgcloud.logs.executions import HarnessRun, RecordAssembler
from dgcloud.logs.findings import UNNAMED, Findings
from dgcloud.logs.merging import merge
from dgcloud.logs.reading import read_source
from dgcloud.logs.sources import locate, name_of, open_sources
from dgcloud.logs.variants import name_variants
from dgcloud.schema.results import Problem, Result, Results
from dgcloud.version import VERSION

# Test Lab keeps each device's files in a folder such as `shiba-34-en-portrait`.
_TEST_LAB_FOLDER = re.compile(r"(?:^|/)([\w.]+)-(\d\d)-[A-Za-z_]+-(?:portrait|landscape)[^/]*/")


@dataclass
class _Argument:
    """A file, folder or archive that the user named. Each must have results."""

    name: str
    files: list[Findings] = field(default_factory=list)
    stored: list[Results] = field(default_factory=list)
    has_records: bool = False


def extract(sources: Sequence[Path], *, device: str | None = None, model: str | None = None) -> Results:
    """`-` is standard input. `device` and `model` are for results whose source names none."""
    assembler = RecordAssembler()
    paths = dict.fromkeys(locate(source) for source in sources)
    arguments = [_read(path, assembler) for path in paths]
    executions = assembler.executions()

    files: list[Findings] = []
    stored: list[Results] = []
    problems: list[Problem] = []
    for argument in arguments:
        files += argument.files
        stored += argument.stored
        problems += _problems(argument, executions)

    results = [result for document in stored for result in document.results]
    for execution in executions:
        results += _cells(execution, _cause_of_death(execution, problems))
    results += _imported_results(files)
    for result in results:
        result.device = result.device or device or _test_lab_device(result.source)
        if model and result.model == UNNAMED:
            result.model = model
    is_one_stored_run = len(stored) == 1 and len(stored[0].results) == len(results)
    if is_one_stored_run and not problems:
        return stored[0]
    name_variants(results)
    return _document(results, problems, stored, files)


def _imported_results(files: Sequence[Findings]) -> list[Result]:
    imports = []
    for file in files:
        imports += sorted(file.results, key=lambda imported: imported.line)
    return merge(imports)


def _document(
    results: list[Result], problems: Sequence[Problem], stored: Sequence[Results], files: Sequence[Findings]
) -> Results:
    statuses = {result.status for result in results}
    all_measured = "ok" in statuses and statuses.isdisjoint({"failed", "missing"})
    all_read = not problems and all(document.complete for document in stored)
    all_problems = list(problems)
    warnings = []
    for document in stored:
        all_problems += document.problems
        warnings += document.warnings
    for file in files:
        warnings += file.warnings
    return Results(
        run_id=None,
        complete=all_read and all_measured,
        results=results,
        dgcloud_version=VERSION,
        problems=causes_first(all_problems),
        warnings=list(dict.fromkeys(warnings)),
    )


def _read(path: Path, assembler: RecordAssembler) -> _Argument:
    argument = _Argument(name_of(path))
    parts_before = assembler.parts_seen
    stored_runs_logs: list[str] = []  # A run's own logs say nothing that its results.json does not.
    for source in open_sources(path):
        if source.name.startswith(tuple(stored_runs_logs)):
            continue
        content = read_source(source, assembler)
        if isinstance(content, Results):
            argument.stored.append(content)
            stored_runs_logs.append(posixpath.join(posixpath.dirname(source.name), "logs/"))
        else:
            argument.files.append(content)
    if not (argument.files or argument.stored or path.is_dir()):
        raise UsageError(f"{argument.name} is not text, and holds none.", "Give a log, or a file of results.")
    argument.has_records = assembler.parts_seen > parts_before
    return argument


def _problems(argument: _Argument, executions: Sequence[HarnessRun]) -> list[Problem]:
    sources = {file.source for file in argument.files}
    problems = [problem for file in argument.files for problem in file.problems]
    for execution in executions:
        if execution.source in sources:
            problems += _lost_records(execution)
    if not (argument.stored or argument.has_records or any(file.results for file in argument.files)):
        problems.append(Problem(kind="no_results", message=_why_empty(argument), source=argument.name))
    if not problems:
        return []
    return explain(problems, [suspicion for file in argument.files for suspicion in file.suspicions])


def _why_empty(argument: _Argument) -> str:
    if not argument.files:
        return "There are no results: the folder has no text file."
    if passed := sum(file.passed_tests for file in argument.files):
        tests = "1 test" if passed == 1 else f"{passed} tests"
        return f"There are no benchmark results, though {tests} passed."
    return "There are no results of dgcloud, androidx.benchmark, benchmark_model or DepthGauger."


def _lost_records(execution: HarnessRun) -> list[Problem]:
    device, source = _device(execution), execution.source
    problems = []
    for message in execution.damaged:
        problems.append(Problem(kind="damaged_record", message=message, device=device, source=source))
    if not execution.ended:
        message = f"Execution {execution.execution} has no end marker: it never finished."
        problems.append(Problem(kind="cut_off", message=message, device=device, source=source))
    return problems


def _cause_of_death(execution: HarnessRun, problems: Sequence[Problem]) -> Problem | None:
    """The first crash or time-out in the execution's own folder. Other folders hold other devices' logs."""
    if execution.ended:
        return None
    folder = posixpath.dirname(execution.source or "")
    for problem in problems:
        is_death = problem.kind in CRASH_KINDS or problem.kind == "timeout"
        if is_death and posixpath.dirname(problem.source or "") == folder:
            return problem
    return None


def _cells(execution: HarnessRun, death: Problem | None) -> list[Result]:
    start, device = execution.start, _device(execution)
    results = {index: to_result(cell, start, device) for index, cell in execution.cells.items()}
    planned = start.cases if start else []
    for case in planned:
        if case.index in results:
            continue
        result = Result(
            model=case.model, scenario=case.scenario, device=device, status="missing", conditions=conditions_of(start)
        )
        if death and execution.begun[-1:] == [case.index]:
            result.status, result.error = "failed", death.message
        elif case.index in execution.begun or execution.ended:
            result.error = "Its record is damaged, or not in the log."
        else:
            result.error = "The log ends before this case."
        results[case.index] = result
    for result in results.values():
        result.source = execution.source
    return [result for _, result in sorted(results.items())]


def _device(execution: HarnessRun) -> str | None:
    if execution.start is None:
        return None
    return "host" if execution.start.harness == "host" else execution.start.device.model


def _test_lab_device(source: str | None) -> str | None:
    folder = _TEST_LAB_FOLDER.search(source or "")
    return f"{folder[1]}:{folder[2]}" if folder else None
