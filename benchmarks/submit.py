"""How long a submission takes, beside the vendors' own clients, on the same stand-in farm and the same APKs.

    npm install --ignore-scripts --prefix PEERS appcenter-cli@3.0.4
    micromamba create -p PEERS/gcloud -c conda-forge google-cloud-sdk
    python benchmarks/submit.py --appcenter-cli PEERS/node_modules/.bin/appcenter --gcloud PEERS/gcloud/bin/gcloud

Prints a Markdown table of medians, and exits 1 if a target is missed. Linux only. Everything stays on loopback:
the peers' telemetry is off, and gcloud's row runs in a network namespace (`unshare`).
"""

import argparse
import compileall
import fcntl
import os
import socket
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks import submit_rows as rows
from benchmarks.submit_clients import Dgcloud
from tests.support.needs import ROOT

ROWS = {
    "start-up": (rows.start_up, "appcenter_cli"),
    "changed-model": (rows.changed_model, "appcenter_cli"),
    "upload-appcenter": (rows.upload_appcenter, "appcenter_cli"),
    "upload-firebase": (rows.upload_firebase, "gcloud"),
    "huge-upload": (rows.huge_upload, None),
    "many-devices": (rows.many_devices, None),
    "after-the-job": (rows.after_the_job, None),
}
FARMS = ["appcenter", "firebase", "device-run", "browserstack"]
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1


def parse_options():
    def program(text):
        return Path(text).absolute()

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--appcenter-cli", type=program, metavar="PROGRAM")
    parser.add_argument("--gcloud", type=program, metavar="PROGRAM")
    parser.add_argument("--rounds", type=int, default=5, help="after one that is not counted")
    parser.add_argument("--model-mb", type=int, default=25, help="for changed-model")
    parser.add_argument("--no-gradle", action="store_true", help="leave out changed-model's Gradle build")
    parser.add_argument("--apk-mb", type=int, default=100, help="for the two uploads")
    parser.add_argument("--huge-mb", type=int, default=1000, help="for huge-upload")
    parser.add_argument("--devices", type=int, default=50, help="for many-devices")
    parser.add_argument("--job-secs", type=float, default=60, help="for after-the-job")
    parser.add_argument("--farms", nargs="+", choices=FARMS, default=FARMS, help="for those last two")
    parser.add_argument("--in-namespace", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    for name in options.rows:
        if (peer := ROWS[name][1]) and not getattr(options, peer):
            parser.error(f"{name} needs --{peer.replace('_', '-')}")
    return options


def measure(name, options):
    """Prints the row's lines, and says whether all met their targets."""
    if ROWS[name][1] == "gcloud" and not options.in_namespace:
        again = [sys.executable, __file__, *sys.argv[1:], "--in-namespace", "--rows", name]
        return subprocess.run(["unshare", "--map-root-user", "--net", *again]).returncode == 0
    met = True
    with tempfile.TemporaryDirectory(prefix="submit-") as scratch:
        for line in ROWS[name][0](options, Path(scratch)):
            cells = (line.work, line.ours, line.against, line.ratio, line.target, "yes" if line.met else "NO")
            print(f"| {' | '.join(cells)} |", flush=True)
            met &= line.met
    return met


def raise_loopback():
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))


def build_harness():
    """Now, while the network is there and no clock is running."""
    with tempfile.TemporaryDirectory(prefix="submit-") as scratch:
        dgcloud = Dgcloud(Path(scratch))
        rows.write_model(dgcloud, 1, seed=0)
        dgcloud.build()


def main():
    options = parse_options()
    if options.in_namespace:
        raise_loopback()
    else:
        compileall.compile_dir(ROOT / "dgcloud", quiet=1)  # As pip does when it installs a wheel.
        if options.rows != ["start-up"]:
            build_harness()
        print(
            f"Medians of {options.rounds} rounds, on {os.cpu_count()} cores with a load of {os.getloadavg()[0]:.1f}.\n"
        )
        print("| Work | dgcloud | Against | Ratio | Target | Met |\n|---|---|---|---|---|---|", flush=True)
    missed = [name for name in options.rows if not measure(name, options)]
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
