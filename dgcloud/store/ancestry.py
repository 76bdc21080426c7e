"""What git can tell of the commits at which runs were made."""

import re
import subprocess
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from pathlib import Path

from dgcloud.schema.results import Checkout
from dgcloud.schema.trends import Commit

_TIMEOUT_SECS = 60
_MOST_COMMITS = 50
_BRANCH_VARIABLES = ("GITHUB_HEAD_REF", "GITHUB_REF_NAME", "CI_COMMIT_REF_NAME")
_DEFAULT_BRANCHES = ("origin/HEAD", "origin/main", "origin/master", "main", "master")
_STATUS = ("--no-optional-locks", "--literal-pathspecs", "status", "--porcelain", "--untracked-files=no")
_HASH = re.compile(r"[0-9a-f]{40,64}")


def head_commit(folder: Path) -> str | None:
    answer = _ask(folder, "rev-parse", "--verify", "--quiet", "HEAD")
    return answer.strip() if answer else None


def has_uncommitted(folder: Path, files: Sequence[Path]) -> bool:
    """Whether git tracks any of the files, and has another version of it."""
    inside = [str(file) for file in files if file.is_relative_to(folder)]
    return bool(inside and _ask(folder, *_STATUS, "--", *inside))


def differs_from(folder: Path, commit: str, files: Sequence[Path]) -> bool:
    """Whether git knows the commit, and it has another version of any of the files."""
    inside = [str(file) for file in files if file.is_relative_to(folder)]
    if not (inside and _HASH.fullmatch(commit)):
        return False
    return bool(
        _ask(folder, "--no-optional-locks", "--literal-pathspecs", "diff", "--name-only", commit, "--", *inside)
    )


def is_clean(folder: Path) -> bool:
    """Whether every file that the repository tracks is as HEAD has it. False where git does not answer."""
    return _ask(folder, *_STATUS) == ""


def checkout_of(folder: Path) -> Checkout | None:
    prefix = _ask(folder, "rev-parse", "--show-prefix")
    if prefix is None:
        return None
    # Only the last word: the rest differs between SSH and HTTPS, and may hold a token.
    address = (_ask(folder, "config", "--get", "remote.origin.url") or "").strip().lower()
    name = re.search(r"[/:]([\w.-]+?)(\.git)?/*$", address.partition("?")[0])
    return Checkout(repository=name[1] if name else None, folder=prefix.removesuffix("\n"))


def objects_among(folder: Path, names: Set[str]) -> set[str]:
    """Those of the names, such as COMMIT:PATH, that git has an object for."""
    asked = [name for name in names if name.isprintable()]
    if not asked:
        return set()
    answer = _ask(folder, "cat-file", "--batch-check=%(objecttype)", given="".join(f"{name}\n" for name in asked))
    return {name for name, line in zip(asked, (answer or "").splitlines(), strict=False) if line.isalpha()}


def is_tracked(file: Path) -> bool:
    return bool(_ask(file.parent, "--literal-pathspecs", "ls-files", "--", file.name))


def tracked_at(path: Path) -> list[str]:
    """The files that git holds at or under a path, in any letter case, which a file system may ignore."""
    return (_ask(path.parent, "ls-files", "-z", "--", f":(literal,icase){path.name}") or "").split("\0")[:-1]


def merge_base(folder: Path, first: str, second: str) -> str | None:
    return (_ask(folder, "merge-base", "--end-of-options", first, second) or "").strip() or None


def commits_between(folder: Path, before: str, last: str) -> list[Commit]:
    """The latest of the commits that `last` has and `before` lacks, newest first. None if git lacks either."""
    if not (_HASH.fullmatch(before) and _HASH.fullmatch(last)):
        return []
    options = ["-z", "--no-show-signature", "--format=%H%n%an%n%s", f"--max-count={_MOST_COMMITS}"]
    entries = (_ask(folder, "log", *options, f"{before}..{last}", "--") or "").split("\0")
    fields = [entry.split("\n", 2) for entry in entries if entry]
    return [Commit(hash=hash_, author=author, subject=subject) for hash_, author, subject in fields]


def branch_point(folder: Path) -> str | None:
    """The commit at which HEAD left the default branch."""
    return next(filter(None, (merge_base(folder, branch, "HEAD") for branch in _DEFAULT_BRANCHES)), None)


def default_branch(folder: Path) -> str | None:
    return next((name for name in _DEFAULT_BRANCHES if _ask(folder, "rev-parse", "--verify", "--quiet", name)), None)


def is_on_default_branch(folder: Path) -> bool:
    """Whether the default branch has HEAD."""
    return branch_point(folder) == head_commit(folder)


def branch_name(folder: Path, environ: Mapping[str, str]) -> str | None:
    """CI checks out no branch, but names it."""
    answer = _ask(folder, "symbolic-ref", "--quiet", "--short", "HEAD")
    names = [(answer or "").strip(), *(environ.get(variable) for variable in _BRANCH_VARIABLES)]
    return next((name for name in names if name and name.isprintable()), None)


@dataclass(frozen=True)
class Places:
    foreign: Set[str] = frozenset()
    """The commits that are known to be neither the tip nor an ancestor of it."""
    unknown: Set[str] = frozenset()
    """Those that a shallow clone cannot place."""


def place_commits(folder: Path, tip: str | None, commits: Iterable[str | None]) -> Places:
    doubtful = {commit for commit in commits if commit and commit != tip and _HASH.fullmatch(commit)}
    if not doubtful or tip is None or not _HASH.fullmatch(tip):
        return Places()
    ancestors = _ask(folder, "rev-list", tip)
    if ancestors is None:
        return Places()
    doubtful -= set(ancestors.split())
    if not doubtful or (_ask(folder, "rev-parse", "--is-shallow-repository") or "").strip() == "false":
        return Places(foreign=doubtful)
    # A shallow clone lacks most ancestors, so only a commit that is seen to fork from the tip's line is ruled out.
    forked = {commit for commit in objects_among(folder, doubtful) if _ask(folder, "merge-base", tip, commit)}
    return Places(foreign=forked, unknown=doubtful - forked)


def _ask(folder: Path, *arguments: str, given: str = "") -> str | None:
    """None without git, without a repository, or where git has no answer."""
    try:
        done = subprocess.run(
            ["git", *arguments],
            cwd=folder,
            input=given,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_TIMEOUT_SECS,
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout if done.returncode == 0 else None
