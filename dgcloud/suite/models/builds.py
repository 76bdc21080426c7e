"""Checks the builds that the configuration names for a runtime that has no default one."""

from pathlib import Path

from dgcloud.apk.builds import for_host, for_phones
from dgcloud.errors import UsageError
from dgcloud.suite.config.paths import shown
from dgcloud.suite.model import Model


class Builds:
    """Installs each build for this computer once."""

    def __init__(self) -> None:
        self._installed: dict[Path, str] = {}

    def on_host(self, model: Model) -> str | None:
        """Returns the digest of the model's `host` build. None if this computer has none."""
        host = model.library.settings.host
        if host is None or not host.exists():
            return None
        if host not in self._installed:
            label = f"The `host` build {shown(host)}"
            if for_phones.is_for_android(host):
                raise UsageError(f"{label} is for Android.", for_host.DOWNLOAD)
            self._installed[host] = for_host.install(host, label)
        return self._installed[host]


def lacking_host(model: Model, label: str) -> UsageError:
    host = model.library.settings.host
    lack = f"{shown(host)} does not exist" if host else "none is named"
    return UsageError(f"{label} needs a build of {model.runtime} for this computer, and {lack}.", for_host.DOWNLOAD)


def check_archive(model: Model, label: str) -> None:
    """Raises `UsageError` unless the model's `archive` could run it on a phone."""
    archive = model.library.settings.archive
    if archive is None:
        raise UsageError(f"{label} needs an Android build of {model.runtime}, and none is named.", for_phones.DOWNLOAD)
    for_phones.as_aar(archive, f"The `archive` {shown(archive)}")
    architecture = model.format.architecture(model.table.file)
    if architecture and model.table.preflight and not for_phones.knows_architecture(archive, architecture):
        raise UsageError(
            f"{label} is of the architecture '{architecture}', which {shown(archive)} does not know.",
            "Name a newer build.",
        )
