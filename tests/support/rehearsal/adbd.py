"""Phones for the real adb program: a private adb server, connected to stand-in daemons on loopback."""

import os
import socket
import subprocess
import tempfile
import threading
import time
from dataclasses import replace
from pathlib import Path

from dgcloud.schema.apks import APP_PACKAGE, TEST_PACKAGE
from tests.support import needs
from tests.support.ports import reserved_port
from tests.support.rehearsal.adbd_android import Android
from tests.support.rehearsal.farm import Attempt, FarmJob, Rehearsal

_PATIENCE_SECS = 60


class AdbRehearsal(Rehearsal):
    """A phone is attached when its id is first asked for. `stuck` keeps benchmarks running until force-stopped."""

    farm = "adb"

    def __enter__(self):
        needs.programs("adb")
        self._scratch = tempfile.TemporaryDirectory(prefix="rehearsal-")
        self.folder = Path(self._scratch.name)
        self.phones, self._kept, self._lock = [], {}, threading.Lock()
        self._port = reserved_port()
        # Its own home, so that it neither reads nor makes the user's key.
        environ = os.environ | self.variables() | {"HOME": str(self.folder), "TMPDIR": str(self.folder)}
        self._server = subprocess.Popen(["adb", "nodaemon", "server"], env=environ, stderr=subprocess.DEVNULL)
        wait_until(self._is_listening)
        return self

    def __exit__(self, *error):
        self.stuck = False
        self._server.kill()
        self._server.wait()
        for phone in self.phones:
            phone.unplug()
        self._scratch.cleanup()
        assert not self.violations, "\n".join(self.violations)

    def variables(self):
        # Without the last three, adb would look for real phones on USB, the network and emulators' ports.
        return {"ANDROID_ADB_SERVER_PORT": str(self._port), "ADB_USB": "0", "ADB_MDNS": "0", "ADB_EMU": "0"}

    def settings_toml(self):
        return "[farms.adb]\n"

    def device_id(self, model):
        return (next((phone for phone in self.phones if phone.model == model), None) or self.attach(model)).serial

    def attach(self, model=None, *, authorised=True):
        phone = Android(self, model or self.models[len(self.phones)], authorised=authorised)
        self.phones.append(phone)
        self.adb("connect", phone.serial)
        return phone

    def adb(self, *arguments):
        environ = os.environ | self.variables()
        return subprocess.run(["adb", *arguments], env=environ, capture_output=True, text=True).stdout

    def keep(self, content):
        """Once, because one phone may be executing the file while another installs it."""
        with self._lock:
            if content not in self._kept:
                self._kept[content] = super().keep(content)
            return self._kept[content]

    def execute(self, android, arguments):
        """adb has no jobs of its own: one is the executions that share a `run` argument."""
        attempt = Attempt(android.model)
        with self._lock:
            apks = android.installed[APP_PACKAGE], android.installed[TEST_PACKAGE]
            job = self.job(arguments.get("run")) or self.accept(FarmJob(arguments.get("run"), {}, *apks, arguments, []))
            job.attempts.append(attempt)
        attempt.output = self._execute(replace(job, pushed=android.storage.readable(self)), android.model)
        return attempt.output

    def _is_listening(self):
        assert self._server.poll() is None, "the adb server did not start"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self._port)) == 0


def wait_until(condition):
    deadline = time.monotonic() + _PATIENCE_SECS
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
