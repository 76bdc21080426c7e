"""Expected failures, and the exit code of each.

DgcloudError
  UsageError            2
  InfrastructureError   3
  IncompleteError       4
"""

import difflib
from collections.abc import Iterable
from enum import IntEnum


class ExitCode(IntEnum):
    OK = 0
    GATE_FAILED = 1
    USAGE = 2
    INFRASTRUCTURE = 3
    INCOMPLETE = 4
    INCONCLUSIVE = 5
    INTERRUPTED = 130
    TERMINATED = 143


class DgcloudError(Exception):
    """A failure that the user can act on: `cause` says what went wrong and `remedy` what to do."""

    exit_code = ExitCode.INFRASTRUCTURE

    def __init__(self, cause: str, remedy: str | None = None) -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.cause}\n{self.remedy}" if self.remedy else self.cause


class UsageError(DgcloudError):
    """Bad usage, configuration or input file. Nothing was sent."""

    exit_code = ExitCode.USAGE


class InfrastructureError(DgcloudError):
    """The farm, the network, credentials or the toolchain failed."""


class IncompleteError(DgcloudError):
    """The evidence that was asked for is not there."""

    exit_code = ExitCode.INCOMPLETE


class Terminated(BaseException):
    """SIGTERM, raised in the main thread as Ctrl-C raises `KeyboardInterrupt`."""


def did_you_mean(word: str, known: Iterable[str], otherwise: str | None = None) -> str:
    """A remedy for an unknown name: the nearest known one. Failing that, `otherwise`, or else the choices."""
    by_folded = {name.casefold(): name for name in known}
    if close := difflib.get_close_matches(word.casefold(), by_folded, n=1):
        return f"Did you mean '{by_folded[close[0]]}'?"
    if otherwise:
        return otherwise
    names = sorted(by_folded.values())
    if not names:
        return "None is defined."
    return f"Choose from: {', '.join(names[:20])}{', ...' if len(names) > 20 else ''}."


def chain_of(error: BaseException | None) -> list[BaseException]:
    """The error, and those that led to it. One that was raised from itself is its own cause."""
    chain: list[BaseException] = []
    while error and error not in chain:
        chain.append(error)
        error = error.__cause__ or error.__context__
    return chain
