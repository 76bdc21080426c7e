"""`dgcloud accept`: signs off models as they are now. It needs no device, no runtime and no stored run."""

import contextlib
import getpass
import os
import subprocess
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from dgcloud.errors import UsageError
from dgcloud.progress import Progress
from dgcloud.schema.acceptance import Acceptance, Accepted, Signature
from dgcloud.scratch import scratch_folder
from dgcloud.store.acceptances import write_acceptance
from dgcloud.store.ancestry import branch_point
from dgcloud.store.project import Project
from dgcloud.store.runs import Store
from dgcloud.suite.config.paths import shown
from dgcloud.suite.identity import named_versions
from dgcloud.suite.models.revisions import Revision

MAX_TEXT_CHARS = 10_000


def accept_models(
    folder: Path,
    models: Sequence[Path | str],
    config: Path | None,
    *,
    reason: str,
    by: str | None,
    now_secs: float,
    progress: Progress | None = None,
) -> Accepted:
    """With no `models`, accepts those that the branch changed. More would undo what other branches make of them."""
    if not isinstance(reason, str) or not reason.strip():
        raise UsageError("An acceptance needs a reason.", 'Say why the change is acceptable: --reason "...".')
    start = None if models else branch_point(folder)
    with scratch_folder() as scratch:
        since = Revision(start, scratch) if start else None
        config_path, versions = named_versions(folder, models, config, since, progress)
    project = Project.of(Store.at(folder), config_path)
    signed = signature(folder, reason, by, now_secs)
    acceptances = [Acceptance.of(facts, signed) for facts in versions]
    files = [shown(write_acceptance(project, acceptance)) for acceptance in acceptances]
    return Accepted(acceptances=acceptances, files=files)


def signature(folder: Path, reason: str | None, by: str | None, now_secs: float) -> Signature:
    """To the millisecond, so that accepting again always makes another acceptance."""
    accepted_at = datetime.fromtimestamp(now_secs, UTC).isoformat(timespec="milliseconds")
    for flag, text in (("--reason", reason), ("--by", by)):
        if text and len(text) > MAX_TEXT_CHARS:
            raise UsageError(f"{flag} is over the limit of {MAX_TEXT_CHARS:,} characters.", "Link to the details.")
    return Signature(accepted_at=accepted_at, accepted_by=by or _author(folder), reason=reason)


def _author(folder: Path) -> str | None:
    """Whoever started the CI job, else git's user, else the login name."""
    for variable in ("GITHUB_ACTOR", "GITLAB_USER_NAME"):
        if name := os.environ.get(variable):
            return name
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        command = ["git", "config", "user.name"]
        done = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8", errors="replace", timeout=5)
        if name := done.stdout.strip():
            return name
    with contextlib.suppress(OSError, KeyError, ImportError):
        return getpass.getuser()
    return None
