"""Downloads a file into the cache, where it is kept once, under its hash."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from dgcloud import buckets
from dgcloud.clock import Clock
from dgcloud.farms.http import retries
from dgcloud.progress import Progress
from dgcloud.scratch import scratch_folder
from dgcloud.suite.addresses import port
from dgcloud.suite.addresses.address import BUCKET_SCHEMES, Address
from dgcloud.suite.addresses.folders import content_file, contents_folder
from dgcloud.suite.addresses.port import Absent, Download
from dgcloud.suite.addresses.web import Web


@dataclass(frozen=True)
class Downloader:
    progress: Progress
    clock: Clock = field(default_factory=Clock)
    environ: Mapping[str, str] = field(default_factory=lambda: os.environ)
    web: Web | None = None

    def download(self, address: Address, wanted: str | None, *, public_only: bool) -> str:
        """Returns the file's sha256. It is not kept if another one is `wanted`."""
        attempt = partial(self._attempt, address, wanted, public_only)
        return retries.retry(attempt, self.clock, retries.BRIEF)

    def _attempt(self, address: Address, wanted: str | None, public_only: bool) -> str:
        contents = contents_folder()
        contents.mkdir(parents=True, exist_ok=True)
        digest = hashlib.sha256()
        with scratch_folder(contents, "partial-") as scratch, self._open(address, public_only) as download:
            if download.size_bytes > port.MAX_BYTES:
                raise port.too_large()
            showing = self.progress.transfer(f"Fetching {address}", download.size_bytes)
            with (scratch / "file").open("wb") as file, showing as advance:

                def take(chunk: bytes) -> None:
                    digest.update(chunk)
                    file.write(chunk)
                    advance(file.tell())
                    if file.tell() > port.MAX_BYTES:
                        raise port.too_large()

                download.read(take)
            if wanted in (None, digest.hexdigest()):
                (scratch / "file").replace(content_file(digest.hexdigest()))
        return digest.hexdigest()

    @contextmanager
    def _open(self, address: Address, public_only: bool) -> Iterator[Download]:
        if address.scheme not in BUCKET_SCHEMES:
            web = self.web or Web(self.environ, self.clock.now_secs)
            with web.open(address, public_only=public_only) as download:
                yield download
            return
        # The runner chose the service's host, and the address only a bucket there.
        place = buckets.Address.parse(address.whole)
        bucket = buckets.open_bucket(place)
        try:
            yield Download(bucket.size_bytes(place.key), partial(bucket.download, place.key))
        except buckets.NoSuchObject as error:
            raise Absent("There is no such file.", error.remedy) from None
