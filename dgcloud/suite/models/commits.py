"""Asks git about commits, and copies their files."""

import errno
import fnmatch
import hashlib
import os
import re
import shutil
import signal
import subprocess
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from dgcloud import disk, hashing
from dgcloud.errors import InfrastructureError, UsageError
from dgcloud.suite.config.paths import same_file
from dgcloud.suite.files import LFS_POINTER

_TIMEOUT_SECS = 1800  # Git LFS may have a large model to download.
MAX_POINTER_BYTES = 1024
_LFS_SPECIFICATION = "https://git-lfs.github.com/spec/v1"
_OBJECT = re.compile(r"([0-9a-f]{40,64}) (blob|tree) (\d+)")
_SHA1_DIGITS = 40
_LINK_MODE = "120000"


class NotInGit(UsageError):
    """git has no such repository, revision or file. Unlike a fault in the revision's files, it is today's to mend."""


class _Member(NamedTuple):
    blob: str
    is_link: bool


class Commit:
    def __init__(self, root: Path, commit: str, ref: str, copies: Path, contents: Path | None = None) -> None:
        """With a folder of `contents`, equal files of all the commits that share it are links to one."""
        self._root, self._commit, self._ref = root, commit, ref
        self.copies, self._contents = copies, contents

    def copying_to(self, copies: Path) -> "Commit":
        return Commit(self._root, self._commit, self._ref, copies, self._contents)

    @property
    def hash(self) -> str:
        return self._commit

    @property
    def is_head(self) -> bool:
        """Whether it is HEAD, under any name but a tag's."""
        head = git(self._root, "rev-parse", "--verify", "--quiet", "HEAD").stdout.decode().strip()
        return head == self._commit and not is_tag(self._root, self._ref)

    def name_of(self, path: Path) -> str:
        """Returns a path's name in the repository.

        As it is written where possible, because a link on the way may have led elsewhere at the revision.
        """
        written = Path(os.path.normpath(path))
        root = next((parent for parent in reversed(written.parents) if same_file(parent, self._root)), None)
        if root:
            return written.relative_to(root).as_posix()
        return (path.parent.resolve() / path.name).relative_to(self._root.resolve()).as_posix()

    def copy_file(self, name: str) -> Path | None:
        answer = self._describe(name)
        described = _OBJECT.match(answer)
        if described is None or described[2] != "blob":
            return None
        target, working = self.copies / name, self._root / name

        def write() -> None:
            if working.is_file() and _is_content_of(answer, working):
                shutil.copyfile(working, target)
            else:
                self._write(described[1], name)

        self._place(described[1], target, write)
        return target

    def _place(self, blob: str, target: Path, write: Callable[[], object]) -> None:
        if target.exists():
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        if self._contents:
            with suppress(OSError):  # It is the first of its content, or the file system has no links.
                target.hardlink_to(self._contents / blob)
                return
        write()
        if self._contents:
            with suppress(OSError):
                (self._contents / blob).hardlink_to(target)

    def holds(self, path: Path, files: Sequence[Path]) -> bool:
        if not all(file.is_file() for file in files):
            return False
        if not path.is_file() and not all(each.is_file() for each in self._working_files(self.name_of(path))):
            return False
        questions = os.fsencode("".join(f"{self._commit}:{self.name_of(file)}\n" for file in files))
        answers = os.fsdecode(self._run("cat-file", "--batch-check", "--follow-symlinks", given=questions)).splitlines()
        return len(answers) == len(files) and all(map(_is_content_of, answers, files))

    def lacks(self, name: str) -> bool:
        return not (self._find(name, "blob") or self._members(name))

    def _working_files(self, name: str) -> list[Path]:
        return [self._root / member for member in self._members(name)]

    def _members(self, name: str) -> dict[str, "_Member"]:
        """The files of a folder or a pattern, by name."""
        folder = _without_pattern(name)
        tree = self._find(folder, "tree")
        if tree is None:
            return {}
        pattern = name.replace("[", "[[]").replace("?", "[?]") if "*" in name else None
        members = {}
        for entry in os.fsdecode(self._run("ls-tree", "-r", "-z", tree)).split("\0")[:-1]:
            facts, _, inner_name = entry.partition("\t")
            mode, _, blob = facts.split()
            member = "/".join(filter(None, (folder, inner_name)))
            if pattern is None or fnmatch.fnmatchcase(member, pattern):
                members[member] = _Member(blob, is_link=mode == _LINK_MODE)
        return members

    def copy_many(self, name: str) -> Path | None:
        members = self._members(name)
        if not members:
            return None
        changed = set(os.fsdecode(self._run("diff", "--name-only", "--no-renames", "-z", self._commit)).split("\0"))
        for member, (blob, _) in members.items():
            working, target = self._root / member, self.copies / member
            # A data set has thousands of files, and git takes two processes for each.
            if member not in changed and working.is_file() and working.resolve() == self._root.resolve() / member:
                self._place(blob, target, partial(shutil.copyfile, working, target))
            else:
                self.copy_file(member)
        return self.copies / name

    def deleted(self) -> list[Path]:
        listing = self._run("diff", "--no-renames", "--diff-filter=D", "--name-only", "-z", self._commit)
        return [self._root / name for name in os.fsdecode(listing).split("\0")[:-1]]

    def renamed_from(self, name: str) -> Path | None:
        listing = self._run("diff", "--find-renames", "--diff-filter=R", "--name-status", "-z", self._commit)
        fields = os.fsdecode(listing).split("\0")
        earlier = dict(zip(fields[2::3], fields[1::3], strict=True)).get(name)
        return self._root / earlier if earlier else None

    def object_id(self, name: str) -> str | None:
        return self._find(_without_pattern(name), "blob", "tree")

    def content_id(self, name: str) -> str:
        """Stands for the content of a file, a folder or a pattern. Unlike a folder's id, it allows for its links."""
        has_links = any(member.is_link for member in self._members(name).values())
        return self._commit if has_links else self.object_id(name) or self._commit

    def _find(self, name: str, *kinds: str) -> str | None:
        described = _OBJECT.match(self._describe(name))
        return described[1] if described and described[2] in kinds else None

    def _describe(self, name: str) -> str:
        question = os.fsencode(f"{self._commit}:{name}\n")
        return os.fsdecode(self._run("cat-file", "--batch-check", "--follow-symlinks", given=question)).strip()

    def _write(self, blob: str, name: str) -> None:
        target = self.copies / name
        with target.open("wb") as file:
            self._run("cat-file", "blob", blob, out=file)
        if target.stat().st_size <= MAX_POINTER_BYTES and (pointer := target.read_bytes()).startswith(LFS_POINTER):
            with target.open("wb") as file:
                done = git(self._root, "lfs", "smudge", "--", name, given=pointer, out=file)
            if done.returncode or (target.stat().st_size == len(pointer) and target.read_bytes() == pointer):
                self._check_room(done)
                target.unlink()
                raise InfrastructureError(
                    f"--against: Git LFS could not supply {name} at {self._ref}: {complaint(done)}",
                    f"Install git-lfs, and run `git lfs fetch origin {self._ref}`.",
                )

    def _check_room(self, done: subprocess.CompletedProcess[bytes]) -> None:
        """Raises if git could not write a copy for lack of room.

        For a git that failed to write a copy. At a file's size limit, it dies without a word.
        """
        is_too_large = -done.returncode == getattr(signal, "SIGXFSZ", None)
        disk.check_after_failure(self.copies, os.strerror(errno.EFBIG) if is_too_large else complaint(done))

    def _run(self, *arguments: str, given: bytes = b"", out: IO[bytes] | None = None) -> bytes:
        done = git(self._root, *arguments, given=given, out=out)
        if done.returncode:
            if out:
                self._check_room(done)
            raise InfrastructureError(f"--against: git failed: {complaint(done)}", f"Fetch {self._ref} in full.")
        return done.stdout


