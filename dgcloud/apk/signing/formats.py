"""The parts of keystore files that `cryptography` does not read: Java's JKS, and a PKCS12 file's several keys."""

import contextlib
import hashlib
import io
from dataclasses import dataclass
from typing import NamedTuple

JKS_MAGIC = bytes.fromhex("feedfeed")
_JKS_PRIVATE_KEY_TAG = 1
_SHA1_BYTES = 20

_BER_SEQUENCE = b"\x30\x80"  # Of indefinite length, which DER does not allow.
_PKCS12_VERSION = b"\x03"
_OID_DATA = bytes.fromhex("2a864886f70d010701")
_OID_SHROUDED_KEY = bytes.fromhex("2a864886f70d010c0a0102")
_OID_FRIENDLY_NAME = bytes.fromhex("2a864886f70d010914")


class _DerElement(NamedTuple):
    encoded: bytes
    """With its tag and length."""
    content: bytes

    def children(self) -> "list[_DerElement]":
        return _der_elements(self.content)

    def at(self, *path: int) -> "_DerElement":
        """The descendant reached by taking these children in turn."""
        element = self
        for index in path:
            element = element.children()[index]
        return element


def _der_elements(data: bytes) -> list[_DerElement]:
    """Just enough of ASN.1's DER to find a key. Raises `ValueError` for data that is cut short."""
    elements = []
    while data:
        if len(data) < 2:
            raise ValueError("cut short")
        start, length = 2, data[1]
        if length & 0x80:  # The long form: the low bits say how many bytes hold the length.
            start += length & 0x7F
            length = int.from_bytes(data[2:start])
        end = start + length
        if end > len(data):
            raise ValueError("cut short")
        elements.append(_DerElement(data[:end], data[start:end]))
        data = data[end:]
    return elements


def looks_like_pkcs12(content: bytes) -> bool:
    """May raise `ValueError` or `IndexError` for a file that is not ASN.1 at all."""
    if content.startswith(_BER_SEQUENCE):
        return True
    version = _der_elements(content)[0].at(0)
    return version.content == _PKCS12_VERSION


def pkcs12_keys(content: bytes) -> dict[str, bytes]:
    """The encrypted keys of a PKCS12 file, by alias. Java and OpenSSL put them outside its encrypted parts."""
    keys = {}
    with contextlib.suppress(ValueError, IndexError):  # It is BER, where only the first key is within reach.
        authenticated_safe = _der_elements(content)[0].at(1, 1, 0, 0)
        for part in authenticated_safe.children():
            if part.at(0).content != _OID_DATA:
                continue
            for bag in part.at(1, 0, 0).children():
                if bag.at(0).content == _OID_SHROUDED_KEY:
                    keys[_friendly_name(bag)] = bag.at(1, 0).encoded
    return keys


def _friendly_name(bag: _DerElement) -> str:
    attributes = {attribute.at(0).content: attribute.at(1, 0).content for attribute in bag.at(2).children()}
    return attributes.get(_OID_FRIENDLY_NAME, b"").decode("utf-16-be")


@dataclass(frozen=True)
class JksEntry:
    protected_key: bytes
    certificate: bytes

    def unlock(self, password: str) -> bytes | None:
        """The key as PKCS #8, or None for a wrong password."""
        data = _der_elements(self.protected_key)[0].at(1).content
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
