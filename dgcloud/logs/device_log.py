"""All that one execution on a farm left behind: its records, and why it failed if it did."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dgcloud.errors import UsageError
from dgcloud.logs.causes import CRASH_KINDS, causes_first, explain
from dgcloud.logs.crashes import CrashReader
from dgcloud.logs.executions import HarnessRun, RecordAssembler, RecordReader
from dgcloud.logs.findings import Findings
from dgcloud.logs.instrumentation import InstrumentationReader
from dgcloud.logs.lines import Reader, scan
from dgcloud.logs.runners import RunnerReader
from dgcloud.logs.sources import TextFile, name_of, open_sources
from dgcloud.schema.results import Problem

__all__ = ["CRASH_KINDS", "DeviceLog", "HarnessRun", "read_device_log"]


@dataclass(frozen=True)
class DeviceLog:
    executions: list[HarnessRun]
    problems: list[Problem]
    """Causes come before their symptoms."""


def read_device_log(files: Sequence[Path]) -> DeviceLog:
    """Reads one device's log files.

    A file that cannot be read is a problem and not an error: another may hold a copy of every record.
    """
    assembler = RecordAssembler()
    problems: list[Problem] = []
    suspicions: list[Problem] = []
    for file in files:
        try:
            for source in open_sources(file):
                findings = _read(source, assembler)
                problems += findings.problems
                suspicions += findings.suspicions
        except UsageError as error:
            suspicions.append(Problem(kind="unreadable_log", message=error.cause, source=name_of(file)))
    executions = assembler.executions()
    if executions and all(execution.ended for execution in executions):
        # The records show that the run finished, even where the copy of the runner's output stops early.
        problems = [problem for problem in problems if problem.kind != "cut_off"]
        return DeviceLog(executions, causes_first(problems))
    return DeviceLog(executions, explain(problems, suspicions))


def _read(source: TextFile, assembler: RecordAssembler) -> Findings:
    findings = Findings(source.name)
    readers: list[Reader] = [
        RecordReader(findings, assembler),
        InstrumentationReader(findings),
        RunnerReader(findings, only_dgcloud=True),
        CrashReader(findings, only_dgcloud=True),
    ]
    scan(source.chunks, readers, source.name)
    return findings
