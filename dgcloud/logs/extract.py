"""Logs and result files of any tool, as one results document."""

import posixpath
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path, PurePosixPath

from dgcloud.errors import UsageError
from dgcloud.logs import folders
from dgcloud.logs.causes import CRASH_KINDS, causes_first, explain
from dgcloud.logs.cells import conditions_of, to_result
from dgcloud.logs.executions import HarnessRun, RecordAssembler
from dgcloud.logs.features import held_to_members
from dgcloud.logs.findings import UNNAMED, Findings
from dgcloud.logs.json_text import DamagedJson
from dgcloud.logs.merging import merge
from dgcloud.logs.reading import read_source
from dgcloud.logs.sources import FileListing, TextFile, locate, name_of, open_sources
from dgcloud.logs.variants import name_variants
from dgcloud.schema.results import Problem, Result, Results
from dgcloud.version import VERSION


@dataclass
class _Argument:
    """A file, folder or archive that the user named. Each must have results."""

    name: str
    files: list[Findings] = field(default_factory=list)
    stored: list[Results] = field(default_factory=list)
    entries: list[folders.FolderEntry] = field(default_factory=list)


def extract(sources: Sequence[Path], *, device: str | None = None, model: str | None = None) -> Results:
    """Reads results from files, folders and archives.

    `-` is standard input. `device` and `model` are for results whose source names none.
    """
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
    results += _with_features_held([_cells(each, _cause_of_death(each, problems)) for each in executions])
    results += _imported_results(files)
    for result in results:
        result.device = result.device or device or folders.device_of(result.source)
        if model and result.model == UNNAMED:
            result.model = model
    is_one_stored_run = len(stored) == 1 and len(stored[0].results) == len(results)
    if is_one_stored_run and not problems:
        return stored[0]
    name_variants(results)
    return _document(results, problems, stored, files)


def _with_features_held(executions: Sequence[Sequence[Result]]) -> list[Result]:
    """Joins the executions' results, and makes a feature unsupported where one of its models is.

    A model of another runtime has its cell in another execution. A cell in the feature's own execution comes first.
    """
    by_device: defaultdict[str | None, list[Result]] = defaultdict(list)
    for result in chain.from_iterable(executions):
        by_device[result.device].append(result)
    held = []
    for results in executions:
        for result in results:
            cells = [*by_device[result.device], *results] if result.feature else []
            reached = {(cell.model, cell.scenario or ""): cell for cell in cells if cell.status != "missing"}
            held.append(held_to_members(result, reached))
    return held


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
    listing = FileListing()
    stored_runs_logs: tuple[str, ...] = ()  # A run's own logs say nothing that its results.json does not.
    for source in open_sources(path, listing):
        if source.name.startswith(stored_runs_logs):
            continue
        parts_before = assembler.parts_seen
        content = _read_file(source, assembler, is_named=source.name == argument.name)
        if isinstance(content, Results):
            argument.stored.append(content)
            argument.entries.append(folders.FolderEntry(source.name, has_results=True))
            stored_runs_logs += (posixpath.join(posixpath.dirname(source.name), "logs/"),)
        else:
            argument.files.append(content)
            argument.entries.append(_as_entry(content, has_records=assembler.parts_seen > parts_before))
    if not (argument.files or argument.stored or path.is_dir()):
        raise UsageError(
            f"{argument.name} is not a text file in a single encoding, or an archive of such files.",
            "Give a log, or a file of results. If PowerShell's >> added UTF-16 to it, save it again as UTF-8.",
        )
    argument.entries += [folders.FolderEntry(name, is_folder=True) for name in listing.folders]
    argument.entries += [folders.FolderEntry(name) for name in listing.binary_files]
    argument.entries = [entry for entry in argument.entries if not entry.name.startswith(stored_runs_logs)]
    return argument


def _read_file(source: TextFile, assembler: RecordAssembler, *, is_named: bool) -> Findings | Results:
    """Reads one file. A damaged benchmarkData.json among other files is a lost result, and must not hide theirs."""
    try:
        return read_source(source, assembler)
    except DamagedJson as error:
        if is_named or not folders.is_benchmark_data(source.name):
            raise
        findings = Findings(source.name)
        findings.report("cut_off", error.cause, None)
        return findings


def _as_entry(file: Findings, *, has_records: bool) -> folders.FolderEntry:
    return folders.FolderEntry(
        file.source,
        has_results=has_records or bool(file.results),
        has_problems=bool(file.problems),
        is_blank=file.is_blank,
        is_whole_json=file.is_whole_json,
        has_logcat_lines=file.has_logcat_lines,
        has_passed_tests=file.passed_tests > 0,
    )


def _problems(argument: _Argument, executions: Sequence[HarnessRun]) -> list[Problem]:
    sources = {file.source for file in argument.files}
    problems = [problem for file in argument.files for problem in file.problems]
    for execution in executions:
        if execution.source in sources:
            problems += _lost_records(execution)
    if not argument.stored and not any(entry.has_results for entry in argument.entries):
        problems.append(Problem(kind="no_results", message=_why_empty(argument), source=argument.name))
    if problems:
        problems = explain(problems, _suspicions(argument.files))
    problems += folders.damaged_files(argument.entries)
    troubled = [file for file in argument.files if file.problems or file.suspicions]
    for lost in folders.phones_without_results(argument.entries):
        own_files = [file for file in troubled if PurePosixPath(file.source).is_relative_to(lost.source or "")]
        own_problems = [problem for file in own_files for problem in file.problems]
        problems += explain([*own_problems, lost], _suspicions(own_files))
    return problems


def _suspicions(files: Sequence[Findings]) -> list[Problem]:
    return [suspicion for file in files for suspicion in file.suspicions]


def _why_empty(argument: _Argument) -> str:
    if not argument.files:
        return "There are no results: the folder has no text file."
    if passed := sum(file.passed_tests for file in argument.files):
        tests = "1 test" if passed == 1 else f"{passed} tests"
        return f"There are no benchmark results, though {tests} passed."
    return (
        "There are no results of dgcloud, androidx.benchmark, benchmark_model, onnxruntime_perf_test, "
        "ExecuTorch's benchmark app, llama-bench, LiteRT-LM or DepthGauger."
    )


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
        if case.index in execution.cut_short:
            result = to_result(execution.cut_short[case.index], start, device)
            result.status = "missing"
        if death and execution.begun[-1:] == [case.index]:
            result.status, result.error = "failed", death.message
        elif result.feature and not execution.ended:
            result.error = "The log ends during its run."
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
