"""The programs that submit.py compares, each started as a user would start it, and pointed at a stand-in."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from benchmarks.releases import ROOT
from dgcloud.apk.harness import Library
from dgcloud.apk.toolchain.projects import HARNESS_FOLDERS, android_root, copy_sources, read_sources
from dgcloud.apk.toolchain.tools import Toolchain
from dgcloud.progress import Progress
from tests.support.phone.libraries import runtime_settings, runtime_tables
from tests.support.rehearsal.google import PROJECT


@dataclass(frozen=True)
class Took:
    secs: float
    peak_mib: float
    """Of the process itself, without its children."""
    ended: float
    """On `time.monotonic`'s clock."""


def timed(command, folder, environ):
    with tempfile.TemporaryFile("w+") as output:
        started = time.monotonic()
        process = subprocess.Popen(
            command, cwd=folder, env=environ, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
        peaks_kib = [0]
        threading.Thread(target=_watch_memory, args=(process, peaks_kib), daemon=True).start()
        status, ended = process.wait(), time.monotonic()
        if status:
            output.seek(0)
            raise SystemExit(f"{' '.join(map(str, command))} exited {status}:\n{output.read()}")
    return Took(ended - started, peaks_kib[-1] / 1024, ended)


def _watch_memory(process, peaks_kib):
    """Linux's own high-water mark. `ru_maxrss` would count the children, and this process's size at the fork."""
    with suppress(OSError):
        while found := re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
            peaks_kib.append(int(found[1]))
            time.sleep(0.01)


class Dgcloud:
    """A project with one model, `model.onnx`, signed with the throwaway key."""

    def __init__(self, folder):
        self.folder, self.model = folder, folder / "model.onnx"
        folder.mkdir(parents=True, exist_ok=True)

    def run(self, *arguments, variables=None):
        environ = os.environ | {"PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring", "NO_GCE_CHECK": "true"}
        environ["PYTHONPATH"] = str(ROOT)
        program = Path(sys.executable).with_name("dgcloud")
        return timed([program, *arguments], self.folder, environ | (variables or {}))

    def build(self):
        """The size of the benchmark APK, in bytes."""
        (self.folder / "dgcloud.toml").write_text(runtime_tables())
        self.run("build", self.model.name, "--out", "apks")
        return max(path.stat().st_size for path in (self.folder / "apks").glob("*.apk"))

    def submit(self, farm, *options, devices=1):
        (self.folder / "dgcloud.toml").write_text(f"{runtime_tables()}\n{farm.config_toml(devices)}")
        took = self.run("submit", self.model.name, "--devices", "pixel-set", *options, variables=farm.environ)
        shutil.rmtree(self.folder / ".dgcloud" / "runs")  # A detached run keeps a copy of the model.
        return took


@dataclass(frozen=True)
class AppCenterCli:
    program: Path
    home: Path
    name = "appcenter-cli"

    def run(self, *arguments, **variables):
        quiet = {"NO_UPDATE_NOTIFIER": "1", "MOBILE_CENTER_TELEMETRY": "off"}
        environ = {"PATH": os.environ["PATH"], "HOME": str(self.home)} | quiet | variables
        return timed([self.program, *arguments], self.home, environ)

    def submit(self, farm, app, test):
        # Without `--env local` it ignores the endpoint, and calls Microsoft.
        where = ["--env", "local", "--token", farm.token, "--app", "acme/bench", "--devices", "acme/first-1"]
        return self.run(
            *("test", "run", "espresso", "--async", "--disable-telemetry", "--quiet", *where),
            *("--app-path", app, "--test-apk-path", test),
            APPCENTER_ENDPOINT=farm.url,
            NODE_EXTRA_CA_CERTS=str(farm.certificate),
        )


@dataclass(frozen=True)
class Gcloud:
    """Run it only where there is no network: it has hosts that no setting overrides."""

    program: Path
    home: Path
    name = "gcloud"

    def submit(self, farm, app, test):
        (self.home / "token").write_text(farm.token)
        settings = {
            "CONFIG": str(self.home / "gcloud"),
            "CORE_PROJECT": PROJECT,
            "CORE_DISABLE_USAGE_REPORTING": "true",
            "CORE_CHECK_GCE_METADATA": "false",
            "CORE_DISABLE_PROMPTS": "1",
            "COMPONENT_MANAGER_DISABLE_UPDATE_CHECK": "true",
            "AUTH_ACCESS_TOKEN_FILE": str(self.home / "token"),
            "API_ENDPOINT_OVERRIDES_TESTING": f"{farm.url}/",
            "API_ENDPOINT_OVERRIDES_TOOLRESULTS": f"{farm.url}/",
            "API_ENDPOINT_OVERRIDES_STORAGE": f"{farm.url}/storage/v1/",
        }
        environ = {f"CLOUDSDK_{name}": value for name, value in settings.items()}
        environ |= {"PATH": f"{self.program.parent}{os.pathsep}{os.environ['PATH']}", "HOME": str(self.home)}
        model = farm.models[0]
        command = [self.program, "firebase", "test", "android", "run", "--type", "instrumentation", "--async"]
        command += ["--app", app, "--test", test, "--device", f"model={model.codename},version={model.sdk}"]
        return timed(command, self.home, environ)


class Gradle:
    """The usual way to get a changed model into an APK: a clean build with a warm daemon. It does not sign."""

    def __init__(self, folder):
        copy_sources(read_sources(android_root(), *HARNESS_FOLDERS), folder / "sources")
        self._project = folder / "sources" / HARNESS_FOLDERS[0]
        self._properties = Library("onnx", runtime_settings("onnx")).properties(folder / "libraries")
        self._toolchain = Toolchain(Progress(), os.environ)

    def build_secs(self, model):
        assets = self._project / "bench/src/main/assets"
        assets.mkdir(exist_ok=True)
        shutil.copy(model, assets)
        started = time.monotonic()
        tasks = ["clean", ":app:assembleRelease", ":bench:assembleOnnxRelease"]
        self._toolchain.gradle(self._project, "--no-build-cache", *self._properties, *tasks)
        return time.monotonic() - started
