import json
import os
from pathlib import Path

import typer

from dgcloud.cli import options, output
from dgcloud.errors import ExitCode
from dgcloud.printable import printable

app = options.new_app()


@app.command(short_help="Check the set-up, and say what to install.")
def doctor(config: options.ConfigFile = None, as_json: options.Json = False) -> None:
    """Check the configuration, runtimes, JDK, Gradle, SDK, cache, keyring, key, adb and credentials.

    Each check is reported as ok, as a note (something optional is missing), or as a problem (a build or one of your
    farms would fail). It uses no network.

    \b
    Examples:
      dgcloud doctor
      dgcloud doctor --json

    Exit codes: 0 if there is no problem, 2 if only the configuration has a problem, 3 for any other problem.
    """
    from dataclasses import asdict

    from dgcloud.cli.diagnosis import Diagnosis

    findings = []
    for finding in Diagnosis(config, Path.cwd(), os.environ).findings():
        findings.append(finding)
        if not as_json:
            label = f"{finding.status:9}{finding.check:14}"
            text = "\n".join(filter(None, (finding.detail, finding.remedy)))
            indented = text.replace("\n", "\n" + " " * len(label))
            print(printable(label + indented), flush=True)
    problems = [finding.check for finding in findings if finding.status == "problem"]
    if as_json:
        document = {"format": 1, "ok": not problems, "findings": [asdict(finding) for finding in findings]}
        output.print_document(json.dumps(document, indent=2) + "\n")
    elif problems:
        print(f"\nTo mend: {', '.join(problems)}.")
    else:
        print("\nNo problems.")
    if problems:
        raise typer.Exit(ExitCode.USAGE if problems == ["config"] else ExitCode.INFRASTRUCTURE)
