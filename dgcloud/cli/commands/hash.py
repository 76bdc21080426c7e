from typing import Annotated

import typer

from dgcloud.cli import options, output
from dgcloud.cli.progress import showing_progress
from dgcloud.printable import printable

app = options.new_app()


@app.command(name="hash", short_help="Print the sha256 of a model or data file at a URL.")
def hash_(
    address: Annotated[
        str, typer.Argument(metavar="ADDRESS", help="A URL that starts with hf://, s3://, gs:// or https://.")
    ],
    as_json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Download a file, and print its sha256 as lines to paste into dgcloud.toml.

    For a model, it also lists the files that belong to it, as `companions`: external data, the other parts of a GGUF
    file, settings and a tokeniser. The downloads stay in dgcloud's cache.

    \b
    Examples:
      dgcloud hash hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx
      dgcloud hash s3://team/data/photos.zip --json
    """
    from dgcloud.suite.addresses.discovery import hash_address
    from dgcloud.suite.addresses.fetching import Fetcher
    from dgcloud.suite.config.places import toml_key

    with showing_progress(verbose) as progress:
        hashed = hash_address(address, Fetcher(progress))
    if as_json:
        output.print_json(hashed)
        return
    print(f'sha256 = "{hashed.sha256}"')
    for name, sha256 in hashed.companions.items():
        print(printable(f'companions.{toml_key(name)} = "{sha256}"'))
    print("\n# On the command line, or in any key but `file`, end the address with this instead:")
    print(f"#{hashed.fragment}")
