"""The folder of acceptances beside a configuration. Each model has a file of its own, so that branches merge."""

import hashlib
import json
import re
from pathlib import Path

from dgcloud import atomic
from dgcloud.errors import UsageError
from dgcloud.schema.acceptance import Acceptance
from dgcloud.store.committed import read_committed
from dgcloud.store.project import Project

_LONGEST_STEM = 60


def acceptances_folder(project: Project) -> Path:
    return project.config.with_name(f"{project.config.stem}-accepted")


def read_acceptances(folder: Path) -> dict[str, Acceptance]:
    """By the model's name. A damaged file is an error, because a gate that ignored it would use another baseline."""
    acceptances: dict[str, Acceptance] = {}
    for path in sorted(folder.glob("[!.]*.json")):
        acceptance = read_committed(Acceptance, path, "Restore it from version control, or run `dgcloud accept` again.")
        other = acceptances.get(acceptance.model)
        if other is None or other.accepted_at < acceptance.accepted_at:
            acceptances[acceptance.model] = acceptance
    return acceptances


def write_acceptance(project: Project, acceptance: Acceptance) -> Path:
    folder = acceptances_folder(project)
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is not a folder, so no acceptance can be written there.", "Move it away.")
    path = folder / f"{_file_stem(acceptance.model)}.json"
    first = {"format": acceptance.format, "model": acceptance.model}
    ordered = first | acceptance.model_dump(exclude_none=True, exclude_defaults=True)
    atomic.write(path, json.dumps(ordered, indent=2, ensure_ascii=False) + "\n")
    return path


def _file_stem(model: str) -> str:
    """A name that every file system keeps apart from every other model's."""
    is_reserved = re.fullmatch(r"con|prn|aux|nul|(com|lpt)\d", model)  # On Windows.
    if re.fullmatch(rf"[a-z0-9][a-z0-9_-]{{0,{_LONGEST_STEM}}}", model) and not is_reserved:
        return model
    readable = re.sub(r"[^a-z0-9_-]+", "-", model.lower()).strip("-")[:_LONGEST_STEM] or "model"
    return f"{readable}-{hashlib.sha256(model.encode()).hexdigest()[:8]}"
