"""The first `dgcloud build`, with the downloads already there, beside an earlier commit's.

    python -m benchmarks.first_build [--against d048c99] [--rounds 1] [--only-first]

`first` has nothing but the downloads, so it assembles the SDK, and Gradle has never run. `again` follows it, with only
the harness and its working folder removed, as after an upgrade. Neither finds a Gradle daemon. The downloads are taken
from this computer's caches, which one ordinary build fills. Exits 1 if a ratio is over 0.5.
"""

import argparse
import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import psutil
import tomli_w

from benchmarks.releases import ROOT, unpacked
from dgcloud.cache import cache_folder
from tests.support.models import onnx_model
from tests.support.phone.libraries import runtime_settings

ROWS = ["first", "again"]
TARGET = 0.5


class Computer:
    """A project, and caches of its own that hold only downloads."""

    def __init__(self, folder, checkout):
        self._cache, self._gradle_home, self._project = (folder / name for name in ("cache", "gradle", "project"))
        self._checkout = checkout
        users_gradle_home = Path(os.environ.get("GRADLE_USER_HOME", Path.home() / ".gradle"))
        unwanted = shutil.ignore_patterns("*.lock", "fetch")
        shutil.copytree(users_gradle_home / "caches/modules-2", self._gradle_home / "caches/modules-2", ignore=unwanted)
        for name in ("jars", "gradle"):
            if (cache_folder() / name).is_dir():
                shutil.copytree(cache_folder() / name, self._cache / name, ignore=unwanted)
        self._project.mkdir()
        onnx_model(self._project / "model.onnx")
        table = runtime_settings("onnx").model_dump(mode="json", exclude_defaults=True)
        (self._project / "dgcloud.toml").write_text(tomli_w.dumps({"runtimes": {"onnx": table}}))

    def build_secs(self):
        """By the clock, and of processor time with the daemon's."""
        for name in ("harness", "work", "apks"):
            shutil.rmtree(self._cache / name, ignore_errors=True)
        environ = {name: value for name, value in os.environ.items() if not name.startswith("ANDROID_")}
        environ |= {
            "PYTHONPATH": str(self._checkout),
            "DGCLOUD_CACHE": str(self._cache),
            "GRADLE_USER_HOME": str(self._gradle_home),
            "PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring",
        }
        command = [sys.executable, "-m", "dgcloud", "build", "model.onnx", "--out", "apks"]
        before, began = os.times(), time.monotonic()
        done = subprocess.run(command, cwd=self._project, env=environ, capture_output=True, text=True)
        secs, after = time.monotonic() - began, os.times()
        daemon_secs = self._stop_daemons()
        if done.returncode:
            raise SystemExit(done.stderr)
        used_secs = after.children_user + after.children_system - before.children_user - before.children_system
        return secs, used_secs + daemon_secs

    def _stop_daemons(self):
        """Gives their processor time. Each names its log after its process."""
        used_secs = 0
        for log in self._gradle_home.glob("daemon/*/daemon-*.out.log"):
            with contextlib.suppress(psutil.NoSuchProcess):
                daemon = psutil.Process(int(log.name.removeprefix("daemon-").partition(".")[0]))
                if daemon.cwd().startswith(str(self._gradle_home.resolve())):
                    used_secs += sum(daemon.cpu_times()[:4])
                    daemon.terminate()
                    psutil.wait_procs([daemon], timeout=10)
            log.unlink()
        return used_secs


def one_round(scratch, checkout, rows):
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        computer = Computer(Path(folder), checkout)
        return [computer.build_secs() for _ in rows]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--against", default="d048c99", metavar="COMMIT")
    parser.add_argument("--rounds", type=int, default=1, help="the median counts")
    parser.add_argument("--only-first", action="store_true", help="leave out `again`")
    options = parser.parse_args()
    rows = ROWS[:1] if options.only_first else ROWS

    with tempfile.TemporaryDirectory() as scratch:
        checkouts = ROOT, unpacked(options.against, scratch)
        rounds = [[one_round(scratch, checkout, rows) for checkout in checkouts] for _ in range(options.rounds)]
    is_met = True
    print(f"| Row | Time | dgcloud | {options.against} | Ratio |\n|---|---|---|---|---|")
    for place, row in enumerate(rows):
        figures = [(*ours[place], *theirs[place]) for ours, theirs in rounds]
        our_secs, our_cpu, their_secs, their_cpu = map(median, zip(*figures, strict=True))
        print(f"| {row} | clock | {our_secs:.1f} s | {their_secs:.1f} s | {our_secs / their_secs:.2f} |")
        print(f"| | processor | {our_cpu:.1f} s | {their_cpu:.1f} s | {our_cpu / their_cpu:.2f} |")
        is_met &= our_secs / their_secs <= TARGET
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
