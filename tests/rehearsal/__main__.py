"""Serves one rehearsal farm until Ctrl-C, and prints the variables and the configuration that lead to it."""

import argparse
import contextlib
import json
import shlex
import signal
import sys
import time

from tests.phone.hardware import ABIS, GPUS
from tests.rehearsal.clouds import CLOUDS


def make_phone(kind, gpu, abi):
    if kind == "scripted":
        from tests.phone.scripted import ScriptedPhone

        return ScriptedPhone()
    if kind == "none":
        return None
    from tests.phone.replay import ReplayPhone
    from tests.phone.robolectric import RealPhone

    phone = RealPhone(gpu=gpu, abi=abi)
    return phone if kind == "real" else ReplayPhone(phone)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.rehearsal", description=__doc__)
    parser.add_argument("farm", choices=CLOUDS)
    parser.add_argument(
        "--phone",
        choices=("real", "replay", "scripted", "none"),
        default="real",
        help="real executes the uploaded APKs, replay does so once, scripted invents records, none runs nothing",
    )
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

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    rehearsal = CLOUDS[options.farm](
        make_phone(options.phone, options.gpu, options.abi),
        devices=max(options.devices, 8),
        latency_secs=options.latency_ms / 1000,
        tls=options.tls,
        abi=None if options.phone == "none" else options.abi,
        verify=not options.no_verify,
    )
    with rehearsal, contextlib.suppress(KeyboardInterrupt):
        config = rehearsal.config_toml(options.devices)
        if options.phone != "none":
            from tests.phone.libraries import runtime_tables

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
