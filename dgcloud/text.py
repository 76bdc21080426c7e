"""Text as people save it: from Notepad, a PowerShell redirect, a terminal or a CI job's page."""

import codecs
import json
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

_SAMPLE_BYTES = 512
_PRINTABLE_ASCII = re.compile(r"[\t-~]")
# The `surrogateescape` handler turns a byte that is not UTF-8 into U+DC00 plus the byte.
_NOISE = re.compile("[\udcc0-\udcfd]?[\udc80-\udcbf]+|[\udcfe\udcff]")
_STRAY_LETTERS = re.compile("[\udcc0-\udcfd]+")


def read_text(path: Path) -> str:
    """The file's text, with `\\n` line ends."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise unreadable(path, error) from error
    return tidy(decode(data, encoding_of(data)))


def unreadable(path: Path | str, error: OSError) -> UsageError:
    return UsageError(f"Cannot read {path}: {error.strerror or error}.", "Check the path and its permissions.")


def encoding_of(data: bytes) -> str:
    """UTF-8, unless the first bytes read as UTF-16 or UTF-32."""
    head = data[:_SAMPLE_BYTES]
    # PowerShell's `>>` appends UTF-16 to a file that may begin with a line of UTF-8, so look further on too.
    for sample in (head, head[_SAMPLE_BYTES // 2 :]):
        encoding = json.detect_encoding(sample)
        if not encoding.startswith("utf-8") and _reads_as(encoding, sample):
            return encoding
    return "utf-8"


def _reads_as(encoding: str, sample: bytes) -> bool:
    """Stray bytes in UTF-8 can look like a byte order mark or a wide character, but what follows them does not."""
    try:
        text = codecs.getincrementaldecoder(encoding)().decode(sample)
    except UnicodeError:
        return False
    ascii_chars = len(_PRINTABLE_ASCII.findall(text))
    has_mark = encoding in ("utf-16", "utf-32")
    return ascii_chars > (0 if has_mark else len(text) / 2)


def decode(data: bytes, encoding: str = "utf-8") -> str:
    """In UTF-8, a stray byte that is an accented letter in Windows-1252 is read as that. Others are dropped."""
    try:
        text = data.decode(encoding)
    except UnicodeError:
        if encoding == "utf-8":
            text = _NOISE.sub("", data.decode("utf-8", "surrogateescape"))
            text = _STRAY_LETTERS.sub(_as_windows_1252, text)
        else:
            text = data.decode(encoding, "ignore")
    return text.replace("\ufeff", "")


def _as_windows_1252(letters: re.Match[str]) -> str:
    return letters[0].encode("utf-8", "surrogateescape").decode("cp1252")


def tidy(text: str) -> str:
    """Without colour codes and padding, and without time stamps if every line has one."""
    text = re.sub(r"(?<!\r)\r+\n", "\n", text).replace("\r", "\n")
    text = re.sub(COLOUR_CODE, "", text).replace("\0", "").removesuffix("\x1a")
    stamp = re.compile(f"^{CI_STAMP}", re.MULTILINE)
    if stamp.match(text) and all(stamp.match(line) for line in text.split("\n") if line):
        return stamp.sub("", text)
    return text
