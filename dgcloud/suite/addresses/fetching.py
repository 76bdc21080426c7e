"""Makes a remote's path lead to its files, from the cache where that has them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from dgcloud import disk
from dgcloud.errors import DgcloudError, InfrastructureError, UsageError
from dgcloud.progress import Progress
from dgcloud.suite.addresses import folders
from dgcloud.suite.addresses.address import Address
from dgcloud.suite.addresses.remote import Remote, Source, hash_command
from dgcloud.suite.config import confinement

if TYPE_CHECKING:
    from dgcloud.suite.addresses.downloading import Downloader


class Fetcher:
    """Serves one command."""

    def __init__(self, progress: Progress | None = None) -> None:
        self._progress = progress or Progress()
        self._ready: set[tuple[Path, bool]] = set()
        self._failures: dict[Source, DgcloudError] = {}

    @cached_property
    def downloader(self) -> "Downloader":
        from dgcloud.suite.addresses.downloading import Downloader  # It needs httpx, which a warm cache does not.

        return Downloader(self._progress)

    def fetch(self, remote: Remote, *, is_earlier: bool = False) -> Path:
        """Returns `remote.path`.

        Each of today's addresses must have given its content once. Otherwise, a new address with the old hash left
        beside it would pass as the old model. An earlier revision's address may since have gone, or been written
        over, so its hash is enough.
        """
        if (remote.folder, is_earlier) not in self._ready:
            with _locked(remote):
                for file, source in folders.files_of(remote).items():
                    with naming(source.address, remote.where):
                        self._supply(file, source, remote, is_earlier)
                if remote.member is not None:
                    with naming(remote.source.address, remote.where):
                        folders.unpack_if_needed(remote)
            self._ready.add((remote.folder, is_earlier))
        return remote.path

    def _supply(self, file: Path, source: Source, remote: Remote, is_earlier: bool) -> None:
        is_known = is_earlier or folders.was_seen(source)
        if is_known and folders.is_in_place(file, source):
            return
        if not (is_known and folders.has_content(source)):
            self._download(source, remote, is_earlier)
        folders.put_in_place(file, source)

    def _download(self, source: Source, remote: Remote, is_earlier: bool) -> None:
        if source in self._failures:  # Several steps may each try an earlier version, and do without it.
            raise self._failures[source]
        is_untrusted = bool(remote.where) and confinement.is_untrusted()
        try:
            found = self.downloader.download(source.address, source.sha256, public_only=is_untrusted)
            if found != source.sha256:
                raise _wrong_hash(source, None if is_untrusted else found, is_earlier)
        except DgcloudError as error:
            self._failures[source] = error
            raise
        folders.mark_seen(source)
        folders.forget_unused()


def _wrong_hash(source: Source, found: str | None, is_earlier: bool) -> UsageError:
    """Makes the error for a file with another hash.

    A pull request is not told the hash, with which it could have any file that the runner may read.
    """
    cause = f"Its sha256 is {f'{found}, and ' if found else ''}not {source.sha256}."
    if is_earlier:
        return UsageError(
            cause,
            "Put that version back, and give each version an address of its own, such as hf://OWNER/REPO@COMMIT/PATH.",
        )
    return UsageError(
        cause,
        f"Check the address. If the file is meant to have changed, {hash_command(source.address)} gives its hash.",
    )


@contextmanager
def naming(address: Address, where: str = "") -> Iterator[None]:
    """Says in an error which address, and which key, it is about."""
    try:
        yield
    except DgcloudError as error:
        disk.raise_if_no_room(error)
        kind = UsageError if isinstance(error, UsageError) else InfrastructureError
        cause = f"{address} cannot be fetched. {error.cause}"
        raise kind(f"{where}: {cause}" if where else cause, error.remedy) from None


@contextmanager
def _locked(remote: Remote) -> Iterator[None]:
    """Lets one process download while the others wait, and marks the folder as used."""
    from filelock import FileLock

    remote.folder.mkdir(parents=True, exist_ok=True)
    with suppress(OSError):
        os.utime(remote.folder)
    with FileLock(remote.folder / "lock"):
        yield
