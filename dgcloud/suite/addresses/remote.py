"""An address with its hash and its companions, as a configuration or the command line gives them."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from dgcloud.errors import UsageError
from dgcloud.printable import printable
from dgcloud.suite.addresses.address import Address, digest, fetched_folder, is_address, is_plain_path

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
HASH_KEY, MEMBER_KEY, COMPANIONS_KEY = "sha256", "path", "companions"

_HASH = re.compile(r"(?:sha256:)?([0-9a-f]{64})", re.IGNORECASE)


@dataclass(frozen=True)
class Source:
    address: Address
    sha256: str

    @property
    def identity(self) -> str:
        return digest(f"{self.address.unsigned} {self.sha256}")


@dataclass(frozen=True)
class Remote:
    source: Source
    companions: Mapping[str, Source]
    """By the path at which the model expects each, from its own folder."""
    member: str | None
    """For an archive, the file, folder or pattern in it. Empty for all of it."""
    where: str
    """The key that names it. Empty for the command line."""

    @property
    def folder(self) -> Path:
        """Holds its files. Any other address, hash or companion has another folder, so none is ever stale."""
        companions = sorted((name, source.identity) for name, source in self.companions.items())
        return fetched_folder() / digest(repr([self.source.identity, companions, self.member and "member"]))

    @property
    def root(self) -> Path:
        """The file, or the folder into which an archive is unpacked."""
        return self.folder / self.source.address.place

    @property
    def path(self) -> Path:
        """What takes the address's place in a table."""
        return self.root / (self.member or "")


def remote_of(
    written: str, where: str = "", *, sha256: object = None, companions: object = None, may_be_folder: bool = False
) -> Remote:
    """Reads ADDRESS#sha256=HASH&path=MEMBER&COMPANION=HASH. `sha256` and `companions` are the keys beside it."""
    address, stated = split(written)
    member = stated.pop(MEMBER_KEY, None)
    if sha256 is not None and HASH_KEY in stated:
        raise UsageError(f"{address} is given its sha256 twice.", "Keep one.")
    source = _source(address, stated.pop(HASH_KEY, sha256))
    if not isinstance(companions, dict | None):
        raise UsageError(f"`{COMPANIONS_KEY}` must be a table.", 'Write companions."model.onnx_data" = "HASH".')
    beside = {name: _companion(address, name, value) for name, value in (stated | (companions or {})).items()}
    if member is None and may_be_folder and is_archive(address):
        member = ""
    if member is not None:
        member = member.rstrip("/")
        _check_member(address, member, beside)
    return Remote(source, beside, member, where)


def split(written: str) -> tuple[Address, dict[str, str]]:
    """Returns the address, and what follows its #."""
    before, _, fragment = written.partition("#")
    pairs = [pair.partition("=") for pair in fragment.split("&") if pair]
    return Address.parse(before), {unquote(key): unquote(value) for key, _, value in pairs}


def is_archive(address: Address) -> bool:
    return address.name.lower().endswith(ARCHIVE_SUFFIXES)


def _source(address: Address, sha256: object) -> Source:
    if isinstance(sha256, str) and (found := _HASH.fullmatch(sha256.strip())):
        return Source(address, found[1].lower())
    problem = "has no sha256" if sha256 is None else "has a sha256 that is not 64 hexadecimal digits"
    raise UsageError(
        f"{address} {problem}.",
        f'{hash_command(address)} prints it. Write sha256 = "HASH" beside a `file`, '
        "or end any address with #sha256=HASH.",
    )


def hash_command(address: Address) -> str:
    """Quotes the command that gives an address's hash. A signed address is left for the user to fill in."""
    return f"`dgcloud hash {shlex.quote(str(address)) if str(address) == address.whole else 'ADDRESS'}`"


def _companion(model: Address, name: str, value: object) -> Source:
    address = model.beside(name)
    if address is None or address == model:
        raise UsageError(
            f"{model} cannot have the companion '{printable(name.partition('?')[0])}'.",
            "Name it by its path from the model's folder, such as model.onnx_data or ../tokenizer.json.",
        )
    if isinstance(value, str) and is_address(value):
        address, stated = split(value)
        return _source(address, stated.get(HASH_KEY))
    return _source(address, value)


def _check_member(address: Address, member: str, companions: Mapping[str, Source]) -> None:
    if member and not is_plain_path(member):
        raise UsageError(f"{address} cannot hold '{printable(member)}'.", "Write a path from the archive's top.")
    if companions:
        raise UsageError(f"{address} is an archive, so it takes no companions.", "Put them in the archive.")
