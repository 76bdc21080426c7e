import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dgcloud.cli import options, output
from dgcloud.printable import printable

if TYPE_CHECKING:
    from dgcloud.apk.signing.keys import FoundKey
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
            metavar="[FILE]",
            help="A JKS or PKCS12 keystore, or a file of depthgauger_keystore_* properties. "
            "The default is ~/.gradle/gradle.properties.",
        ),
    ] = None,
    alias: Annotated[str | None, typer.Option(metavar="NAME", help="The key, where there are several.")] = None,
    force: Force = False,
    as_json: options.Json = False,
) -> None:
    """Copy a key of yours into the keyring.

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

    key, vault = import_key(file, alias, os.environ, ask_secret), Vault(os.environ)
    check_replaceable(vault, force)
    _store(vault, key, as_json)


@app.command()
def show(as_json: options.Json = False) -> None:
    """Show the key that would sign, and where it comes from.

    \b
    Example:
      dgcloud keystore show --json
    """
    from dgcloud.apk.signing.keys import find_key
    from dgcloud.vault import Vault

    found = find_key(os.environ, Vault(os.environ))
    heading = f"The signing key comes from the {found.source}."
    if found.source == "throwaway":
        heading = "No key is set up, so this throwaway one from the cache signs. `dgcloud keystore create` makes one."
    _describe(heading, found, as_json)


@app.command()
def delete(yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask, on a terminal.")] = False) -> None:
    """Remove the key from the keyring, for good.

    \b
    Example:
      dgcloud keystore delete --yes
    """
    from dgcloud.apk.signing.keys import delete_key
    from dgcloud.cli.asking import confirmed
    from dgcloud.vault import Vault

    if not (yes or confirmed("Remove the signing key for good?")):
        print("Nothing was removed.")
    else:
        print("Removed the key from the keyring." if delete_key(Vault(os.environ)) else "The keyring had no key.")


def _store(vault: "Vault", key: "SigningKey", as_json: bool) -> None:
    from dgcloud.apk.signing import keys

    keys.store_key(vault, key)
    heading = "Stored the key in the keyring."
    for name in filter(os.environ.get, (keys.FILE_VARIABLE, keys.BASE64_VARIABLE)):
        heading += f" {name} is set in the environment, which comes first."
    _describe(heading, keys.FoundKey(key, "keyring"), as_json)


def _describe(heading: str, found: "FoundKey", as_json: bool) -> None:
    if as_json:
        output.print_document(json.dumps({"format": 1, "source": found.source, **found.facts()}, indent=2) + "\n")
    else:
        print(printable("\n".join([heading, *(f"  {name:20}{value}" for name, value in found.facts().items())])))
