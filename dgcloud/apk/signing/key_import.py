"""A key of the user's own: from a keystore file, or from DepthGauger's Gradle properties."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from dgcloud.apk.signing.keys import (
    ALIAS_VARIABLE,
    KEY_PASSWORD_VARIABLE,
    PASSWORD_VARIABLE,
    naming_passwords,
    read_small_file,
)
from dgcloud.apk.signing.keystore import Keystore, SigningKey, WrongKeyPasswordError
from dgcloud.apk.toolchain.properties import parse_properties
from dgcloud.errors import UsageError

PROPERTY_PREFIX = "depthgauger_keystore_"


def import_key(
    path: Path | None, alias: str | None, environ: Mapping[str, str], ask: Callable[[str], str]
) -> SigningKey:
    """`ask` is given the name of a password that neither the file nor the environment has."""
    path = path or Path(environ.get("GRADLE_USER_HOME") or Path.home() / ".gradle") / "gradle.properties"
    content = read_small_file(path, "the path, or name a keystore: `dgcloud keystore import FILE`")
    if path.suffix == ".properties" or PROPERTY_PREFIX.encode() in content:
        keystore = _from_properties(path, content)
        with naming_passwords(f"{PROPERTY_PREFIX}password and {PROPERTY_PREFIX}key_password in {path}"):
            return replace(keystore, alias=alias or keystore.alias).open()
    password = environ.get(PASSWORD_VARIABLE) or ask("Keystore password")
    keystore = Keystore(str(path), content, password, alias or environ.get(ALIAS_VARIABLE) or None)
    with naming_passwords(f"{PASSWORD_VARIABLE} and {KEY_PASSWORD_VARIABLE}, else from a prompt or standard input"):
        try:
            return keystore.open()
        except WrongKeyPasswordError:
            return replace(keystore, key_password=environ.get(KEY_PASSWORD_VARIABLE) or ask("Key password")).open()


def _from_properties(path: Path, content: bytes) -> Keystore:
    """The keystore that DepthGauger's four Gradle properties describe."""
    fields = parse_properties(content)
    if missing := [PROPERTY_PREFIX + name for name in ("path", "password") if PROPERTY_PREFIX + name not in fields]:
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
        read_small_file(store, rf"{PROPERTY_PREFIX}path in {path}, where each \ must be written \\"),
        fields[PROPERTY_PREFIX + "password"],
        fields.get(PROPERTY_PREFIX + "key_alias", "").strip() or None,
        fields.get(PROPERTY_PREFIX + "key_password"),
    )
