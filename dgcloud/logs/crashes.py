"""Deaths in a logcat, and which of them are the benchmark's. Other apps crash and are killed all the time."""

import re
from dataclasses import dataclass
from itertools import chain, islice

from dgcloud.logs import tombstones
from dgcloud.logs.causes import DEATH_KINDS, EXCEPTION, describe_trace, kind_of
from dgcloud.logs.findings import Findings
from dgcloud.logs.lines import Line, Needles
from dgcloud.logs.tombstones import Tombstone
from dgcloud.schema.apks import APP_PACKAGE, LOOP_PACKAGE

_DGCLOUD_PACKAGES = (APP_PACKAGE, LOOP_PACKAGE)
_LAUNCH_PROCESS = ":launch"
"""It is killed after every launch, and the harness itself reports its crash, in one cell."""

_BENCHMARK_NAME = re.compile(r"(?i)bench|dgcloud|depthgauger|dummyapp")
_SYSTEM_NAME = re.compile(
    r"/(?:system|vendor|apex|odm)|system_server|zygote|android\.|vendor\.|com\.(?:android|qualcomm|qti|mediatek)\."
    r"|com\.(?:google|samsung|sec)\.android\."
)
_KERNEL_NAME_CHARS = 15  # The kernel keeps only the end of a longer process name.
_CACHED_ADJ = 700  # From this oom_score_adj up, a process is idle, and killing it is routine.
_MAX_EVENTS = 2000
_THREAD_LINES = 30
_LINES_TO_TOMBSTONE = 2000  # It is written by another process, within a second or two of the signal.

_PROCESS = re.compile(r"Process: ([^\s,]+), PID: (\d{1,9})")
_FATAL_SIGNAL = re.compile(r"Fatal (signal \d+ \(SIG\w+\))(?:.*, pid (\d{1,9})(?: \((.*)\))?)?")
_THREAD_HEADING = re.compile(r'--- --- ---|".*" (?:daemon )?(?:sysTid|prio)=')
_KILL = re.compile(
    r"(?:Kill|Killing|Reclaim) '(?P<name>[^']*)' \((?P<pid>\d{1,9})\)(?:.*?adj (?P<adj>-?\d{1,9}))?"
    r"|Killed process (?P<kernel_pid>\d{1,9}) \((?P<kernel_name>[^)]*)\)"
)
_KILL_WITH_REASON = re.compile(r"Killing (\d{1,9}):([\w.:]+)/\w+ \(adj (-?\d{1,9})\): (.+)")
_ROUTINE_REASON = re.compile(
    r"stop \S+ due to (?:finished inst|start instr|installPackage|deletePackage|clear data|pkg)"
)
_DIED = re.compile(r"Process (\S+) \(pid (\d{1,9})\) has died")
_INSTRUMENTED = re.compile(r"Force stopping (\S+) .*: start instr")
_NOT_RESPONDING = re.compile(r"ANR in ([\w.:]+)")
SHELL_REPORT = (
    r"(?:.*: line \d+: +\d+ )?(?:Segmentation fault|Aborted|Killed|Illegal instruction|Bus error|Trap)\b(?! [a-z]+ )"
)
"""How a shell starts its line about a command that a signal ended."""
_SHELL_SIGNAL = re.compile(r"(?:^|\d )(?:Segmentation fault|Illegal instruction|Aborted)(?:$| +\(core|  )")


@dataclass(frozen=True)
class _Event:
    kind: str
    message: str
    line: int
    pid: int | None
    process: str | None = None
    certain: bool = True
    """False for what a healthy run can log too."""
    suspect: bool = True
    """It may be taken for the benchmark's when the log does not show which process that is."""


