"""What every kind of server gives to the code that fills the cache."""

from collections.abc import Callable
from typing import NamedTuple

from dgcloud.errors import UsageError

MAX_BYTES = 64 << 30
"""For a file, and for all that an archive holds. It stops a reply or an archive that has no end."""


class Absent(UsageError):
    """There is no such file."""


class Download(NamedTuple):
    size_bytes: int
    """0 where the server does not say."""
    read: Callable[[Callable[[bytes], object]], None]
    """Hands the content to its argument, in pieces."""


def too_large() -> UsageError:
    return UsageError(f"It is over the limit of {MAX_BYTES >> 30} GiB.", "Check the address.")
