"""The parts of keystore files that `cryptography` does not read: Java's JKS, and a PKCS12 file's several keys."""

import hashlib
import io
from dataclasses import dataclass

from asn1crypto import keys, pkcs12

JKS_MAGIC = bytes.fromhex("feedfeed")
_JKS_PRIVATE_KEY_TAG = 1
_SHA1_BYTES = 20


def looks_like_pkcs12(content: bytes) -> bool:
    """May raise `ValueError` for a file that is not ASN.1 at all."""
    return bool(pkcs12.Pfx.load(content)["version"].native == "v3")


def pkcs12_keys(content: bytes) -> dict[str, bytes]:
    """The encrypted keys of a PKCS12 file, by alias. Java and OpenSSL put them outside its encrypted parts."""
    found = {}
    for part in pkcs12.Pfx.load(content).authenticated_safe:
        if part["content_type"].native != "data":
            continue
        for bag in pkcs12.SafeContents.load(part["content"].native):
            if bag["bag_id"].native == "pkcs8_shrouded_key_bag":
                attributes = {each["type"]: each["values"] for each in bag["bag_attributes"].native or ()}
                alias = attributes.get("friendly_name", [""])[0]
                found[alias] = bag["bag_value"].untag().dump()
    return found


@dataclass(frozen=True)
class JksEntry:
    protected_key: bytes
    certificate: bytes

    def unlock(self, password: str) -> bytes | None:
        """The key as PKCS #8, or None for a wrong password."""
        data = keys.EncryptedPrivateKeyInfo.load(self.protected_key)["encrypted_data"].native
        salt = data[:_SHA1_BYTES]
        encrypted = data[_SHA1_BYTES:-_SHA1_BYTES]
        checksum = data[-_SHA1_BYTES:]
        block, keystream = salt, b""
        while len(keystream) < len(encrypted):
            block = _jks_digest(password, block)
            keystream += block
        key = bytes(byte ^ mask for byte, mask in zip(encrypted, keystream, strict=False))
        return key if _jks_digest(password, key) == checksum else None


def jks_opens_with(content: bytes, password: str) -> bool:
    body, checksum = content[:-_SHA1_BYTES], content[-_SHA1_BYTES:]
    return _jks_digest(password, b"Mighty Aphrodite" + body) == checksum


def jks_keys(content: bytes) -> dict[str, JksEntry]:
    """By alias. Raises `ValueError` for a file that is cut short."""
    stream = io.BytesIO(content[:-_SHA1_BYTES])

    def take(count: int) -> bytes:
        data = stream.read(count)
        if len(data) < count:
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
        tag = number()
        alias = take(number(2)).decode(errors="replace")
        take(8)  # When it was created.
        if tag == _JKS_PRIVATE_KEY_TAG:
            protected_key = take(number())
            chain = [certificate() for _ in range(number())]
            if chain:
                entries[alias] = JksEntry(protected_key, chain[0])
        else:
            certificate()
    return entries


def _jks_digest(password: str, data: bytes) -> bytes:
    return hashlib.sha1(password.encode("utf-16-be", "replace") + data).digest()
