"""The entry point: runs a command, and turns an expected failure into a message and an exit code."""

import contextlib
import gc
import os
import re
import signal
import sys
from types import FrameType
from typing import NoReturn

from dgcloud import signals
from dgcloud.cli import streams
from dgcloud.errors import DgcloudError, ExitCode, Terminated, UsageError
from dgcloud.version import VERSION


def main() -> NoReturn:
    streams.protect()
    if sys.argv[1:] == ["--version"]:  # Answered before Typer is imported.
        print(f"dgcloud {VERSION}")
        sys.exit(0)
    gc.set_threshold(250_000)  # Imports make many objects and no garbage, so collecting often only slows start-up.
    # httpx would import its own command line, with click and most of rich. It allows for that import to fail.
    sys.modules["httpx._main"] = None  # type: ignore[assignment]
    signal.signal(signal.SIGTERM, _terminate)
    code = run(sys.argv[1:])
    gc.freeze()  # Spares the collection at exit, which frees only what the system is about to take back.
    sys.exit(code)


def run(arguments: list[str]) -> int:
    from dgcloud import disk
    from dgcloud.cli.app import app

    try:
        try:
            with signals.undisguised():
                app(arguments, prog_name="dgcloud")
        finally:
            sys.stdout.flush()  # At exit, a failure to write the results could no longer be explained.
    except SystemExit as stop:
        # Typer has told the person of a bad flag; a program that asked for JSON needs its document too.
        if stop.code == ExitCode.USAGE and (explain := getattr(stop.__context__, "format_message", None)):
            _print_document(DgcloudError(explain(), "See --help."), ExitCode.USAGE, arguments)
        return stop.code if isinstance(stop.code, int) else 0
    except DgcloudError as error:
        failure = disk.no_room_behind(error) or error
        return _fail(failure, failure.exit_code, arguments)
    except Terminated:
        return ExitCode.TERMINATED
    except KeyboardInterrupt:
        return ExitCode.INTERRUPTED
    except OSError as error:
        return _fail(disk.explained(error), ExitCode.INFRASTRUCTURE, arguments)
    except Exception as error:
        import traceback

        if no_room := disk.no_room_behind(error):
            return _fail(no_room, no_room.exit_code, arguments)
        if refusal := _unstorable_argument(error, arguments):
            return _fail(refusal, ExitCode.USAGE, arguments)
        # Python's own exit code, 1, would read as a failed gate.
        traceback.print_exc()
        return _fail(
            DgcloudError("This is a fault in dgcloud.", "Please report it."), ExitCode.INFRASTRUCTURE, arguments
        )
    return ExitCode.OK


def _unstorable_argument(error: Exception, arguments: list[str]) -> UsageError | None:
    """Bytes that are not UTF-8 can name a file, so they are refused only once they have had to be written as text."""
    from pydantic_core import PydanticSerializationError

    if not isinstance(error, UnicodeEncodeError | PydanticSerializationError):
        return None
    for argument in arguments:
        legible = os.fsencode(argument).decode(errors="backslashreplace")
        if legible != argument:
            return UsageError(f"The argument '{legible}' is not UTF-8.", "Type it again, or rename the file.")
    return None


def _fail(error: DgcloudError, code: ExitCode, arguments: list[str]) -> int:
    from dgcloud.printable import printable

    error = _without_signatures(error, arguments)
    with contextlib.suppress(OSError):
        print(f"error: {printable(str(error))}", file=sys.stderr)
    _print_document(error, code, arguments)
    return code


def _without_signatures(error: DgcloudError, arguments: list[str]) -> DgcloudError:
    """A command that takes no address would repeat a signed one as the name of a missing file."""
    cause, remedy = error.cause, error.remedy
    for argument in arguments:
        query = argument.partition("://")[2].partition("?")[2].partition("#")[0]
        if query:
            spelling = re.compile(r"\?" + "/+".join(map(re.escape, re.split("/+", query))))  # A path merges slashes.
            cause, remedy = spelling.sub("?***", cause), remedy and spelling.sub("?***", remedy)
    return DgcloudError(cause, remedy)


def _print_document(error: DgcloudError, code: ExitCode, arguments: list[str]) -> None:
    if "--json" in arguments:
        import json

        from dgcloud.printable import without_ci_commands

        document = json.dumps({"error": {"cause": error.cause, "remedy": error.remedy, "exit_code": code}})
        with contextlib.suppress(OSError):
            print(without_ci_commands(document, "json"), flush=True)


def _terminate(number: int, frame: FrameType | None) -> None:
    raise Terminated
