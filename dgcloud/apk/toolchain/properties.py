"""Java's `.properties` files, such as `gradle.properties`."""

from pathlib import Path

from dgcloud.errors import UsageError
from dgcloud.text import decode


def parse_properties(content: bytes, path: Path) -> dict[str, str]:
    import javaproperties  # It takes 40 ms, and a run on `host` never needs it.

    try:
        return javaproperties.loads(decode(content, path))
    except javaproperties.InvalidUEscapeError:
        # Not chained: the library's error quotes the text, which may be a password.
        raise UsageError(
            f"{path} has a \\u that four hexadecimal digits do not follow.", "Write each \\ twice, or use / in a path."
        ) from None
