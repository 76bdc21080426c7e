"""Finds files as they were at a git revision, without touching the working tree."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from dgcloud.errors import InfrastructureError, UsageError
from dgcloud.suite.addresses.address import is_fetched
from dgcloud.suite.addresses.fetching import Fetcher
from dgcloud.suite.addresses.remote import Remote
from dgcloud.suite.config.paths import shown
from dgcloud.suite.data.tensor_files import expand
from dgcloud.suite.generation.tokenisers import tokeniser_places
from dgcloud.suite.models.commits import Commit, NotInGit, complaint, git, resolve, resolve_base
from dgcloud.suite.models.formats import detect


class Revision:
    """`ref`, in whichever repository holds a path. Each method takes a path of the working tree."""

    def __init__(self, ref: str, scratch: Path, *, from_merge_base: bool = False) -> None:
        self.ref = ref
        self._resolve = resolve_base if from_merge_base else resolve
        self._scratch = scratch
        self._by_folder: dict[Path, Commit | None] = {}
        self._by_root: dict[Path, Commit] = {}
        self._models: dict[Path, Path | None] = {}
        self._data: dict[Path, Path | None] = {}
        self._remotes: dict[Path, Callable[[], Path]] = {}
        self.asked: list[Path] = []
        """Every path that was sought, whether or not the revision has it."""

    def add_remotes(self, remotes: Mapping[Path, Remote], fetcher: Fetcher) -> None:
        """Notes the addresses in the revision's configuration.

        The revision has a fetched file only if its own configuration names that address with that hash.
        """
        self._remotes |= {path: partial(fetcher.fetch, remote, is_earlier=True) for path, remote in remotes.items()}

    def _fetched(self, path: Path) -> Path | None:
        try:
            return self._remotes[path]() if path in self._remotes else None
        except InfrastructureError as error:
            raise InfrastructureError(f"At {self.ref}: {error.cause}", error.remedy) from error

    def model(self, path: Path) -> Path | None:
        """Returns the revision's model with its companions beside it: `path` itself if none has changed, else a copy.

        None if the revision has no such file.
        """
        if is_fetched(path):
            return self._fetched(path)
        if self._commit_for(path) is None:
            reason = complaint(git(_existing_folder(path), "rev-parse", "--show-toplevel"))
            raise NotInGit(
                f"--against: git finds no repository around {shown(path)}: {reason}",
                "Commit the model, or name its baseline with --baseline FILE.",
            )
        if path not in self._models:
            self._models[path] = path if self.holds_model(path) else self._copy_model(path)
        return self._models[path]

    def data(self, path: Path) -> Path | None:
        """Does as `model` for a file, a folder of files, or a pattern with `*`."""
        if is_fetched(path):
            return self._fetched(path)
        if path not in self._data:
            self._data[path] = self._data_in_git(path)
        return self._data[path]

    def _data_in_git(self, path: Path) -> Path | None:
        return path if self._holds(path) else self._copy_data(path)

    def file(self, path: Path) -> Path | None:
        """Copies one file. None if the revision has no such file."""
        self.asked.append(path)
        commit = self._commit_for(path)
        return self._copy(commit, commit.name_of(path), only_file=True) if commit else None

    def commit(self, path: Path) -> str | None:
        """The revision's hash in the repository that holds a path."""
        commit = self._commit_for(path)
        return commit.hash if commit else None

    def is_head(self, path: Path) -> bool:
        commit = self._commit_for(path)
        return commit is not None and commit.is_head

    def holds_text(self, path: Path) -> bool:
        """Whether both have the same lines in a file, or both lack it. git may have changed the line ends."""
        return _lines(self.file(path)) == _lines(path)

    def holds_model(self, path: Path) -> bool:
        """Whether the working tree has the model and its companions just as the revision does. Nothing is copied."""
        if is_fetched(path):
            return path in self._remotes
        if path in self._models:
            return self._models[path] == path
        if not (path.is_file() and self._holds(path)):
            return False
        try:
            return all(self._holds(each) or self._both_lack(each) for each in _beside(path, path, shown(path)))
        except UsageError:
            return False

    def _holds(self, path: Path) -> bool:
        commit = self._commit_for(path)
        if commit is None:
            return False
        try:
            return commit.holds(path, expand(path, shown(path)))
        except UsageError:  # A folder or a pattern has no files today.
            return False

    def _both_lack(self, path: Path) -> bool:
        commit = self._commit_for(path)
        is_here = any(path.parent.glob(path.name)) if "*" in path.name else path.exists()
        return commit is not None and not is_here and commit.lacks(commit.name_of(path))

    def _copy_model(self, path: Path) -> Path | None:
        copy = self.file(path)
        if copy:
            for companion in _beside(path, copy, f"{shown(path)} at {self.ref}"):
                self._copy_data(companion)
        return copy

    def _copy_data(self, path: Path) -> Path | None:
        self.asked.append(path)
        commit = self._commit_for(path)
        if commit is None:
            return None
        return self._copy(commit, commit.name_of(path))

    def _copy(self, commit: Commit, name: str, *, only_file: bool = False) -> Path | None:
        return commit.copy_file(name) or (None if only_file else commit.copy_many(name))

    def object_ids(self, paths: Sequence[Path]) -> list[str | None]:
        """Returns git's id for each path. Equal ids stand for equal content. A pattern has its folder's."""
        ids = []
        for path in paths:
            commit = self._commit_for(path)
            ids.append(commit.object_id(commit.name_of(path)) if commit else None)
        return ids

    def earlier_path(self, path: Path) -> Path | None:
        """Where a file was before it was moved, as far as git can tell."""
        commit = self._commit_for(path)
        return commit.renamed_from(commit.name_of(path)) if commit else None

    def deleted_like(self, path: Path) -> list[Path]:
        """The files with this one's suffix that the revision has, and the working tree lacks."""
        commit = self._commit_for(path)
        if commit is None:
            return []
        return [each for each in commit.deleted() if each.suffix == path.suffix]

    def ignores(self, path: Path) -> bool:
        if is_fetched(path):
            return False
        return path.exists() and git(path.parent, "check-ignore", "--quiet", "--", f"./{path.name}").returncode == 0

    def without_scratch(self, message: str) -> str:
        """Names each copy by its path in the repository."""
        for commit in self._by_root.values():
            message = message.replace(f"{commit.copies}{os.sep}", "")
        return message

    def _commit_for(self, path: Path) -> Commit | None:
        if is_fetched(path):  # The cache may lie in a repository.
            return None
        folder = _existing_folder(path)
        if folder not in self._by_folder:
            self._by_folder[folder] = self._open(folder)
        return self._by_folder[folder]

    def _open(self, folder: Path) -> Commit | None:
        roots = git(folder, "rev-parse", "--show-toplevel", "--show-superproject-working-tree")
        if roots.returncode:
            return None
        root, *outer = map(Path, os.fsdecode(roots.stdout).splitlines())
        if root not in self._by_root:
            commit = self._submodule_commit(root, outer[0]) if outer else None
            commit = commit or self._resolve(root, self.ref)
            self._by_root[root] = self._new_commit(root, commit, self._scratch / str(len(self._by_root)))
        return self._by_root[root]

    def _new_commit(self, root: Path, commit: str, copies: Path) -> Commit:
        return Commit(root, commit, self.ref, copies)

    def _submodule_commit(self, root: Path, outer: Path) -> str | None:
        """Finds a submodule's commit at the revision.

        The ref is the outer repository's, unless the command is run inside the submodule.
        """
        if Path.cwd().resolve().is_relative_to(root.resolve()):
            return None
        name = root.relative_to(outer).as_posix()
        recorded = git(outer, "rev-parse", "--verify", "--quiet", f"{self._resolve(outer, self.ref)}:{name}")
        return resolve(root, recorded.stdout.decode().strip()) if recorded.returncode == 0 else None


def _lines(path: Path | None) -> list[bytes] | None:
    return path.read_bytes().splitlines() if path and path.is_file() else None


def _beside(path: Path, model: Path, label: str) -> Iterator[Path]:
    """Yields the files and patterns beside `path` that may be read with it. `model` is it, or its copy."""
    file_format = detect(model, label)
    yield from map(path.with_name, (*file_format.settings_files, *file_format.candidate_files))
    yield from tokeniser_places(path)
    for location in file_format.external_data(model, label):
        yield path.parent / location


def _existing_folder(path: Path) -> Path:
    return next(parent for parent in Path(os.path.normpath(path)).parents if parent.is_dir())
