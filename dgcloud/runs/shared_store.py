"""Decides which shared store a command uses, and whether it may write there."""

import os
from collections.abc import Mapping
from pathlib import Path

from dgcloud import ci
from dgcloud.errors import UsageError
from dgcloud.progress import Progress
from dgcloud.schema.settings import HistorySettings, SharedStore
from dgcloud.scratch import scratch_folder
from dgcloud.store.ancestry import default_branch, is_on_default_branch, tracked_at
from dgcloud.store.project import DEFAULT_CONFIG, Project
from dgcloud.suite.config import confinement
from dgcloud.suite.config.places import ConfigText, Place
from dgcloud.suite.config.validation import validated

VARIABLE = "DGCLOUD_HISTORY"
READ_ONLY_VARIABLE = "DGCLOUD_HISTORY_READ_ONLY"

_NO_STORE = "none"
_PLACEHOLDERS = (".gitignore", ".gitkeep")


def shared_store(
    project: Project, environ: Mapping[str, str], progress: Progress, against: str | None = None
) -> SharedStore | None:
    """The variable's, or else the configuration's. A pull request gets its base's, and may only read."""
    is_pull_request = confinement.is_untrusted(environ)
    # This also finds one on a CI service whose variables are not known here.
    is_pull_request |= against is not None and not is_on_default_branch(project.folder)
    if is_pull_request:
        _refuse_committed(project, project.store.root)
    given = environ.get(VARIABLE, "").strip()
    if given == _NO_STORE:
        return None
    config = project.config if project.config.suffix.lower() != ".json" else project.folder / DEFAULT_CONFIG
    address = _address(given, project.folder, VARIABLE) if given else _configured(config, config.parent)
    if is_pull_request and not given:
        bases = ci.base_revisions(environ, against, default_branch(project.folder))
        address = _of_base(config, address, bases, progress)
    if address is None:
        return None
    if is_pull_request:
        _refuse_committed(project, Path(address))
        return SharedStore(address=address, access="pull_request")
    return SharedStore(address=address, access="read" if ci.is_set(environ, READ_ONLY_VARIABLE) else "write")


def as_allowed_now(shared: SharedStore | None, folder: Path, environ: Mapping[str, str]) -> SharedStore | None:
    """A run's own store, for a later process: its variables override the address, and can only narrow the access."""
    given = environ.get(VARIABLE, "").strip()
    if shared is None or given == _NO_STORE:
        return None
    address = _address(given, folder, VARIABLE) if given else shared.address
    if shared.access == "write" and (confinement.is_untrusted(environ) or ci.is_set(environ, READ_ONLY_VARIABLE)):
        return SharedStore(address=address, access="read")
    return SharedStore(address=address, access=shared.access)


def _address(written: str, folder: Path, source: object) -> str:
    """One spelling for each store, which for a folder is its absolute path."""
    if "://" not in written and written.isprintable():
        return os.path.normpath(folder / os.path.expanduser(written))  # noqa: PTH111 - the method raises for ~nobody.
    from dgcloud.buckets import Address  # Slow to import.

    try:
        return str(Address.parse(written)).rstrip("/")
    except UsageError as error:
        raise UsageError(f"{source}: {error.cause}", f"{error.remedy} Or name a folder.") from None


def _configured(file: Path | None, folder: Path) -> str | None:
    """Reads `[history]` alone, so that a mistake in another table does not hide the stored runs."""
    if file is None or not file.is_file():
        return None
    text = ConfigText.read(file)
    if "history" not in text.text:
        return None
    place = Place(text).at("history")
    written = validated(HistorySettings, text.parse().get("history", {}), place).store
    return _address(written, folder, place.at("store")) if written not in (None, _NO_STORE) else None


def _of_base(config: Path, own_address: str | None, bases: list[str], progress: Progress) -> str | None:
    from dgcloud.suite.models.revisions import Revision  # It imports numpy, which `history` does without.

    for base in bases:
        with scratch_folder() as scratch:
            try:
                revision = Revision(base, scratch)
                if revision.commit(config) is None:
                    break
                address = _configured(revision.file(config), config.parent)
            except UsageError:  # It was not fetched, or this branch is what mends it.
                continue
        if address != own_address:
            progress.warning(f"A pull request cannot change history.store, so it is taken from {base}.")
        return address
    if own_address is None:
        return None
    raise UsageError(
        "A pull request cannot choose the shared history, and git has no base revision whose history.store to use.",
        f"Set {VARIABLE} in the workflow, or fetch the base branch.",
    )


def _refuse_committed(project: Project, folder: Path) -> None:
    """Files in the place of the stored runs would let a pull request write the history that judges it."""
    files = tracked_at(folder) if folder.is_relative_to(project.folder) else []
    if any(Path(file).name not in _PLACEHOLDERS for file in files):
        raise UsageError(
            f"{folder} is committed, so a pull request could forge the history that judges it.",
            "Remove it from git with `git rm -r --cached`, and add it to .gitignore.",
        )
