"""Secrets: from the environment first, then from the system keyring.

The keyring is opened only when it is needed, and every call to it has a time limit.
"""

import hashlib
import json
import math
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, TypeVar

from dgcloud.background import in_background
from dgcloud.cache import cache_folder
from dgcloud.errors import InfrastructureError, UsageError

if TYPE_CHECKING:
    from keyring.backend import KeyringBackend

SERVICE = "dgcloud"
ENTRY_CHARS = 1200  # Windows holds 2,560 bytes an entry, and counts them in UTF-16.
TIMEOUT_VARIABLE = "DGCLOUD_KEYRING_TIMEOUT_SECS"
TIMEOUT_SECS = 7.0

_SLOTS = ("a", "b")
_USUAL_PARTS = 6  # Enough for a 4,096-bit RSA key.
_WINDOWS_NO_LOGON_SESSION = 1312  # A network logon has no credential store, and nothing can unlock one.
_Answer = TypeVar("_Answer")


class KeyringError(InfrastructureError):
    """The keyring is locked, hanging or damaged, so what it holds is unknown."""


class NoKeyringError(KeyringError):
    """This computer has no keyring that can keep a secret."""

    def __init__(
        self,
        cause: str = "This computer has no keyring.",
        remedy: str = "On Linux, start and unlock a Secret Service, such as gnome-keyring.",
    ) -> None:
        super().__init__(cause, remedy)


def farm_secret(farm: str, name: str, environ: Mapping[str, str]) -> str:
    """`name` is one of the `secrets` in the farm's spec."""
    if secret := environ.get(name, "").strip():
        return checked_token(name, secret)
    try:
        stored = Vault(environ).get(name)
    except NoKeyringError:
        raise InfrastructureError(
            f"{name} is not set, and this computer has no keyring to hold it.", f"Set {name} in the environment."
        ) from None
    except KeyringError as error:
        raise KeyringError(error.cause, f"{error.remedy} Or set {name} in the environment.") from None
    if not stored:
        raise InfrastructureError(
            f"{name} is in neither the environment nor the keyring.", f"Set {name}, or run `dgcloud auth login {farm}`."
        )
    return checked_token(name, stored.strip())


def checked_token(name: str, secret: str) -> str:
    """Refuses a token that is not a valid header value, because HTTP libraries would quote it in their error."""
    if not (secret.isascii() and secret.isprintable() and len(secret) <= ENTRY_CHARS):
        raise InfrastructureError(
            f"{name} is too long, or holds a line break or a character that is not ASCII.",
            "Copy it again from the farm's console.",
        )
    return secret


