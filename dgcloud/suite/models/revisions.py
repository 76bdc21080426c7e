"""Takes baselines from a git revision, without touching the working tree."""

import os
import posixpath
import subprocess
from pathlib import Path
from typing import IO

from dgcloud.errors import InfrastructureError, UsageError
from dgcloud.suite.config.paths import shown
from dgcloud.suite.models.formats import LFS_POINTER, detect
from dgcloud.suite.models.model_files import external_data

_TIMEOUT_SECS = 1800  # Git LFS may have a large model to download.
_MAX_LINKS = 8
_MAX_POINTER_BYTES = 1024


def baseline_at(ref: str, path: Path, folder: Path) -> Path | None:
    """The model at `path` as it was at `ref`, copied under `folder` with its external data. None if it is new."""
    top = _git(path.parent, "rev-parse", "--show-toplevel", "--show-prefix")
    if top.returncode:
        raise UsageError(
            f"--against: git finds no repository around {shown(path)}: {_reason(top)}",
            "Commit the model, or name its baseline with --baseline FILE.",
        )
    root, prefix = os.fsdecode(top.stdout).split("\n")[:2]
    revision, name = _Revision(Path(root), ref), prefix + path.name
    copy = folder / path.name
    if not revision.copy(name, copy):
        if _git(path.parent, "check-ignore", "--quiet", "--", f"./{path.name}").returncode == 0:
            raise UsageError(
                f"--against: git ignores {shown(path)}, so no revision holds it.",
                "Name its baseline with --baseline FILE, or with `baseline` in dgcloud.toml.",
            )
        return None
    label = f"{shown(path)} at {ref}"
    for location in external_data(copy, detect(copy, label), label):
        revision.copy(prefix + location, folder / location)
    return copy


class _Revision:
    def __init__(self, root: Path, ref: str) -> None:
        self._root, self._ref = root, ref
        found = _git(root, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
        if found.returncode:
            raise UsageError(
                f"--against: git has no revision '{ref}'.",
                "Check the name, and fetch it. In GitHub Actions, give actions/checkout `fetch-depth: 0`, "
                "and write origin/BRANCH.",
            )
        self._commit = found.stdout.decode().strip()

    def copy(self, name: str, target: Path) -> bool:
        """False if the revision has no such file."""
        for _ in range(_MAX_LINKS):
            listed = self._run("--literal-pathspecs", "ls-tree", self._commit, "--", name).split()
            if listed[1:2] != [b"blob"]:
                return False
            if listed[0] != b"120000":
                self._write(listed[2].decode(), name, target)
                return True
            link = os.fsdecode(self._run("cat-file", "blob", listed[2].decode()))
            name = posixpath.normpath(posixpath.join(posixpath.dirname(name), link))
        return False

    def _write(self, blob: str, name: str, target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("wb") as file:
            self._run("cat-file", "blob", blob, out=file)
        if target.stat().st_size <= _MAX_POINTER_BYTES and (pointer := target.read_bytes()).startswith(LFS_POINTER):
            with target.open("wb") as file:
                done = _git(self._root, "lfs", "smudge", "--", name, given=pointer, out=file)
            if done.returncode or (target.stat().st_size == len(pointer) and target.read_bytes() == pointer):
                raise InfrastructureError(
                    f"--against: Git LFS could not supply {name} at {self._ref}: {_reason(done)}",
                    f"Install git-lfs, and run `git lfs fetch origin {self._ref}`.",
                )

    def _run(self, *arguments: str, out: IO[bytes] | None = None) -> bytes:
        done = _git(self._root, *arguments, out=out)
        if done.returncode:
            raise InfrastructureError(f"--against: git failed: {_reason(done)}", f"Fetch {self._ref} in full.")
        return done.stdout


def _git(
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


def _reason(done: subprocess.CompletedProcess[bytes]) -> str:
    """git's first complaint, without any address: a remote's may hold a password or a signature."""
    lines = done.stderr.decode(errors="replace").strip().splitlines() or ["no reason given"]
    line = next((line for line in lines if line.lower().startswith(("fatal", "error"))), lines[0])
    return " ".join("<address>" if "://" in word else word for word in line.split())[:300]