class CrashReader:
    def __init__(self, findings: Findings, *, only_dgcloud: bool = False) -> None:
        self._findings = findings
        self._only_dgcloud = only_dgcloud
        self._packages = set(_DGCLOUD_PACKAGES)
        self._events: dict[tuple[str, int | str | None], _Event] = {}
        self._awaiting_tombstone: tuple[_Event, str] | None = None
        """The last fatal signal, and its name."""
        self._tombstone_end = 0

    def needles(self) -> Needles:
        return {
            "FATAL EXCEPTION": self._java_crash,
            " (SIG": self._signal,
            "#00 ": self._backtrace,
            **dict.fromkeys(("Kill", "Reclaim '"), self._kill),
            ") has died": self._died,
            "ANR in ": self._not_responding,
            ": start instr": self._instrumented,
            **dict.fromkeys(
                ("UnsatisfiedLinkError", "OutOfMemoryError", "OrtException", "CppException", "Exception: Internal err"),
                self._logged_exception,
            ),
            **dict.fromkeys(("CANNOT LINK", "loading shared libraries"), self._unlinked),
            **dict.fromkeys(("Segmentation fault", "Illegal instruction", "Aborted"), self._shell_signal),
        }

    def finish(self) -> None:
        """Reports the benchmark's crashes.

        Must come after the other readers finish, because they show which process is the benchmark.
        """
        own_events = [event for event in self._events.values() if self._belongs_to_benchmark(event)]
        knows_package = self._only_dgcloud or len(self._packages) > len(_DGCLOUD_PACKAGES)
        knows_process = knows_package or any(self._findings.last_lines) or bool(own_events)
        for event in own_events:
            self._findings.report(event.kind, event.message, event.line, certain=event.certain)
        for event in self._events.values():
            is_anonymous = event.pid is None and event.process is None
            is_system = _SYSTEM_NAME.match(event.process or "") is not None
            may_be_ours = is_anonymous or not (knows_process or is_system)
            if event.suspect and may_be_ours:
                self._findings.report(event.kind, event.message, event.line, certain=False)

    def _belongs_to_benchmark(self, event: _Event) -> bool:
        if event.pid and event.pid in self._findings.last_lines:
            return True
        if not event.process or event.process.endswith(_LAUNCH_PROCESS):
            return False
        name = event.process.partition(":")[0]
        is_cut = len(name) == _KERNEL_NAME_CHARS
        if name in self._packages or (is_cut and any(package.endswith(name) for package in self._packages)):
            return True
        return not self._only_dgcloud and _BENCHMARK_NAME.search(name) is not None

    def _note(self, event: _Event) -> None:
        """Records an event.

        A later event of the same kind and process, such as a signal's tombstone, takes the place of the first.
        """
        key = event.kind, event.pid or event.process
        earlier = self._events.get(key)
        if earlier and earlier.certain and not event.certain:
            return
        if len(self._events) < _MAX_EVENTS or self._belongs_to_benchmark(event):
            self._events[key] = event

    def _java_crash(self, line: Line) -> None:
        process, pid = None, line.entry.pid
        for later in islice(line.later(), 3):
            if named := _PROCESS.search(later.message):
                process, pid = named[1], int(named[2])
                break
        reason = describe_trace(later.message for later in line.later()) or "an exception that the log cuts off"
        kind = kind_of(reason, "java_exception")
        if kind not in DEATH_KINDS:
            kind = "java_exception"
        message = f"{process or 'The process'} crashed with {reason}"
        self._note(_Event(kind, message, line.number, pid, process))

    def _signal(self, line: Line) -> None:
        if match := _FATAL_SIGNAL.search(line.message):
            signal, stated_pid, process = match.groups()
            pid = int(stated_pid) if stated_pid else line.entry.pid
            message = f"{process or 'The process'} died of {signal}"
            self._awaiting_tombstone = _Event("native_crash", message, line.number, pid, process), signal
            self._note(self._awaiting_tombstone[0])
        elif tombstones.SIGNAL.match(line.message):
            self._tombstone(tombstones.tombstone_at(line))

    def _backtrace(self, line: Line) -> None:
        """Reads a backtrace.

        One with no line of its signal. Below the fatal level, it is a dump of a process that lives on.
        """
        is_fatal = line.entry.level in (None, "F", "A")
        if not is_fatal or line.number <= self._tombstone_end or not tombstones.is_frame(line.message):
            return
        # A tombstone's file goes on to the other threads, and a dump of a live process has only such parts.
        if not any(_THREAD_HEADING.match(earlier.message) for earlier in islice(line.earlier(), _THREAD_LINES)):
            self._tombstone(tombstones.tombstone_at(line))

    def _tombstone(self, tombstone: Tombstone) -> None:
        self._tombstone_end = tombstone.last_line
        pid, process, line = tombstone.pid, tombstone.process, tombstone.line
        awaiting, self._awaiting_tombstone = self._awaiting_tombstone, None
        if awaiting and process is None:
            event, signal = awaiting
            if tombstone.signal in (None, signal) and line - event.line < _LINES_TO_TOMBSTONE:
                pid, process, line, tombstone.signal = event.pid, event.process, event.line, signal
        process = process or tombstone.package
        is_certain = tombstone.signal is not None
        self._note(_Event("native_crash", tombstone.describe(process), line, pid, process, certain=is_certain))

    def _kill(self, line: Line) -> None:
        if not (kill := _KILL.search(line.message)):
            self._kill_with_reason(line)
            return
        process = kill["name"] or kill["kernel_name"]
        pid = int(kill["pid"] or kill["kernel_pid"])
        adj = int(kill["adj"] or 0)
        was_active = adj < _CACHED_ADJ
        was_in_front = adj <= 0
        message = f"Android killed {process} because memory was low: {line.message[kill.start() :]}"
        event = _Event("low_memory_kill", message, line.number, pid, process, certain=was_active, suspect=was_in_front)
        self._note(event)

    def _kill_with_reason(self, line: Line) -> None:
        if not (kill := _KILL_WITH_REASON.search(line.message)):
            return
        pid, process, adj, reason = int(kill[1]), kill[2], int(kill[3]), kill[4]
        if adj >= _CACHED_ADJ or _ROUTINE_REASON.match(reason):
            return
        for_memory = "MemoryLimiter" in reason
        kind = "low_memory_kill" if for_memory else "process_crashed"
        message = f"Android killed {process}{' for using too much memory' if for_memory else ''}: {reason}"
        self._note(_Event(kind, message, line.number, pid, process, certain=for_memory, suspect=for_memory))

    def _died(self, line: Line) -> None:
        death = _DIED.search(line.message)
        if death and ("process_crashed", int(death[2])) not in self._events:  # An earlier line may give the reason.
            process, pid = death[1], int(death[2])
            message = f"The process {process} died."
            self._note(_Event("process_crashed", message, line.number, pid, process, certain=False, suspect=False))

    def _not_responding(self, line: Line) -> None:
        if anr := _NOT_RESPONDING.search(line.text):
            message = f"{anr[1]} stopped responding (ANR)."
            self._note(_Event("timeout", message, line.number, None, anr[1], certain=False))

    def _instrumented(self, line: Line) -> None:
        if not self._only_dgcloud and (match := _INSTRUMENTED.search(line.message)):
            self._packages.add(match[1])

    def _logged_exception(self, line: Line) -> None:
        """Runtimes try several libraries and delegates in turn, and log those that fail."""
        if not EXCEPTION.search(line.message):
            return
        kind = kind_of(line.message, "java_exception")
        if (kind, line.entry.pid) not in self._events:
            reason = describe_trace(each.message for each in chain([line], line.later())) or line.message
            # In a logcat, a caught exception of an unknown process is far more likely to be another app's.
            is_suspect = line.entry.pid is None or line.entry.level in ("E", "F", "A")
            self._note(_Event(kind, reason, line.number, line.entry.pid, certain=False, suspect=is_suspect))

    def _unlinked(self, line: Line) -> None:
        self._note(_Event("missing_library", line.message, line.number, line.entry.pid, certain=False))

    def _shell_signal(self, line: Line) -> None:
        if not line.entry.has_header and _SHELL_SIGNAL.search(line.message):
            self._note(_Event("native_crash", f"The shell reported: {line.message}", line.number, None, certain=False))
