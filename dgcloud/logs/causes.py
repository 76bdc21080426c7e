"""The kinds of failure, and what a Java stack trace says about its own."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice

from dgcloud.schema.results import Problem

DEATH_KINDS = frozenset({"java_exception", "native_crash", "missing_library", "out_of_memory", "low_memory_kill"})
CRASH_KINDS = DEATH_KINDS | {"process_crashed"}
"""The process died. `process_crashed` is the runner's word for it, which gives no reason."""

_SYMPTOM_KINDS = frozenset({"process_crashed", "cut_off", "damaged_record", "benchmark_failed", "no_results"})
_TRACE_LINES = 150

EXCEPTION = re.compile(r"(?<![\w$.])(?:[a-z_][\w$]*+\.)++[\w$]*(?:Exception|Error|Throwable|Failure)\b.*")
_FRAME = re.compile(r"at \S|\.\.\. \d+ (?:more|trimmed)|Suppressed: |Caused by: ")
_NEXT_SUBJECT = re.compile(r"end exception|FATAL EXCEPTION|INSTRUMENTATION_|\] FAILED")
_KINDS = {
    "missing_library": re.compile(r"UnsatisfiedLinkError|dlopen failed|CANNOT LINK|loading shared libraries"),
    "out_of_memory": re.compile(r"OutOfMemoryError|std::bad_alloc"),
    "timeout": re.compile(r"(?i)timed ?out|TimeoutException|Unresponsive|within \d+ (?:seconds|milliseconds|ms)"),
    "delegate_failure": re.compile(
        r"(?i:(?:apply|create|prepare|init\w*) .{0,40}delegate|delegate error)|Delegate\w*[ )]"
    ),
}


def kind_of(reason: str, otherwise: str) -> str:
    for kind, pattern in _KINDS.items():
        if pattern.search(reason):
            return kind
    return otherwise


def describe_trace(messages: Iterable[str]) -> str | None:
    """The first exception in `messages`, and the one at the root of it."""
    thrown: list[str] = []
    in_frames = False
    for message in islice(messages, _TRACE_LINES):
        may_name_one = not thrown or message.startswith("Caused by: ")
        if may_name_one and (exception := EXCEPTION.search(message)):
            thrown.append(exception[0])
            in_frames = False  # Its message may take several lines.
        elif _FRAME.match(message):
            in_frames = True
        elif (thrown and in_frames) or _NEXT_SUBJECT.search(message):
            break
    if not thrown:
        return None
    first, root = thrown[0], thrown[-1]
    if root in first:
        return first
    return f"{first[:250]}, caused by {root}"


def explain(problems: Sequence[Problem], suspicions: Sequence[Problem]) -> list[Problem]:
    """The problems of a run that is known to have failed. Suspicions stand in where no cause is certain."""
    if all(_is_symptom(problem) for problem in problems):
        return causes_first([*problems, *suspicions])
    return causes_first(problems)


def causes_first(problems: Iterable[Problem]) -> list[Problem]:
    """Sorts problems with mere symptoms last. It drops repeats, as one failure is often in several files."""
    distinct: dict[tuple[str, str | None, str | None], Problem] = {}
    for problem in problems:
        source = problem.source if problem.kind == "no_results" else None
        distinct.setdefault((problem.message, problem.device, source), problem)
    return sorted(distinct.values(), key=_is_symptom)


def _is_symptom(problem: Problem) -> bool:
    return problem.kind in _SYMPTOM_KINDS
