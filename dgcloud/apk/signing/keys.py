"""Where the signing key comes from: the environment, else the keyring, else a throwaway in the cache.

A user's own key is imported from a keystore file, or from DepthGauger's Gradle properties.
"""

import base64
import contextlib
import json
import os
import secrets
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from dgcloud import atomic
from dgcloud.apk.signing.keystore import Keystore, SigningKey, WrongKeyPasswordError, WrongPasswordError
from dgcloud.apk.toolchain import cache
from dgcloud.apk.toolchain.properties import parse_properties
from dgcloud.cache import cache_folder
from dgcloud.errors import InfrastructureError, UsageError
from dgcloud.progress import Progress
from dgcloud.vault import KeyringError, NoKeyringError, Vault

FILE_VARIABLE = "DGCLOUD_KEYSTORE"
BASE64_VARIABLE = "DGCLOUD_KEYSTORE_BASE64"
PASSWORD_VARIABLE = "DGCLOUD_KEYSTORE_PASSWORD"
ALIAS_VARIABLE = "DGCLOUD_KEY_ALIAS"
KEY_PASSWORD_VARIABLE = "DGCLOUD_KEY_PASSWORD"
ENVIRONMENT_ADVICE = f"Or give a key through {FILE_VARIABLE} (or {BASE64_VARIABLE}) and {PASSWORD_VARIABLE}."

_ENTRY = "keystore"
_MAX_FILE_BYTES = 1 << 20
_THROWAWAY_PASSWORD = "dgcloud"  # No secret, like the "android" of Android's debug key.

KeyOrigin = Literal["environment", "keyring", "throwaway"]

PROPERTY_PREFIX = "depthgauger_keystore_"


@dataclass(frozen=True)
class ChosenKey:
    key: SigningKey
    source: KeyOrigin

    def facts(self) -> dict[str, str]:
        """Everything that is safe to show."""
        return {
            "alias": self.key.alias,
            "algorithm": self.key.algorithm,
            "subject": self.key.certificate.subject.rfc4514_string(),
            "expires": self.key.certificate.not_valid_after_utc.date().isoformat(),
            "certificate_sha256": self.key.certificate_sha256,
        }


def find_key(environ: Mapping[str, str], vault: Vault) -> ChosenKey:
    """A locked or damaged keyring is an error. It may hold a key, and signing with another would go unnoticed."""
    if keystore := _from_environment(environ):
        with _naming_passwords(f"{PASSWORD_VARIABLE} and {KEY_PASSWORD_VARIABLE}"):
            return ChosenKey(keystore.open(), "environment")
    try:
        stored = vault.get_long(_ENTRY)
    except NoKeyringError:
        stored = None
    except KeyringError as error:
        raise KeyringError(
            error.cause,
            f"{error.remedy} {ENVIRONMENT_ADVICE} "
            "To sign with a throwaway key, set PYTHON_KEYRING_BACKEND=keyring.backends.null.Keyring.",
        ) from None
    if stored is None:
        return _throwaway_key()
    fields = json.loads(stored)
    keystore = Keystore("The keystore in the keyring", base64.b64decode(fields["pkcs12"]), fields["password"])
    return ChosenKey(keystore.open(), "keyring")


def _throwaway_key() -> ChosenKey:
    def make(draft: Path) -> None:
        keystore = Keystore.holding(SigningKey.generate("dgcloud throwaway"), _THROWAWAY_PASSWORD)
        atomic.write(draft / "key.p12", keystore.content, mode=0o600)

    folder = cache.made_once(cache_folder() / "keys" / "throwaway", make, Progress())
    try:
        keystore = Keystore("The throwaway key", (folder / "key.p12").read_bytes(), _THROWAWAY_PASSWORD)
        return ChosenKey(keystore.open(), "throwaway")
    except (UsageError, FileNotFoundError):
        raise InfrastructureError("The throwaway key is damaged.", f"Delete {folder} to get a new one.") from None


def check_replaceable(vault: Vault, force: bool) -> None:
    try:
        taken = vault.get(_ENTRY) is not None
    except KeyringError as error:
        raise KeyringError(f"{error.cause} Nothing was stored.", f"{error.remedy} {ENVIRONMENT_ADVICE}") from None
    if taken and not force:
        raise UsageError(
            "The keyring already holds a signing key.", "See it with `dgcloud keystore show`; --force replaces it."
        )


