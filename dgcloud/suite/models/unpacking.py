"""Copies of many revisions' files, of which only a few are on disk at a time, and each content once."""

import os
import re
import shutil
from collections.abc import Collection
from pathlib import Path

from dgcloud.suite.models.commits import Commit
from dgcloud.suite.models.revisions import Revision

_CONTENTS_FOLDER = "contents"


class UnpackedRevision(Revision):
    """Copies every file, because a search may take hours, during which the working tree may change.

    Models go to a folder named for the commit, and data to one named for its content, which commits share.
    """

    def __init__(self, commit: str, scratch: Path) -> None:
        super().__init__(commit, scratch / commit)
        self._shared = scratch
        self._copied: list[tuple[Commit, str]] = []

    @property
    def folders(self) -> set[Path]:
        return {commit.copies.parent for commit, _ in self._copied}

    def _data_in_git(self, path: Path) -> Path | None:
        self.asked.append(path)
        commit = self._commit_for(path)
        if commit is None:
            return None
        name = commit.name_of(path)
        copies = self._shared / commit.content_id(name) / commit.copies.name
        return self._copy(commit.copying_to(copies), name)

    def copy_again(self) -> None:
        """Puts back each copy that has been removed."""
        for commit, name in self._copied:
            super()._copy(commit, name)

    def without_scratch(self, message: str) -> str:
        return without_scratch(message, self._shared)

    def _holds(self, path: Path) -> bool:
        return False

    def _copy(self, commit: Commit, name: str, *, only_file: bool = False) -> Path | None:
        copy = super()._copy(commit, name, only_file=only_file)
        if copy:
            self._copied.append((commit, name))
        return copy

    def _new_commit(self, root: Path, commit: str, copies: Path) -> Commit:
        contents = self._shared / _CONTENTS_FOLDER
        contents.mkdir(exist_ok=True)
        return Commit(root, commit, self.ref, copies, contents)


def keep_only(revisions: Collection[UnpackedRevision], scratch: Path) -> None:
    """Removes the copies of all other revisions."""
    contents = scratch / _CONTENTS_FOLDER
    wanted = {contents}.union(*(revision.folders for revision in revisions))
    for folder in set(scratch.iterdir()) - wanted:
        shutil.rmtree(folder, ignore_errors=True)
    for content in contents.glob("*"):
        if content.stat().st_nlink == 1:
            content.unlink()


def without_scratch(message: str, scratch: Path) -> str:
    """Names each copy by its path in the repository."""
    return re.sub(re.escape(os.fspath(scratch)) + r"[/\\][0-9a-f]+[/\\]\d+[/\\]", "", message)
