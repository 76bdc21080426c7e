"""What `am instrument` prints: bundles of status, tests that start and end, and runs that never do."""

import re
from collections.abc import Callable, Mapping
from itertools import islice

from dgcloud.logs.causes import DEATH_KINDS, describe_trace, kind_of
from dgcloud.logs.findings import Findings, TestName
from dgcloud.logs.lines import Line, Needles

Bundle = Mapping[str, list[str]]
"""Each key's value, line by line."""
BundleHandler = Callable[[Bundle, TestName | None, int], None]
"""Takes a test's own bundle, the test that was running, and the bundle's first line."""

_STARTED, _PASSED, _ERROR, _FAILED, _IN_PROGRESS = 1, 0, -1, -2, 2
_RUN_CANCELLED = 0
_VALUE_LINES = 500
_BUNDLE_KEYS = 2000

_LINE = re.compile(r"INSTRUMENTATION_(STATUS_CODE|STATUS|RESULT|CODE|FAILED|ABORTED): ?(.*)")
_CODE = re.compile(r"-?\d{1,9}")
# The other values are one line long, or say nothing that is needed.
_LONG_VALUE = re.compile(r"stack|longMsg|android\.studio\.(?:v\d)?display\.benchmark")


class InstrumentationReader:
    def __init__(self, findings: Findings, on_bundle: BundleHandler | None = None) -> None:
        self._findings = findings
        self._on_bundle = on_bundle
        self._bundle: dict[str, list[str]] = {}
        self._bundle_line = 0
        self._outcome: dict[str, list[str]] = {}
        self._running: TestName | None = None
        self._last_line: int | None = None
        """The latest line of the current run; None between runs."""
        self._value_end = 0

    def needles(self) -> Needles:
        return {"INSTRUMENTATION_": self._read}

    def has_read(self, line: Line) -> bool:
        """Whether the line is part of a value, which other readers must then leave alone."""
        return line.number <= self._value_end or "INSTRUMENTATION_" in line.text

    def finish(self) -> None:
        if self._bundle:
            last_key = list(self._bundle)[-1]
            if not _LONG_VALUE.fullmatch(last_key):
                del self._bundle[last_key]  # The log may stop in the middle of a number.
        self._hand_over(self._take_bundle())
        if self._outcome or self._last_line:
            self._end_run(None)

    def _read(self, line: Line) -> None:
        if not (match := _LINE.search(line.message)):
            return
        word, rest = match.groups()
        if word in ("FAILED", "ABORTED"):
            kind = "not_started" if word == "FAILED" else "process_crashed"
            self._findings.report(kind, f"The instrumentation {word.lower()}: {rest}", line.number)
            self._running = self._last_line = None
        elif word in ("STATUS", "RESULT"):
            key, _, value = rest.partition("=")
            self._value(line, word, key, value)
        elif code := _CODE.match(rest):
            if word == "CODE":
                self._last_line = line.number
                self._end_run(int(code[0]))
            else:
                self._end_bundle(int(code[0]), line.number)

    def _value(self, line: Line, word: str, key: str, first: str) -> None:
        value = [first.strip()]
        if _LONG_VALUE.fullmatch(key):
            for later in islice(line.later(), _VALUE_LINES):
                if "INSTRUMENTATION_" in later.text:
                    break
                value.append(later.message)
                self._value_end = later.number
        if word == "RESULT":
            if key in ("shortMsg", "longMsg", "stream"):
                self._outcome[key] = value
                self._last_line = line.number
            return
        if key in self._bundle or len(self._bundle) > _BUNDLE_KEYS:  # The line with its code was lost.
            self._hand_over(self._take_bundle())
        if not self._bundle:
            self._bundle_line = line.number
        self._bundle[key] = value

    def _take_bundle(self) -> Bundle:
        bundle, self._bundle = self._bundle, {}
        return bundle

    def _hand_over(self, bundle: Bundle) -> None:
        if bundle and self._on_bundle:
            self._on_bundle(bundle, self._running, self._bundle_line)

    def _end_bundle(self, code: int, line: int) -> None:
        bundle = self._take_bundle()
        self._hand_over(bundle)
        if "Error" in bundle:
            self._findings.report("not_started", bundle["Error"][0], self._bundle_line)
        # In 2019 androidx ended its results with the code for an error, but they name no test.
        if "class" not in bundle or "test" not in bundle or code == _IN_PROGRESS:
            return
        test = TestName(bundle["class"][0], bundle["test"][0])
        begins_another_run = code == _STARTED and (self._running or bundle.get("current") == ["1"])
        if begins_another_run and self._last_line:
            self._end_run(None)
        self._running = test if code == _STARTED else None
        self._last_line = line
        if code == _PASSED:
            self._findings.passed_tests += 1
        elif code in (_ERROR, _FAILED):
            stack = bundle.get("stack", [""])
            report_failed_test(self._findings, test, describe_trace(stack) or stack[0], self._bundle_line)

    def _end_run(self, code: int | None) -> None:
        during = f" during {self._running}" if self._running else ""
        has_no_ending = code is None and not self._outcome
        if self._outcome.get("longMsg") or self._outcome.get("shortMsg"):
            kind, reason = _why_it_ended(self._outcome)
            self._findings.report(kind, f"The run ended early{during}: {reason}", self._last_line)
        elif code == _RUN_CANCELLED or self._running or has_no_ending:
            self._findings.report("cut_off", f"The run is cut off{during}: it never finished.", self._last_line)
        self._running = self._last_line = None
        self._outcome = {}


def _why_it_ended(outcome: Bundle) -> tuple[str, str]:
    """The kind of failure and its reason, from the runner's last message."""
    message = outcome.get("longMsg") or outcome["shortMsg"]
    exception = describe_trace(message)
    reason = exception or " ".join(message[:3])
    summary = outcome.get("shortMsg", [""])[0]
    if summary not in reason:
        reason = f"{summary}: {reason}"
    kind = kind_of(reason, "java_exception" if exception else "process_crashed")
    if kind not in DEATH_KINDS and kind != "timeout":
        kind = "process_crashed"
    return kind, reason


def report_failed_test(findings: Findings, test: TestName, reason: str | None, line: int) -> None:
    """Reports a failed test.

    Every source words it alike, so that a failure which several of them tell of is reported once.
    """
    kind = kind_of(reason or "", "test_failure")
    findings.report(kind, f"{test} failed: {reason or 'the log gives no reason'}", line)