class Vault:
    """dgcloud's entries in the system keyring. Every method may raise `KeyringError`."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._timeout_secs = _timeout_secs(environ)
        self._backend: KeyringBackend | None = None
        self._hung: KeyringError | None = None

    def backend_name(self) -> str:
        return self._ask(lambda backend: str(backend.name))

    def get(self, name: str) -> str | None:
        return self._ask(lambda backend: backend.get_password(SERVICE, name))

    def set(self, name: str, secret: str) -> None:
        self._ask(lambda backend: backend.set_password(SERVICE, name, secret))
        if self.get(name) != secret:
            raise KeyringError("The keyring did not keep what it was given.", "Check it with `keyring diagnose`.")

    def delete(self, name: str) -> bool:
        """Whether there was such an entry."""
        if self.get(name) is None:
            return False
        self._ask(lambda backend: backend.delete_password(SERVICE, name))
        return True

    def get_long(self, name: str) -> str | None:
        """Reads what `set_long` stored."""
        index = self.get(name)
        if index is None:
            return None
        try:
            fields = json.loads(index)
            if fields["format"] != 1:
                raise KeyringError(f"A newer dgcloud wrote the keyring's '{name}'.", "Upgrade dgcloud.")
            text = ""
            for number in range(fields["parts"]):
                text += self.get(f"{name}.{fields['slot']}.{number}") or ""
            if _checksum(text) == fields["sha256"]:
                return text
        except (ValueError, KeyError, TypeError):
            pass
        raise KeyringError(
            f"The keyring's '{name}' is damaged: a part is missing or changed.", "Store it again, with --force."
        )

    def set_long(self, name: str, text: str) -> None:
        """Stores ASCII text of any length. The parts go to the slot that is not in use, and one write to the index
        then switches to them, so a crash leaves either the old text or the new."""
        from filelock import FileLock

        parts = [text[start : start + ENTRY_CHARS] for start in range(0, len(text), ENTRY_CHARS)]
        cache_folder().mkdir(parents=True, exist_ok=True)
        with FileLock(cache_folder() / "keyring.lock"):
            new, old = _SLOTS
            if self._slot_in_use(name) == new:
                new, old = old, new
            self._clear(name, new)
            for number, part in enumerate(parts):
                self.set(f"{name}.{new}.{number}", part)
            self.set(name, json.dumps({"format": 1, "slot": new, "parts": len(parts), "sha256": _checksum(text)}))
            self._clear(name, old)

    def delete_long(self, name: str) -> bool:
        existed = self.delete(name)
        for slot in _SLOTS:
            self._clear(name, slot)
        return existed

    def _slot_in_use(self, name: str) -> object:
        try:
            return json.loads(self.get(name) or "")["slot"]
        except (ValueError, KeyError, TypeError):
            return None

    def _clear(self, name: str, slot: str) -> None:
        """A keyring cannot be listed, so parts are found by counting, and removed last first in case of a crash."""
        count = _USUAL_PARTS  # These are tried even past a gap, which a user's own deletion may leave.
        while self.get(f"{name}.{slot}.{count}") is not None:
            count += 1
        for number in reversed(range(count)):
            self.delete(f"{name}.{slot}.{number}")

    def _ask(self, question: "Callable[[KeyringBackend], _Answer]") -> _Answer:
        from keyring import errors

        if self._hung:  # After one time-out, fail at once instead of waiting again.
            raise self._hung

        def ask() -> _Answer:
            self._backend = self._backend or _secure_backend()
            return question(self._backend)

        try:
            return in_background(ask).result(self._timeout_secs)
        except KeyringError:
            raise
        except errors.NoKeyringError:
            raise NoKeyringError from None
        except TimeoutError:
            self._hung = KeyringError(
                f"The keyring did not answer within {self._timeout_secs:g} s; it may be waiting to be unlocked.",
                f"Unlock it and try again, or allow more time with {TIMEOUT_VARIABLE}=60.",
            )
            raise self._hung from None
        except errors.KeyringLocked:
            raise KeyringError("The keyring is locked.", "Unlock it and try again.") from None
        except Exception as error:
            if isinstance(error, errors.InitError) and "create the collection" in str(error):
                raise NoKeyringError("This computer's Secret Service has no default keyring.") from None
            if getattr(error, "winerror", None) == _WINDOWS_NO_LOGON_SESSION:
                raise NoKeyringError(
                    "Windows offers no Credential Manager to this logon, as is usual over SSH.",
                    "To use the keyring, sign in at the desktop or by Remote Desktop.",
                ) from None
            raise KeyringError(  # Only the type is shown: a back end's message may quote the secret.
                f"The keyring failed with {type(error).__name__}.",
                "Check that it is set up and unlocked; `keyring diagnose` shows which one is in use.",
            ) from None


def _secure_backend() -> "KeyringBackend":
    import keyring
    from keyring.backends import chainer, fail, null

    chosen = keyring.get_keyring()
    chain = list(chosen.backends) if isinstance(chosen, chainer.ChainerBackend) else [chosen]
    working = [backend for backend in chain if not isinstance(backend, fail.Keyring | null.Keyring)]
    for backend in working:
        class_names = [kind.__name__.lower() for kind in type(backend).__mro__]
        if not any("plaintext" in name for name in class_names):
            return backend
    if working:
        raise NoKeyringError(f"The only keyring here, {type(working[0]).__name__}, would keep secrets as plain text.")
    raise NoKeyringError


def _timeout_secs(environ: Mapping[str, str]) -> float:
    try:
        secs = float(environ.get(TIMEOUT_VARIABLE) or TIMEOUT_SECS)
    except ValueError:
        secs = math.nan
    if not 0 < secs <= 3600:
        raise UsageError(f"{TIMEOUT_VARIABLE} is not a number of seconds up to 3600.", "Set it to, say, 60.")
    return secs


def _checksum(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
