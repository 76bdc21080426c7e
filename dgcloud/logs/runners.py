"""How test runners tell of tests outside status bundles: in logcat, on Gradle's console and in JUnit XML."""

import html
import re
from itertools import chain, islice

from dgcloud.logs.causes import describe_trace, kind_of
from dgcloud.logs.findings import Findings, TestName
from dgcloud.logs.instrumentation import report_failed_test
from dgcloud.logs.lines import Line, Needles

_TEST = r"(?P<method>.{1,500})\((?P<java_class>(?:[\w$]++\.)++[\w$]++)\)"
_LOGGED = re.compile(rf"(?P<event>started|finished|failed): {_TEST}")
_SUMMARISED = re.compile(rf"Error in {_TEST}:")
_GRADLE = re.compile(r"(?P<java_class>[\w$.]++) > (?P<method>.{1,500}?)\[[^\[\]]*\] FAILED")
_XML_FAILURE = re.compile(r"<(?:failure|error)\b(?P<attributes>[^<>]*)>(?:<!\[CDATA\[)?(?P<text>[^<]*)")
_XML_ATTRIBUTE = re.compile(r"""\b(\w++)=(["'])(.*?)\2""")
_XML_REACH_CHARS = 4000


class RunnerReader:
    def __init__(self, findings: Findings, *, only_dgcloud: bool = False) -> None:
        self._findings = findings
        self._only_dgcloud = only_dgcloud
        self._unfinished: dict[int | None, tuple[TestName, int]] = {}

    def needles(self) -> Needles:
        return {
            "TestRunner": self._logged,
            "Error in ": self._summarised,
            "] FAILED": self._summarised,
            **dict.fromkeys(("<failure", "<error"), self._xml_failure),
            **dict.fromkeys(("Test run failed", "ShellCommandUnresponsive", "Test timed out"), self._abandoned),
            **dict.fromkeys(("[INSTALL_", "signature matching the target"), self._not_installed),
        }

    def finish(self) -> None:
        for pid, (test, line) in self._unfinished.items():
            # Where the test has reported something, only the runner's last words may be missing.
            is_silent = self._findings.last_lines.get(pid) == line
            message = f"The run is cut off during {test}: it never finished."
            self._findings.report("cut_off", message, line, certain=is_silent)

    def _logged(self, line: Line) -> None:
        if not line.message:  # `-v long` has the tag on the line above the message.
            line = next(line.below(), line)
        match = _LOGGED.match(line.message)
        if not match or not (test := self._test(match)):
            return
        self._findings.claim(line)
        pid = line.entry.pid
        if match["event"] == "started":
            self._findings.running_tests[pid] = test
            self._unfinished[pid] = test, line.number
            return
        self._unfinished.pop(pid, None)
        if match["event"] == "failed":
            self._report_with_trace(test, line)

    def _summarised(self, line: Line) -> None:
        match = _SUMMARISED.match(line.message) or _GRADLE.match(line.message)
        if match and (test := self._test(match)):
            self._report_with_trace(test, line)

    def _report_with_trace(self, test: TestName, line: Line) -> None:
        reason = describe_trace(later.message for later in line.later())
        report_failed_test(self._findings, test, reason, line.number)

    def _test(self, match: re.Match[str]) -> TestName | None:
        if self._only_dgcloud and not match["java_class"].startswith("dev.dgcloud."):
            return None
        return TestName(match["java_class"], match["method"])

    def _xml_failure(self, line: Line) -> None:
        nearest_first = [earlier.message for earlier in islice(line.earlier(), 5)]
        above = " ".join(reversed(nearest_first))
        text = f"{above}\n{line.entry.message.strip()}"
        for failure in _XML_FAILURE.finditer(text, len(above)):
            start = text.rfind("<testcase", max(0, failure.start() - _XML_REACH_CHARS), failure.start())
            if start < 0:
                continue
            case = _attributes(text[start : failure.start()])
            trace = [failure["text"]]
            if failure.end() == len(text) and not failure["attributes"].endswith("/"):
                trace = _until_tag(line, failure["text"])
            unescaped = html.unescape("\n".join(trace)).strip()
            lines = [trace_line.strip() for trace_line in unescaped.split("\n")]
            reason = describe_trace(lines) or _attributes(failure["attributes"]).get("message") or lines[0]
            test = TestName(case.get("classname", ""), case.get("name", ""))
            report_failed_test(self._findings, test, reason, line.number)

    def _abandoned(self, line: Line) -> None:
        self._findings.report(kind_of(line.message, "cut_off"), line.message, line.number, certain=False)

    def _not_installed(self, line: Line) -> None:
        if line.entry.pid is None:  # In a logcat, this is the Play Store's trouble.
            self._findings.report("not_started", line.message, line.number, certain=False)


def _attributes(tag: str) -> dict[str, str]:
    return {name: html.unescape(value) for name, _, value in _XML_ATTRIBUTE.findall(tag[:_XML_REACH_CHARS])}


def _until_tag(line: Line, first: str) -> list[str]:
    trace = []
    for message in chain([first], (later.message for later in islice(line.later(), 150))):
        text, tag, _ = message.partition("</")
        trace.append(text)
        if tag:
            break
    return trace
