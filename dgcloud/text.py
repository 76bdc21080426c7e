"""Text as people save it: from Notepad, a PowerShell redirect, a terminal or a CI job's page."""

import codecs
import re
from pathlib import Path

from dgcloud.errors import UsageError

COLOUR_CODE = r"\x1b\[[0-9;?]*[A-Za-z]"

# `gh run view --log` puts the job and the step first; GitLab puts a stream number last.
CI_STAMP = (
    r"(?:[^\t\n]+\t[^\t\n]+\t(?=\d{4}-))?"
    r"\[?(?:(?:\d{4}[-/])?\d\d[-/]\d\d[T ])?\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z| ?[+-]\d\d:?\d\d| UTC)?\]?"
    r"(?: \d\d[OE]\+?)?:?(?:[ \t]|$)"
)

_UNMARKED_ENCODINGS = ["utf-8", "windows-1252"]
_MARKED_ENCODINGS = ["utf-16le", "utf-16be", "utf-32le", "utf-32be"]
_ONE_BYTE_LINE_END = re.compile(rb"\n(?<=[\t\r -~]{12}\n)(?!\0)")
_ONE_BYTE_WORD = re.compile(rb"[a-z]{4}")
_LINE_BYTES = 80

_BEYOND_ASCII = re.compile(r"[^\0-\x7f]+")
_MARKS = "[\xa0\xad«»‘’“”„–—…€¿¡°®™]*"  # noqa: RUF001
_LETTERS = "[^ƒ]|[À-ÖØ-öø-ÿ]{2}|(?i:[áäåæéíðóöøúýþ]+)|‚[ÄÖÜ]"  # noqa: RUF001
_WESTERN_RUN = re.compile(f"(?![ÂÃ][^À-ÿ]|â€){_MARKS}(?:{_LETTERS})?{_MARKS}")
"""What Western text has between its ASCII: punctuation around one character, two letters, or a few Nordic ones.

Other scripts give longer runs, or symbols among letters. `ƒ` begins Shift-JIS's katakana, and `Â`, `Ã` and `â€` UTF-8.
"""


def read_text(path: Path) -> str:
    """The file's text, with `\\n` line ends."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise unreadable(path, error) from error
    return tidy(decode(data, path))


def unreadable(path: Path | str, error: OSError) -> UsageError:
    return UsageError(f"Cannot read {path}: {error.strerror or error}.", "Check the path and its permissions.")


def decode(data: bytes, source: Path | str) -> str:
    """Returns the text of a small file that a person saved. Raises `UsageError` where its encoding would be a guess."""
    if data.isascii():  # Spares nearly every command the import, which takes 60 ms.
        text, encoding, is_certain = data.decode(), None, True
    else:
        from bs4 import UnicodeDammit

        found = UnicodeDammit(data, user_encodings=_UNMARKED_ENCODINGS)
        text, encoding = found.unicode_markup or "", found.original_encoding
        if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            check_nothing_appended(data, source)
        is_known = encoding in _UNMARKED_ENCODINGS + _MARKED_ENCODINGS
        is_certain = is_known and not found.contains_replacement_characters
    if "\0" in text:
        cause = "It holds zero bytes, as a binary file does, or UTF-16 without a byte order mark."
    elif (text and not is_certain) or (encoding == "windows-1252" and not _is_western(text)):
        cause = (
            "It is not UTF-8, UTF-16 or UTF-32, nor Western European text in Windows-1252. "
            "It may be Shift-JIS, GBK or Windows-1251, or a file that mixes UTF-8 with another encoding."
        )
    else:
        return text
    raise UsageError(f"Cannot read {source} as text. {cause}", "Save it as plain text in UTF-8.")


def _is_western(text: str) -> bool:
    """Nearly any bytes decode as Windows-1252, so only the result can tell whether they were."""
    return all(map(_WESTERN_RUN.fullmatch, _BEYOND_ASCII.findall(text)))


def check_nothing_appended(utf_16: bytes, source: Path | str) -> None:
    """Refuses UTF-16 that holds a line of ASCII. That would decode without an error, as Chinese, and be lost."""
    for end in _ONE_BYTE_LINE_END.finditer(utf_16):
        if _ONE_BYTE_WORD.search(utf_16, max(0, end.start() - _LINE_BYTES), end.start()):
            raise UsageError(
                f"{source} begins as UTF-16 and goes on in another encoding.",
                "Save both parts as UTF-8. PowerShell's > writes UTF-16, to which other programs append UTF-8.",
            )


def tidy(text: str) -> str:
    """Removes colour codes, padding and byte order marks, and time stamps if every line has one."""
    text = re.sub(r"(?<!\r)\r+\n", "\n", text).replace("\r", "\n")
    text = re.sub(COLOUR_CODE, "", text).replace("\0", "").replace("\ufeff", "").removesuffix("\x1a")
    stamp = re.compile(f"^{CI_STAMP}", re.MULTILINE)
    if stamp.match(text) and all(stamp.match(line) for line in text.split("\n") if line):
        return stamp.sub("", text)
    return text