@dataclass(frozen=True)
class LoggedCommit:
    hash: str
    parents: list[str]
    subject: str


def commits_between(folder: Path, good: str, bad: str) -> list[LoggedCommit]:
    """`good`, and then its descendants along the first parents of `bad`, oldest first."""
    inside = git(folder, "rev-parse", "--show-toplevel")
    if inside.returncode:
        raise UsageError(f"git finds no repository here: {complaint(inside)}", "Run this in the models' repository.")
    first, last = (resolve(folder, ref, "bisect") for ref in (good, bad))
    descendants = {commit.hash for commit in _log(folder, "--ancestry-path", f"{first}..{last}")}
    if not descendants:
        raise UsageError(
            f"{bad} does not come after {good}.",
            "Name the older revision first. In a shallow clone, run `git fetch --unshallow`.",
        )
    line = _log(folder, "--first-parent", "--reverse", f"{first}..{last}")
    return [*_log(folder, "--max-count=1", first), *(commit for commit in line if commit.hash in descendants)]


def _log(folder: Path, *arguments: str) -> list[LoggedCommit]:
    done = git(folder, "log", "--no-show-signature", "-z", "--format=%H%n%P%n%s", *arguments, "--")
    if done.returncode:
        raise InfrastructureError(f"git failed: {complaint(done)}", "Fetch both revisions in full.")
    entries = [entry.split("\n", 2) for entry in done.stdout.decode(errors="replace").split("\0")[:-1]]
    return [LoggedCommit(commit, parents.split(), subject) for commit, parents, subject in entries]


