"""Questions for the user. Nothing prompts without a terminal."""

import contextlib
import getpass
import sys

_MAX_LINE_CHARS = 1 << 16  # Far longer than any secret that is accepted, so a cut line is refused.


def on_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def confirmed(question: str) -> bool:
    """Without a terminal there is nobody to ask, so the answer is yes."""
    if not on_terminal():
        return True
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def ask_secret(label: str) -> str:
    """From a hidden prompt, else a line of standard input. Empty where there is no answer."""
    with contextlib.suppress(EOFError, OSError, UnicodeError):
        if on_terminal():
            return getpass.getpass(f"{label}: ")
        if sys.stdin is not None:
            return sys.stdin.readline(_MAX_LINE_CHARS).removeprefix("\ufeff").rstrip("\r\n")  # PowerShell pipes a BOM.
    return ""
