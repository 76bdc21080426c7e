"""Java's own keystore format, JKS, which `cryptography` does not read."""

import hashlib
import io
from dataclasses import dataclass

from dgcloud.apk.signing import der

MAGIC = bytes.fromhex("feedfeed")
_PRIVATE_KEY_TAG = 1
_SHA1_BYTES = 20


@dataclass(frozen=True)
class Entry:
    protected_key: bytes
    certificate: bytes

    def unlock(self, password: str) -> bytes | None:
        """The key as PKCS #8, or None for a wrong password."""
        data = der.elements(self.protected_key)[0].at(1).content
        block, hidden, check = data[:_SHA1_BYTES], data[_SHA1_BYTES:-_SHA1_BYTES], data[-_SHA1_BYTES:]
        mask = b""
        while len(mask) < len(hidden):
            block = _digest(password, block)
            mask += block
        key = bytes(one ^ other for one, other in zip(hidden, mask, strict=False))
        return key if _digest(password, key) == check else None


def opens_with(content: bytes, password: str) -> bool:
    return _digest(password, b"Mighty Aphrodite" + content[:-_SHA1_BYTES]) == content[-_SHA1_BYTES:]


def key_entries(content: bytes) -> dict[str, Entry]:
    """By alias. Raises `ValueError` for a file that is cut short."""
    stream = io.BytesIO(content[:-_SHA1_BYTES])

    def take(count: int) -> bytes:
        if len(data := stream.read(count)) < count:
            raise ValueError("cut short")
        return data

    def number(size: int = 4) -> int:
        return int.from_bytes(take(size))

    def certificate() -> bytes:
        take(number(2))  # Its type, which is always X.509.
        return take(number())

    take(8)  # Magic and version.
    entries = {}
    for _ in range(number()):
        tag, alias, _created_ms = number(), take(number(2)).decode(errors="replace"), number(8)
        if tag == _PRIVATE_KEY_TAG:
            protected_key = take(number())
            if chain := [certificate() for _ in range(number())]:
                entries[alias] = Entry(protected_key, chain[0])
        else:
            certificate()
    return entries


def _digest(password: str, data: bytes) -> bytes:
    return hashlib.sha1(password.encode("utf-16-be", "replace") + data).digest()
