"""`init` for a model at an address: the drafts are made from its file in the cache, and then name the address."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from dgcloud.errors import UsageError
from dgcloud.suite.addresses.discovery import hash_address
from dgcloud.suite.addresses.fetching import Fetcher
from dgcloud.suite.addresses.remote import COMPANIONS_KEY, HASH_KEY, MEMBER_KEY, remote_of, split
from dgcloud.suite.init.toml_text import Draft


@dataclass(frozen=True)
class FetchedModel:
    file: Path
    keys: dict[str, Any]
    """Those that take the place of `file`."""
    written: str
    """With its hash."""
    fetcher: Fetcher

    @classmethod
    def at(cls, written: str, fetcher: Fetcher) -> Self:
        """Finds the hashes, unless they are given."""
        address, stated = split(written)
        if address.is_signed:
            raise UsageError(
                f"{address} is signed, and secrets never go in the configuration.",
                "Name it in a bucket, or give this address to `dgcloud submit`.",
            )
        keys: dict[str, Any] = {"file": written}
        if HASH_KEY not in stated:
            hashed, bare = hash_address(written, fetcher), written.partition("#")[0]
            keys["file"] = written = f"{bare}#{hashed.fragment}"
            if MEMBER_KEY not in stated:
                keys = {"file": bare, HASH_KEY: hashed.sha256, COMPANIONS_KEY: hashed.companions}
        return cls(fetcher.fetch(remote_of(written)), keys, written, fetcher)

    def named_in(self, drafts: Iterable[Draft]) -> Iterator[Draft]:
        for draft in drafts:
            others = {key: value for key, value in draft.keys.items() if key != "file"}
            draft.keys = {"name": others["name"]} | self.keys | others
            if encoder := draft.keys.get("generate", {}).get("encoder"):
                draft.keys["generate"] = draft.keys["generate"] | {"encoder": self._beside(encoder.name)}
            yield draft

    def _beside(self, name: str) -> str:
        """Gives the address, with its hash, of a file in the model's folder."""
        address, stated = split(self.written)
        if MEMBER_KEY in stated:
            member = Path(stated[MEMBER_KEY]).with_name(name).as_posix()
            return f"{address.whole}#{HASH_KEY}={stated[HASH_KEY]}&{MEMBER_KEY}={member}"
        beside = address.beside(name)
        assert beside
        return f"{beside.whole}#{hash_address(beside.whole, self.fetcher).fragment}"
