"""Prints the checks of `doctor --devices`."""

from itertools import groupby

import typer

from dgcloud.cli import output
from dgcloud.errors import ExitCode
from dgcloud.printable import printable
from dgcloud.selftest.run import SelfTest


def end_self_test(outcome: SelfTest, as_json: bool) -> None:
    if as_json:
        output.print_json(outcome)
    else:
        for device, checks in groupby(outcome.checks, key=lambda check: check.device):
            print(printable(f"\n{device}"))
            for check in checks:
                print(printable(f"{check.status:9}{check.check:17}{' '.join(check.detail.split())}"))
        print(f"\n{'No problems.' if outcome.ok else 'Figures from a device with a problem cannot be trusted.'}")
        print(printable(f"For a bug report, attach {outcome.bundle}. It holds the devices' logs, and no credentials."))
    if not outcome.ok:
        raise typer.Exit(ExitCode.INFRASTRUCTURE)
