import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dgcloud.cli import options, output
from dgcloud.printable import printable

if TYPE_CHECKING:
    from dgcloud.apk.signing.keys import ChosenKey
    from dgcloud.apk.signing.keystore import SigningKey
    from dgcloud.vault import Vault

app = options.new_app(
    """Keep the key that signs the APKs in the keyring.

    \b
    Examples:
      dgcloud keystore create
      dgcloud keystore import release.jks --alias upload
      dgcloud keystore show
    """
)
Force = Annotated[bool, typer.Option("--force", help="Replace the key that the keyring holds.")]


@app.command()
def create(force: Force = False, as_json: options.Json = False) -> None:
    """Make a new key, and store it in the keyring.

    \b
    Example:
      dgcloud keystore create
    """
    from dgcloud.apk.signing.keys import check_replaceable
    from dgcloud.apk.signing.keystore import SigningKey
    from dgcloud.vault import Vault

    vault = Vault(os.environ)
    check_replaceable(vault, force)
    _store(vault, SigningKey.generate("dgcloud"), as_json)


@app.command("import")
def import_(
    file: Annotated[
        Path | None,
        typer.Argument(
            metavar="FILE",
            help="A JKS or PKCS12 keystore, or a file of depthgauger_keystore_* properties. "
            "[default: ~/.gradle/gradle.properties]",
        ),
    ] = None,
    alias: Annotated[
        str | None, typer.Option(metavar="NAME", help="Which key to import, if the file holds several.")
    ] = None,
    force: Force = False,
    as_json: options.Json = False,
) -> None:
    """Copy an existing key into the keyring.

    A keystore's password comes from DGCLOUD_KEYSTORE_PASSWORD, else a prompt, else a line of standard input. A key's
    own password, if it has one, comes from DGCLOUD_KEY_PASSWORD, else a second prompt or line.

    \b
    Examples:
      dgcloud keystore import release.jks --alias upload
      dgcloud keystore import release.p12 < password.txt
      dgcloud keystore import
    """
    from dgcloud.apk.signing.keys import check_replaceable, import_key
    from dgcloud.cli.asking import ask_secret
    from dgcloud.vault import Vault

    key = import_key(file, alias, os.environ, ask_secret)
    vault = Vault(os.environ)
    check_replaceable(vault, force)
    _store(vault, key, as_json)


@app.command(short_help="Show the key that signs the APKs.")
def show(as_json: options.Json = False) -> None:
    """Show the key that the next build would sign with, and where it comes from.

    \b
    Example:
      dgcloud keystore show --json
    """
    from dgcloud.apk.signing.keys import find_key
    from dgcloud.vault import Vault

    chosen = find_key(os.environ, Vault(os.environ))
    heading = f"The signing key comes from the {chosen.source}."
    if chosen.source == "throwaway":
        heading = (
            "No key is set up, so a throwaway one from the cache signs the APKs. `dgcloud keystore create` makes one."
        )
    _describe(heading, chosen, as_json)


@app.command()
def delete(yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation.")] = False) -> None:
    """Remove the key from the keyring. This cannot be undone.

    \b
    Example:
      dgcloud keystore delete --yes
    """
    from dgcloud.apk.signing.keys import delete_key
    from dgcloud.cli.asking import confirmed
    from dgcloud.vault import Vault

    if not (yes or confirmed("Remove the signing key for good?")):
        print("Nothing was removed.")
    elif delete_key(Vault(os.environ)):
        print("Removed the key from the keyring.")
    else:
        print("The keyring had no key.")


def _store(vault: "Vault", key: "SigningKey", as_json: bool) -> None:
    from dgcloud.apk.signing import keys

    keys.store_key(vault, key)
    heading = "Stored the key in the keyring."
    for name in filter(os.environ.get, (keys.FILE_VARIABLE, keys.BASE64_VARIABLE)):
        heading += f" {name} is set in the environment, and is used instead of the keyring."
    _describe(heading, keys.ChosenKey(key, "keyring"), as_json)


def _describe(heading: str, chosen: "ChosenKey", as_json: bool) -> None:
    if as_json:
        output.print_json_fields(source=chosen.source, **chosen.facts())
    else:
        print(printable(heading))
        for name, value in chosen.facts().items():
            print(printable(f"  {name:20}{value}"))