def store_key(vault: Vault, key: SigningKey) -> None:
    """Stores this key alone, under a new password, so that none of the user's other keys or passwords is copied."""
    keystore = Keystore.holding(key, secrets.token_urlsafe(24))
    fields = {"pkcs12": base64.b64encode(keystore.content).decode(), "password": keystore.password}
    vault.set_long(_ENTRY, json.dumps(fields))


def delete_key(vault: Vault) -> bool:
    return vault.delete_long(_ENTRY)


def _read_small_file(path: Path, what: str) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(_MAX_FILE_BYTES)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.", f"Check {what}.") from None


@contextlib.contextmanager
def _naming_passwords(where: str) -> Iterator[None]:
    """Adds to a wrong password's remedy where the passwords were taken from."""
    try:
        yield
    except WrongPasswordError as error:
        raise WrongPasswordError(error.cause, f"{error.remedy} The passwords come from {where}.") from None


def _from_environment(environ: Mapping[str, str]) -> Keystore | None:
    path, encoded = environ.get(FILE_VARIABLE), environ.get(BASE64_VARIABLE)
    if path and encoded:
        raise UsageError(f"Both {FILE_VARIABLE} and {BASE64_VARIABLE} are set.", "Unset one.")
    if path:
        if not os.path.exists(path):  # noqa: PTH110 - pathlib raises on a long name.
            # It may be the secret itself, so it must not be echoed.
            raise UsageError(
                f"{FILE_VARIABLE} names no file.", f"Check the path. A keystore's content goes in {BASE64_VARIABLE}."
            )
        label, content = path, _read_small_file(Path(path), FILE_VARIABLE)
    elif encoded:
        try:
            label, content = BASE64_VARIABLE, base64.b64decode("".join(encoded.split()), validate=True)
        except ValueError:
            raise UsageError(f"{BASE64_VARIABLE} is not base64.", "Set it to the output of `base64 < FILE`.") from None
    else:
        return None
    return Keystore(
        label,
        content,
        environ.get(PASSWORD_VARIABLE, ""),
        environ.get(ALIAS_VARIABLE) or None,
        environ.get(KEY_PASSWORD_VARIABLE),
    )


def import_key(
    path: Path | None, alias: str | None, environ: Mapping[str, str], ask: Callable[[str], str]
) -> SigningKey:
    """`ask` is given the name of a password that neither the file nor the environment has."""
    if path is None:
        gradle_home = environ.get("GRADLE_USER_HOME") or Path.home() / ".gradle"
        path = Path(gradle_home, "gradle.properties")
    content = _read_small_file(path, "the path, or name a keystore: `dgcloud keystore import FILE`")
    if path.suffix == ".properties" or PROPERTY_PREFIX.encode() in content:
        keystore = _from_properties(path, content)
        with _naming_passwords(f"{PROPERTY_PREFIX}password and {PROPERTY_PREFIX}key_password in {path}"):
            return replace(keystore, alias=alias or keystore.alias).open()
    password = environ.get(PASSWORD_VARIABLE) or ask("Keystore password")
    keystore = Keystore(str(path), content, password, alias or environ.get(ALIAS_VARIABLE) or None)
    with _naming_passwords(f"{PASSWORD_VARIABLE} and {KEY_PASSWORD_VARIABLE}, else from a prompt or standard input"):
        try:
            return keystore.open()
        except WrongKeyPasswordError:
            key_password = environ.get(KEY_PASSWORD_VARIABLE) or ask("Key password")
            return replace(keystore, key_password=key_password).open()


def _from_properties(path: Path, content: bytes) -> Keystore:
    """The keystore that DepthGauger's four Gradle properties describe."""
    fields = parse_properties(content, path)
    required = [PROPERTY_PREFIX + "path", PROPERTY_PREFIX + "password"]
    missing = [name for name in required if name not in fields]
    if missing:
        raise UsageError(
            f"{path} does not set {' or '.join(missing)}.",
            "Add what is missing, or name the keystore itself: `dgcloud keystore import FILE`.",
        )
    named = fields[PROPERTY_PREFIX + "path"].rstrip()
    if not named.isprintable():
        raise UsageError(f"{path}: {PROPERTY_PREFIX}path holds a control character.", r"Write each \ in it as \\ or /.")
    store = path.parent / (Path.home() / named[2:] if named.startswith("~/") else named)
    return Keystore(
        str(store),
        _read_small_file(store, rf"{PROPERTY_PREFIX}path in {path}, where each \ must be written \\"),
        fields[PROPERTY_PREFIX + "password"],
        fields.get(PROPERTY_PREFIX + "key_alias", "").strip() or None,
        fields.get(PROPERTY_PREFIX + "key_password"),
    )
