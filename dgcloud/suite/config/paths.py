"""Paths as people write them in a configuration that several operating systems share."""

import os
import re
import unicodedata
from pathlib import Path

from dgcloud.errors import UsageError
from dgcloud.suite.addresses.address import Address, is_address, is_fetched, shown_address
from dgcloud.suite.config import confinement

FILE_NAME = "dgcloud.toml"


def locate(written: str, folder: Path) -> Path:
    """For a path that the user gave on the command line."""
    if is_address(written):
        raise UsageError(f"{Address.parse(written)} is an address, but a file is needed here.", "Download it first.")
    path = existing_spelling(written, folder)
    confinement.check_argument(path, written)
    return path


def existing_spelling(written: str, folder: Path) -> Path:
    """The absolute path of the first spelling that exists; failing that, of the plainest."""
    portable = written.replace("\\", "/")
    # macOS hands out accents as two code points, and editors type them as one.
    spellings = [portable, written, *(unicodedata.normalize(form, portable) for form in ("NFC", "NFD"))]
    # Unlike pathlib, os.path raises for neither an unknown ~user nor an impossible name.
    candidates = [folder / os.path.expanduser(spelling) for spelling in spellings]  # noqa: PTH111
    return next(filter(os.path.exists, candidates), candidates[0])


def shown(path: Path) -> str:
    """Short where the file is under the working folder. A fetched file has its address."""
    if is_fetched(path):
        return shown_address(path)
    try:
        return str(path.relative_to(Path.cwd()))
    except ValueError:
        return str(path)


def same_file(first: Path, second: Path) -> bool:
    try:
        return first.samefile(second)
    except OSError:
        return False


def natural_order(path: Path) -> list[str | int]:
    """A sort key that puts 2.npy before 10.npy."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split("([0-9]+)", path.as_posix()))]


def config_path(given: Path | None, cwd: Path) -> Path:
    located = locate(str(given or FILE_NAME), cwd.absolute())
    return located / FILE_NAME if located.is_dir() else located
