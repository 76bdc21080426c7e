"""Which files may be read. What a configuration names is packed and uploaded, and a pull request can edit it."""

import os
from collections.abc import Mapping
from pathlib import Path

from dgcloud.cache import cache_folder
from dgcloud.ci import is_pull_request
from dgcloud.errors import UsageError
from dgcloud.farms.registry import credential_files
from dgcloud.suite.addresses.address import is_fetched

VARIABLE = "DGCLOUD_CONFINE_TO"

_SYSTEM_FOLDERS = ("/dev", "/proc", "/sys")
_SHARED_MEMORY = "/dev/shm"  # Ordinary files, and a common TMPDIR.


def is_untrusted(environ: Mapping[str, str] = os.environ) -> bool:
    """Whether the configuration may be a pull request's."""
    return bool(environ.get(VARIABLE)) or is_pull_request(environ)


def check_named(path: Path, label: str) -> None:
    """For a path in a configuration, whether or not it exists. `label` is how the message names it."""
    _refuse_system_file(path, label)
    if is_fetched(_as_written(path)):  # It would be taken for a file that no revision can change.
        raise UsageError(f"{label} lies among the fetched files in dgcloud's cache.", "Name it by its address.")
    if folder := _confining_folder():
        _confine(path, folder, label)


def check_executed(build: Path, label: str) -> None:
    """For a folder of code that this computer will run. The rule is reversed: a pull request must not supply it."""
    _refuse_system_file(build, label)
    folder = _confining_folder()
    if folder is None:
        return
    spellings = (_as_written(build), _real(build))
    if any(path.is_relative_to(folder) or folder.is_relative_to(path) for path in spellings):
        raise UsageError(
            f"{label} is code that would run on this computer, so {VARIABLE} forbids it in or around {folder}.",
            "Install the build elsewhere, such as in the runner's temporary folder.",
        )


def check_reached(path: Path, named: Path, label: str) -> None:
    """For a file that `named` brings with it: a member of a folder or a pattern, or a model's external data.

    Where `named` lies outside the folder, it came from the command line, or is a copy that `--against` made.
    """
    _refuse_system_file(path, label)
    folder = _confining_folder()
    if folder and _real(named).is_relative_to(folder):
        _confine(path, folder, label)


def check_argument(path: Path, label: str) -> None:
    """The command line is the user's own and may name any file, but a link inside the folder is not."""
    if os.path.isfile(path):  # noqa: PTH113 - Path.is_file raises for an impossible name.
        _refuse_system_file(_real(path), label)
    folder = _confining_folder()
    if folder and any(_real(parent).is_relative_to(folder) for parent in _as_written(path).parents):
        _confine(path, folder, label)


def _confining_folder() -> Path | None:
    given = os.environ.get(VARIABLE)
    if not given:
        return None
    if not Path(given).is_dir():
        raise UsageError(f"{VARIABLE} is {given}, which is not a folder.", "Name the checkout's folder, or unset it.")
    return _real(Path(given))


def _confine(path: Path, folder: Path, label: str) -> None:
    real = _real(path)
    if not real.is_relative_to(folder):
        raise UsageError(f"{label} leads outside {folder}, which {VARIABLE} forbids.", "Put the file itself in there.")
    # actions/checkout keeps its token in .git/config.
    in_git_folder = any(part.casefold() == ".git" for part in real.relative_to(folder).parts)
    if in_git_folder or _is_credential(real):
        raise UsageError(f"{label} may hold credentials, so {VARIABLE} forbids it.", "Name another file.")


def _is_credential(path: Path) -> bool:
    if path.is_relative_to(_real(cache_folder() / "keys")):  # GitLab caches nothing outside the checkout.
        return True
    for variable in (*credential_files(), "DGCLOUD_KEYSTORE"):
        credential = os.environ.get(variable, "")
        if os.path.exists(credential) and os.path.exists(path) and path.samefile(credential):  # noqa: PTH110
            return True
    return False


def _refuse_system_file(path: Path, label: str) -> None:
    for spelling in (_as_written(path), _real(path)):
        in_system_folder = any(spelling.is_relative_to(folder) for folder in _SYSTEM_FOLDERS)
        if in_system_folder and not spelling.is_relative_to(_SHARED_MEMORY):
            raise UsageError(f"{label} is a device or a file of the system.", "Name an ordinary file.")


def _as_written(path: Path) -> Path:
    return Path(os.path.normpath(path.absolute()))


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # Path.resolve raises for a loop of links.
