"""`dgcloud hash`: downloads what has no hash yet, and finds the files that a model needs beside it."""

import os
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from dgcloud import disk
from dgcloud.buckets import Unreachable
from dgcloud.errors import InfrastructureError, UsageError
from dgcloud.farms.http.retries import HttpError
from dgcloud.schema.base import Document
from dgcloud.suite.addresses import folders
from dgcloud.suite.addresses.address import Address
from dgcloud.suite.addresses.fetching import Fetcher, naming
from dgcloud.suite.addresses.port import Absent
from dgcloud.suite.addresses.remote import HASH_KEY, MEMBER_KEY, Remote, Source, split
from dgcloud.suite.generation.tokenisers import tokeniser_places
from dgcloud.suite.models.formats import detect
from dgcloud.suite.models.formats.port import ModelFormat


class Hashed(Document):
    sha256: str
    companions: dict[str, str]
    """The hash of each, by its path from the model's folder."""
    fragment: str
    """All of it, in the form that follows an address's #."""


def hash_address(written: str, fetcher: Fetcher) -> Hashed:
    """Downloads a file and its companions, and hashes them.

    The files stay in the cache, so that the first run need not fetch them again.
    """
    address, stated = split(written)
    with naming(address):
        remote = Remote(_downloaded(address, fetcher), {}, None, "")
    file = fetcher.fetch(remote)
    companions = {name: source.sha256 for name, source in _companions(file, address, fetcher)}
    member = {MEMBER_KEY: stated[MEMBER_KEY]} if MEMBER_KEY in stated else {}
    pairs = {HASH_KEY: remote.source.sha256} | member | companions
    fragment = "&".join(f"{quote(key)}={quote(value, safe='/*')}" for key, value in pairs.items())
    return Hashed(sha256=remote.source.sha256, companions=companions, fragment=fragment)


def _downloaded(address: Address, fetcher: Fetcher) -> Source:
    source = Source(address, fetcher.downloader.download(address, None, public_only=False))
    folders.mark_seen(source)
    return source


def _companions(file: Path, address: Address, fetcher: Fetcher) -> Iterator[tuple[str, Source]]:
    try:
        file_format = detect(file)
    except UsageError:  # It is data.
        return
    for name in file_format.external_data(file, str(address)):
        if beside := address.beside(name):
            with naming(beside):
                source = _downloaded(beside, fetcher)
            yield name, source
    for name in _optional_names(file, file_format):
        if beside := address.beside(name):
            with naming(beside):
                found = _if_there(beside, fetcher)
            if found:
                yield name, found


def _optional_names(file: Path, file_format: ModelFormat) -> list[str]:
    """Lists what is read if it lies beside the model. No server can be asked for a pattern."""
    names = [name for name in (*file_format.settings_files, *file_format.candidate_files) if "*" not in name]
    tokenisers = [] if file_format.holds_tokeniser(file) else tokeniser_places(file)
    return names + [Path(os.path.relpath(place, file.parent)).as_posix() for place in tokenisers]


def _if_there(address: Address, fetcher: Fetcher) -> Source | None:
    """Tells an absent file from an outage. A bucket that may not be listed refuses a request for what it lacks."""
    try:
        source = _downloaded(address, fetcher)
    except (HttpError, Unreachable):
        raise
    except (Absent, InfrastructureError) as error:
        disk.raise_if_no_room(error)
        return None
    with folders.content_file(source.sha256).open("rb") as content:
        is_json = content.read(64).lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{")
    return source if is_json else None  # Some servers answer any path with a page.
