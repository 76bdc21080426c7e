"""Serves one rehearsal farm until Ctrl-C, and prints the variables and the configuration that lead to it."""

import argparse
import contextlib
import json
import shlex
import signal
import sys
import time

from tests.support.phone.art import vm
from tests.support.phone.art.phone import ArtPhone
from tests.support.phone.hardware import ABIS, GPUS
from tests.support.rehearsal.clouds import CLOUDS


def make_phone(options):
    if options.phone == "scripted":
        from tests.support.phone.scripted import ScriptedPhone

        return ScriptedPhone()
    if options.phone == "none":
        return None
    from tests.support.phone.replay import ReplayPhone
    from tests.support.phone.robolectric import RealPhone

    if options.vm == "art":
        if vm.absence():
            sys.exit(f"{vm.absence()}\nUse --vm robolectric, or name a mirror in DGCLOUD_TEST_DEBIAN_MIRROR.")
        print("Starting ART. The first time, building it takes a few minutes.", file=sys.stderr)
        vm.build()
        phone = ArtPhone(gpu=options.gpu, heap_mb=options.heap_mb or vm.LARGE_HEAP_MB, checks_jni=False)
    else:
        phone = RealPhone(gpu=options.gpu, abi=options.abi)
    return phone if options.phone == "real" else ReplayPhone(phone)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.rehearsal", description=__doc__)
    parser.add_argument("farm", choices=CLOUDS)
    parser.add_argument(
        "--phone",
        choices=("real", "replay", "scripted", "none"),
        default="real",
        help="real executes the uploaded APKs, replay does so once, scripted invents records, none runs nothing",
    )
    parser.add_argument(
        "--vm",
        choices=("robolectric", "art"),
        default="robolectric",
        help="robolectric has Android's framework, on a desktop JVM; art is Android 10's own VM, built on first use",
    )
    parser.add_argument("--heap-mb", type=int, help=f"the limit of ART's Java heap; by default {vm.LARGE_HEAP_MB}")
    parser.add_argument("--gpu", choices=GPUS, help="give the phone a software GPU with this API")
    parser.add_argument("--abi", choices=ABIS, default=ABIS[0], help="arm64-v8a is emulated, so its times mean nothing")
    parser.add_argument("--devices", type=int, default=2, help="how many are in pixel-set")
    parser.add_argument("--latency-ms", type=float, default=0, help="added to every request")
    parser.add_argument("--tls", action="store_true", help="serve HTTPS, as appcenter-cli demands")
    parser.add_argument("--no-verify", action="store_true", help="do not check the APKs with apksigner")
    parser.add_argument("--json", action="store_true", help="print one line, with `environ` and `config`")
    options = parser.parse_args()
    if options.gpu and options.abi != ABIS[0]:
        parser.error("--gpu runs only beside x86_64")
    if options.vm == "art" and options.abi != ABIS[0]:
        parser.error("--vm art runs only on x86_64")
    if options.heap_mb is not None and (options.vm != "art" or options.heap_mb not in vm.HEAPS_MB):
        parser.error(f"--heap-mb needs --vm art, and a size from {vm.HEAPS_MB[0]} to {vm.HEAPS_MB[-1]}")

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    rehearsal = CLOUDS[options.farm](
        make_phone(options),
        devices=max(options.devices, 8),
        latency_secs=options.latency_ms / 1000,
        tls=options.tls,
        abi=None if options.phone == "none" else options.abi,
        verify=not options.no_verify,
    )
    with rehearsal, contextlib.suppress(KeyboardInterrupt):
        config = rehearsal.config_toml(options.devices)
        if options.phone != "none":
            from tests.support.phone.libraries import runtime_tables

            config += f"\n{runtime_tables(options.abi)}"
        if options.json:
            print(json.dumps({"environ": rehearsal.environ, "config": config}), flush=True)
        else:
            exports = (f"export {name}={shlex.quote(value)}" for name, value in rehearsal.environ.items())
            print("# In the shell that runs dgcloud:", *exports, "\n# In dgcloud.toml:", config, sep="\n", flush=True)
        while True:
            time.sleep(0.5)
            while rehearsal.violations:
                print(rehearsal.violations.pop(0), file=sys.stderr)


if __name__ == "__main__":
    main()
