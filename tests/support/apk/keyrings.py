"""Keyrings in each of the states that users meet."""

import json
import threading
from pathlib import Path

from keyring.backend import KeyringBackend
from keyring.errors import KeyringLocked

WINDOWS_ENTRY_BYTES = 2560


class Crash(Exception):
    pass


class WindowsSized(KeyringBackend):
    """Refuses what Windows' credential store would, and can stop dead after a number of changes."""

    priority = 1
    viable = False  # Never picked by keyring's own search.

    def __init__(self):
        super().__init__()
        self.entries = {}
        self.changes_left = float("inf")

    def get_password(self, service, username):
        return self.entries.get(username)

    def set_password(self, service, username, password):
        assert len(password.encode("utf-16-le")) <= WINDOWS_ENTRY_BYTES
        self._change()
        self.entries[username] = password

    def delete_password(self, service, username):
        self._change()
        del self.entries[username]

    def _change(self):
        if self.changes_left <= 0:
            raise Crash
        self.changes_left -= 1


class PlaintextKeyring(WindowsSized):
    pass


class Locked(WindowsSized):
    def get_password(self, service, username):
        raise KeyringLocked("Failed to unlock the collection!")


class Win32Error(Exception):
    """Like pywintypes.error, which is no OSError."""

    def __init__(self, winerror, funcname, strerror):
        super().__init__(winerror, funcname, strerror)
        self.winerror, self.funcname, self.strerror = winerror, funcname, strerror


class WindowsOverSsh(WindowsSized):
    def get_password(self, service, username):
        raise Win32Error(1312, "CredRead", "A specified logon session does not exist.")


class Hanging(WindowsSized):
    def get_password(self, service, username):
        threading.Event().wait()


class Forgetful(WindowsSized):
    def set_password(self, service, username, password):
        pass


class Indiscreet(WindowsSized):
    def set_password(self, service, username, password):
        raise RuntimeError(f"cannot store {password}")


class InWorkingFolder(WindowsSized):
    """Outlives its process, for commands that are run one after another."""

    path = Path("keyring.json")

    def __init__(self):
        super().__init__()
        if self.path.exists():
            self.entries = json.loads(self.path.read_text())

    def set_password(self, service, username, password):
        super().set_password(service, username, password)
        self.path.write_text(json.dumps(self.entries))

    def delete_password(self, service, username):
        super().delete_password(service, username)
        self.path.write_text(json.dumps(self.entries))
