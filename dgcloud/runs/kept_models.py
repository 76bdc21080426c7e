"""Copies of the models that git does not hold, so that a later version can take turns with an earlier one.

They are in the cache, and not among the runs, because teams share their runs.
"""

import hashlib
import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

from dgcloud.cache import cache_folder
from dgcloud.clock import DAY_SECS
from dgcloud.errors import UsageError
from dgcloud.store.ancestry import has_uncommitted, is_tracked
from dgcloud.suite.addresses.address import is_fetched
from dgcloud.suite.config.paths import shown
from dgcloud.suite.config.reading import Config
from dgcloud.suite.generation.tokenisers import tokeniser_file
from dgcloud.suite.identity import known_fingerprint
from dgcloud.suite.model import Model
from dgcloud.suite.models.model_files import companions
from dgcloud.suite.suite import Suite

_KEPT_VERSIONS = 3
"""The last used. A baseline is used by every run, so no number of failing versions pushes it out."""
_KEPT_SECS = 30 * DAY_SECS


def keep_models(suite: Suite, *, gated: bool) -> None:
    """Copies those that a later run may be held against. Without room for one, a change to it is inconclusive."""
    if suite.experiment or suite.request.loaded:
        return
    for model in {model.plain_name: model for model in suite.models}.values():
        if (gated or model.written.place) and not model.table.baseline:
            _keep(model, suite.config)


def kept_file(model: Model, config: Config, fingerprint: str | None) -> Path | None:
    """Finds the copy of an earlier version, where that differs from today's in nothing but its files."""
    file = model.written.table.file
    if not (fingerprint and fingerprint.isalnum()):
        return None
    copy = _versions_folder(model, config) / fingerprint / file.name
    if not copy.is_file() or known_fingerprint(model.written.with_keys(file=copy), config) != fingerprint:
        return None
    with suppress(OSError):
        os.utime(copy.parent)
    return copy


def _keep(model: Model, config: Config) -> None:
    if _is_in_git(model, config) or not (fingerprint := known_fingerprint(model.written, config)):
        return
    folder = _versions_folder(model, config) / fingerprint
    with suppress(OSError, UsageError):
        if folder.is_dir():
            os.utime(folder)
            return
        _copy(model, folder)
        _forget_old(folder.parent)


def _is_in_git(model: Model, config: Config) -> bool:
    """An address is as good as the file, once the configuration that names it is committed."""
    file = model.written.table.file
    if not is_fetched(file):
        return is_tracked(file)
    path = config.path if model.written.place else None
    return path is not None and is_tracked(path) and not has_uncommitted(path.parent, [path])


def _versions_folder(model: Model, config: Config) -> Path:
    file = model.written.table.file
    key = f"{config.path} {model.plain_name}" if is_fetched(file) else file.absolute()  # Each hash has its own path.
    return cache_folder() / "models" / hashlib.sha256(os.fsencode(key)).hexdigest()[:16]


def _copy(model: Model, folder: Path) -> None:
    file = model.written.table.file
    beside = map(file.with_name, (*model.format.settings_files, *model.format.candidate_files))
    sources = {each.name: each for each in (file, *beside, tokeniser_file(file)) if each and each.is_file()}
    sources |= companions(file, model.format, shown(file))
    partial = folder.with_name(f".{os.urandom(6).hex()}")
    try:
        partial.mkdir(mode=0o700, parents=True)
        for name, source in sources.items():
            (partial / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, partial / name)
        partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _forget_old(versions: Path) -> None:
    surplus = sorted(versions.iterdir(), key=os.path.getmtime)[:-_KEPT_VERSIONS]
    unused = [each for each in versions.parent.glob("*/*") if time.time() - each.stat().st_mtime > _KEPT_SECS]
    for folder in {*surplus, *unused}:
        shutil.rmtree(folder, ignore_errors=True)
