"""Keystores, JKS or PKCS12, and the signing key inside one. None of this needs Java."""

import datetime
import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self, TypeVar, cast

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.hazmat.primitives.serialization import pkcs12

from dgcloud.apk.signing import formats
from dgcloud.errors import UsageError, did_you_mean

# What Android accepts, by the names that Java gives them.
_ALGORITHMS = {"1.2.840.113549.1.1.1": "RSA", "1.2.840.10045.2.1": "EC", "1.2.840.10040.4.1": "DSA"}
_ANOTHER_KEY = "Any RSA key will do: use another, or make one with `dgcloud keystore create`."
_VALID_YEARS = 30
_Entry = TypeVar("_Entry")

# The library warns about BER, DSA and odd serial numbers. Old keystores have them, and Android accepts them.
warnings.filterwarnings("ignore", module=__name__)


class WrongPasswordError(UsageError):
    """The keystore's password, or its key's, does not open it."""


class WrongKeyPasswordError(WrongPasswordError):
    """The keystore opened, but the key in it has a password of its own."""


@dataclass(frozen=True)
class SigningKey:
    alias: str
    private_key: PrivateKeyTypes = field(repr=False)
    certificate: x509.Certificate

    @classmethod
    def generate(cls, common_name: str) -> Self:
        """RSA, because its signatures, unlike ECDSA's, are the same every time."""
        private_key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
        name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, common_name)])
        begins = datetime.datetime.now(datetime.UTC) - datetime.timedelta(days=1)
        ends = begins + datetime.timedelta(days=365 * _VALID_YEARS)
        draft = x509.CertificateBuilder(name, name, private_key.public_key(), x509.random_serial_number(), begins, ends)
        return cls("dgcloud", private_key, draft.sign(private_key, hashes.SHA256()))

    @property
    def algorithm(self) -> str:
        return _ALGORITHMS[self.certificate.public_key_algorithm_oid.dotted_string]

    @property
    def certificate_sha256(self) -> str:
        return self.certificate.fingerprint(hashes.SHA256()).hex()

    def pkcs8(self) -> bytes:
        return self.private_key.private_bytes(
            serialization.Encoding.DER, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )

    def certificate_der(self) -> bytes:
        return self.certificate.public_bytes(serialization.Encoding.DER)


@dataclass(frozen=True)
class Keystore:
    label: str
    """What to call it in a message."""
    content: bytes = field(repr=False)
    password: str = field(repr=False)
    alias: str | None = None
    key_password: str | None = field(default=None, repr=False)

    @classmethod
    def holding(cls, key: SigningKey, password: str) -> Self:
        """A PKCS12 store of this key alone."""
        encryption = serialization.BestAvailableEncryption(password.encode())
        private_key = cast(pkcs12.PKCS12PrivateKeyTypes, key.private_key)
        content = pkcs12.serialize_key_and_certificates(
            key.alias.encode(), private_key, key.certificate, None, encryption
        )
        return cls("The keystore", content, password)

    def open(self) -> SigningKey:
        try:
            if self.content.startswith(formats.JKS_MAGIC):
                return self._open_jks()
            return self._open_pkcs12()
        except (ValueError, TypeError, UnsupportedAlgorithm, x509.InvalidVersion) as error:
            if "Certificate" in str(error):
                raise UsageError(
                    f"{self.label} has a certificate that is not strict X.509, a known fault of keytool's DSA keys.",
                    _ANOTHER_KEY,
                ) from None
            raise UsageError(
                f"{self.label} is not a whole JKS or PKCS12 keystore.",
                "Copy it again, as a binary file. Convert another type with "
                "`keytool -importkeystore -srckeystore OLD -destkeystore new.p12 -deststoretype PKCS12`.",
            ) from None

    def _open_jks(self) -> SigningKey:
        entries = formats.jks_keys(self.content)
        if not formats.jks_opens_with(self.content, self.password):
            raise self._wrong_password()
        alias, entry = self._chosen(entries)
        plain = entry.unlock(self.key_password or self.password)
        if plain is None:
            raise WrongKeyPasswordError(
                f"{self.label}: the password of the key '{alias}' is wrong.",
                "A key's password can differ from the keystore's.",
            )
        certificate = x509.load_der_x509_certificate(entry.certificate)
        return self._paired(alias, serialization.load_der_private_key(plain, None), [certificate])

    def _open_pkcs12(self) -> SigningKey:
        password = os.fsencode(self.password) or None
        if not formats.looks_like_pkcs12(self.content):
            raise ValueError("not PKCS12")  # The library's error does not tell this from a wrong password.
        if "\0" in self.password:  # Read from a UTF-16 file, say. The library would panic.
            raise self._wrong_password()
        try:
            store = pkcs12.load_pkcs12(self.content, password)
        except ValueError as error:
            if "password" in str(error):
                raise self._wrong_password() from None
            raise
        certificates = [bag.certificate for bag in (store.cert, *store.additional_certs) if bag]
        encrypted_keys = formats.pkcs12_keys(self.content)
        if len(encrypted_keys) > 1:  # The library reads only the first key.
            alias, encrypted = self._chosen(encrypted_keys)
            return self._paired(alias, serialization.load_der_private_key(encrypted, password), certificates)
        keys = {}
        if store.key:
            stored_alias = store.cert.friendly_name if store.cert else None
            alias = stored_alias.decode() if stored_alias else self.alias or "key"
            keys[alias] = store.key
        alias, key = self._chosen(keys)
        return self._paired(alias, key, certificates)

    def _chosen(self, entries: Mapping[str, _Entry]) -> tuple[str, _Entry]:
        if not entries:
            raise UsageError(f"{self.label} holds no private key.", "Use the keystore that you sign APKs with.")
        if self.alias is None and len(entries) > 1:
            raise UsageError(f"{self.label} holds several keys.", f"Name one by its alias: {', '.join(entries)}.")
        for alias, entry in entries.items():
            if self.alias is None or alias.lower() == self.alias.lower():  # Java ignores an alias's case.
                return alias, entry
        raise UsageError(f"{self.label} has no key named '{self.alias}'.", did_you_mean(self.alias or "", entries))

    def _paired(self, alias: str, key: PrivateKeyTypes, certificates: list[x509.Certificate]) -> SigningKey:
        matching = (candidate for candidate in certificates if candidate.public_key() == key.public_key())
        certificate = next(matching, None)
        if certificate is None:
            raise UsageError(f"{self.label}: the key '{alias}' has no certificate.", _ANOTHER_KEY)
        if certificate.public_key_algorithm_oid.dotted_string not in _ALGORITHMS:
            raise UsageError(f"{self.label}: '{alias}' is not an RSA, EC or DSA key, as Android needs.", _ANOTHER_KEY)
        return SigningKey(alias, key, certificate)

    def _wrong_password(self) -> WrongPasswordError:
        return WrongPasswordError(
            f"{self.label}: the keystore's password is wrong.", "Check it with `keytool -list -keystore FILE`."
        )
