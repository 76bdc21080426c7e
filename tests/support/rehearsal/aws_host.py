"""Device Farm's test host: it runs a test spec's own commands in bash, with an `adb` that leads to one phone."""

import io
import os
import socket
import subprocess
import tempfile
import threading
import traceback
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import yaml

_PHASES = ("install", "pre_test", "test", "post_test")
# It sends its arguments to the phone, and gets back a status and the output. The real one needs a server.
_ADB = """#!/bin/bash
exec 3<>"/dev/tcp/127.0.0.1/$REHEARSAL_PHONE_PORT"
printf '%s\\0' "$#" "$@" >&3
read -r status <&3
cat <&3
exit "$status"
"""


@dataclass
class HostOutput:
    passed: bool
    """Whether every command of the test phase succeeded."""
    console: str
    archive: bytes


def read_spec(text):
    spec = yaml.load(text, yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader)
    assert (spec["version"], spec["android_test_host"]) == (0.1, "amazon_linux_2")
    assert set(spec["phases"]) <= set(_PHASES) and "test" in spec["phases"]
    assert all(isinstance(command, str) for phase in spec["phases"].values() for command in phase["commands"])
    return spec


def run_spec(text, serial, variables):
    """With whichever `adb` is on the PATH of `variables`. One shell runs all the commands, as on AWS."""
    spec = read_spec(text)
    lines = ["failed=0"]
    for phase in _PHASES:
        for command in spec["phases"].get(phase, {}).get("commands", ()):
            lines += [command, "[ $? = 0 ] || failed=1" if phase == "test" else ""]
    lines.append("exit $failed")
    with tempfile.TemporaryDirectory(prefix="aws host ") as logs:
        environ = {
            "PATH": os.environ["PATH"],
            **variables,
            "DEVICEFARM_DEVICE_UDID": serial,
            "DEVICEFARM_LOG_DIR": logs,
        }
        command = ["bash", "-c", "\n".join(lines)]
        done = subprocess.run(command, env=environ, cwd=logs, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        archive = io.BytesIO()
        with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as zipped:
            for path in Path(logs).iterdir() if "$DEVICEFARM_LOG_DIR" in spec["artifacts"] else ():
                zipped.write(path, f"Host_Machine_Files/$DEVICEFARM_LOG_DIR/{path.name}")
    return HostOutput(done.returncode == 0, done.stdout.decode(), archive.getvalue())


class PhoneLink:
    """A context manager. `variables` lead a host's `adb` to `android`."""

    def __init__(self, rehearsal, android):
        self._rehearsal, self._android = rehearsal, android

    def __enter__(self):
        self._listener = socket.create_server(("127.0.0.1", 0))
        threading.Thread(target=self._accept, daemon=True).start()
        tools = self._rehearsal.folder / "tools"
        self.variables = {
            "PATH": f"{tools}{os.pathsep}{os.environ['PATH']}",
            "REHEARSAL_PHONE_PORT": str(self._listener.getsockname()[1]),
        }
        return self

    def __exit__(self, *error):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    @staticmethod
    def install_adb(folder):
        (folder / "tools").mkdir()
        (folder / "tools/adb").write_text(_ADB)
        (folder / "tools/adb").chmod(0o755)

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=(self._listener.accept()[0],), daemon=True).start()

    def _serve(self, link):
        with link, suppress(OSError):
            received = b""
            while not received or received.count(b"\0") <= int(received.partition(b"\0")[0]):
                received += link.recv(1 << 16)
            printed = _Printed()
            try:
                status = self._call(received.decode().split("\0")[1:-1], printed)
            except Exception:
                self._rehearsal.violations.append(f"adb: {traceback.format_exc()}")
                status = 1
            link.sendall(f"{status}\n{printed.text}".encode())

    def _call(self, arguments, printed):
        assert arguments[:2] == ["-s", self._android.serial], arguments
        match arguments[2:]:
            case ["shell", *words]:
                return self._android.run(" ".join(words), printed)
            case ["pull", source, target] if source in self._android.files:
                Path(target).write_bytes(self._android.files[source])
                return 0
            case ["pull", source, _]:
                printed.print(f"adb: error: remote object '{source}' does not exist\n")
                return 1
        raise AssertionError(f"an unknown command: {arguments}")


class _Printed:
    text, closed = "", False

    def print(self, text, channel=None):
        self.text += text
