import os
from typing import Annotated

import typer

from dgcloud.cli import options, output
from dgcloud.errors import DgcloudError, UsageError, did_you_mean
from dgcloud.farms.registry import all_specs, keyring_secrets
from dgcloud.printable import printable

app = options.new_app(
    """Keep farm credentials in the keyring.

    \b
    Examples:
      dgcloud auth login browserstack
      dgcloud auth status
      dgcloud auth logout browserstack
    """
)
Farm = Annotated[str, typer.Argument(metavar="FARM", help=f"One of {', '.join(keyring_secrets())}.")]


def _login_help() -> str:
    lines = [
        "Store a farm's credentials in the keyring.",
        "",
        "On a terminal it asks for them. Otherwise it reads them from standard input, one per line, in this order:",
        "",
        "\b",
    ]
    for farm, names in keyring_secrets().items():
        lines.append(f"  {farm}: {', '.join(names)}")
    lines += ["", "\b", "Examples:", "  dgcloud auth login browserstack", "  dgcloud auth login appcenter < token.txt"]
    return "\n".join(lines)


@app.command(help=_login_help())
def login(farm: Farm) -> None:
    from dgcloud.cli.asking import ask_secret
    from dgcloud.vault import KeyringError, Vault, checked_token

    names = _secret_names(farm)
    vault = Vault(os.environ)
    try:
        vault.get(names[0])  # Before anyone types a secret that could not be kept.
    except KeyringError as error:
        raise KeyringError(error.cause, f"{error.remedy} Or set {' and '.join(names)} instead.") from None
    secrets = {}
    for name in names:
        try:
            secrets[name] = checked_token(name, ask_secret(name).strip())
        except DgcloudError as error:
            raise UsageError(error.cause, error.remedy) from None
        if not secrets[name]:
            raise UsageError(f"No {name} was given.", f"Give {', then '.join(names)} on standard input, one a line.")
    for name, secret in secrets.items():
        vault.set(name, secret)
    print(f"Stored the {farm} credentials in the keyring.")
    _mention_variables(names)


@app.command(short_help="Show where each farm's credentials come from.")
def status(as_json: options.Json = False) -> None:
    """Show where each farm's credentials would come from.

    It shows no secret, and does not ask the farms whether the credentials are valid.

    \b
    Examples:
      dgcloud auth status
      dgcloud auth status --json
    """
    from dataclasses import asdict

    from dgcloud.cli.logins import find_logins
    from dgcloud.vault import Vault

    logins = find_logins(os.environ, Vault(os.environ))
    if as_json:
        output.print_json_fields(logins=[asdict(entry) for entry in logins])
        return
    for entry in logins:
        print(printable(f"{entry.vendor:14}{entry.detail}"))
        if entry.remedy:
            print(printable(f"{'':14}{entry.remedy}"))


@app.command()
def logout(farm: Farm) -> None:
    """Remove a farm's credentials from the keyring.

    \b
    Example:
      dgcloud auth logout appcenter
    """
    from dgcloud.vault import Vault

    names = _secret_names(farm)
    vault = Vault(os.environ)
    removed = [name for name in names if vault.delete(name)]
    print(f"Removed the {farm} credentials from the keyring." if removed else f"The keyring had none for {farm}.")
    _mention_variables(names)


def _secret_names(farm: str) -> tuple[str, ...]:
    secrets = keyring_secrets()
    if farm in secrets:
        return secrets[farm]
    for name, spec in all_specs().items():
        sign_in = spec.external_sign_in
        if sign_in and farm in (name, sign_in.vendor):
            raise UsageError(f"{farm} uses {sign_in.description}, which dgcloud does not keep.", sign_in.advice)
    # The name is not echoed, in case it is the token itself.
    raise UsageError("dgcloud keeps no credentials for a farm of that name.", did_you_mean(farm, secrets))


def _mention_variables(names: tuple[str, ...]) -> None:
    for name in filter(os.environ.get, names):
        print(f"{name} is set in the environment, and is used instead of the keyring.")