def _is_content_of(answer: str, file: Path) -> bool:
    """Whether git's object has this file's content.

    `answer` is git's description of an object, which may be the file itself or its Git LFS pointer.
    """
    described = _OBJECT.fullmatch(answer)
    if described is None:
        return False
    object_id, stored_bytes, size_bytes = described[1], int(described[3]), file.stat().st_size
    algorithm, header = "sha1" if len(object_id) == _SHA1_DIGITS else "sha256", b"blob %d\0" % stored_bytes
    if stored_bytes == size_bytes:
        return object_id == hashing.once(file, ("git", algorithm), lambda: hashing.digest_of(file, algorithm, header))
    if stored_bytes > MAX_POINTER_BYTES:
        return False
    pointer = f"version {_LFS_SPECIFICATION}\noid sha256:{hashing.sha256_of(file)}\nsize {size_bytes}\n"
    return object_id == hashlib.new(algorithm, header + pointer.encode()).hexdigest()


def _without_pattern(name: str) -> str:
    return name.partition("*")[0].rpartition("/")[0] if "*" in name else name


def resolve(root: Path, ref: str, asker: str = "--against") -> str:
    done = git(root, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
    if done.returncode:
        raise NotInGit(
            f"{asker}: git has no revision '{ref}'.",
            "Check the name, and fetch it. In GitHub Actions, give actions/checkout `fetch-depth: 0`, "
            "and write origin/BRANCH. In GitLab, set GIT_DEPTH to 0, and run `git fetch origin BRANCH` first.",
        )
    return done.stdout.decode().strip()


def resolve_base(root: Path, ref: str) -> str:
    """Resolves a branch to where HEAD left it, so that what it gained since is not counted against HEAD.

    A tag, a hash or an expression is taken as it is named.
    """
    commit = resolve(root, ref)
    if ref != "FETCH_HEAD" and not _full_name(root, ref).startswith(("refs/heads/", "refs/remotes/")):
        return commit
    base = git(root, "merge-base", commit, "HEAD")
    if base.returncode == 0:
        return base.stdout.decode().strip()
    # A shallow clone hides a commit's parents from every command but this one.
    is_parent = f"\nparent {commit}\n".encode() in git(root, "cat-file", "commit", "HEAD").stdout
    if is_parent or git(root, "rev-parse", "--is-shallow-repository").stdout.strip() != b"true":
        return commit
    raise NotInGit(
        f"--against: this clone is too shallow to show where HEAD left {ref}.",
        "Run `git fetch --unshallow`. In GitHub Actions, give actions/checkout `fetch-depth: 0`. "
        "In GitLab, set GIT_DEPTH to 0.",
    )


def is_tag(root: Path, ref: str) -> bool:
    return _full_name(root, ref).startswith("refs/tags/")


def has_commit(folder: Path, commit: str) -> bool:
    return git(folder, "cat-file", "-e", "--end-of-options", f"{commit}^{{commit}}").returncode == 0


def commits_touching(folder: Path, paths: Sequence[Path], after: str | None, most: int) -> list[str]:
    """Lists the commits up to HEAD that changed any of the paths, the newest first."""
    root = Path(os.fsdecode(git(folder, "rev-parse", "--show-toplevel").stdout).strip()).resolve()
    inside = [str(path.resolve()) for path in paths if path.resolve().is_relative_to(root)]
    span = f"{after}..HEAD" if after and has_commit(folder, after) else "HEAD"
    done = git(folder, "--literal-pathspecs", "rev-list", f"--max-count={most}", span, "--", *inside)
    return done.stdout.decode().split()


def _full_name(root: Path, ref: str) -> str:
    done = git(root, "rev-parse", "--verify", "--quiet", "--symbolic-full-name", "--end-of-options", ref)
    return os.fsdecode(done.stdout).strip()


def git(
    folder: Path, *arguments: str, given: bytes = b"", out: IO[bytes] | None = None
) -> subprocess.CompletedProcess[bytes]:
    environ = os.environ | {"GIT_TERMINAL_PROMPT": "0", "GIT_LFS_SKIP_SMUDGE": "0"}
    try:
        return subprocess.run(
            ["git", *arguments],
            cwd=folder,
            env=environ,
            input=given,
            stdout=out or subprocess.PIPE,
            stderr=subprocess.PIPE,
            timeout=_TIMEOUT_SECS,
        )
    except FileNotFoundError as error:
        raise InfrastructureError("--against needs git, which is not installed.", "Install git.") from error
    except subprocess.TimeoutExpired as error:
        raise InfrastructureError(f"git did not finish in {_TIMEOUT_SECS} s.", "Check the network.") from error


def complaint(done: subprocess.CompletedProcess[bytes]) -> str:
    """git's first complaint, without any address: a remote's may hold a password or a signature."""
    lines = done.stderr.decode(errors="replace").strip().splitlines() or ["no reason given"]
    line = next((line for line in lines if line.lower().startswith(("fatal", "error"))), lines[0])
    return " ".join("<address>" if "://" in word else word for word in line.split())[:300]
