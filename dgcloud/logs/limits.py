"""How much input is accepted. Each limit is far above what real tools write; docs/extract.md lists them."""

from dgcloud.errors import UsageError
from dgcloud.schema.stored import MAX_STORED_BYTES

MIB = 1 << 20

LINE_BYTES = 8 * MIB
DOCUMENT_BYTES = 128 * MIB
RESULTS_BYTES = MAX_STORED_BYTES
JSON_DEPTH = 64
RECORD_BYTES = 32 * MIB
RECORD_PARTS = 4096
ARCHIVE_DEPTH = 4
ARCHIVE_MEMBERS = 20_000
# Real logs shrink about 10 times, one line repeated about 300 times, and a decompression bomb 1,000 times.
EXPANSION_RATIO = 500
EXPANSION_ALLOWANCE_BYTES = 256 * MIB


def exceeded(where: str, what: str, remedy: str = "Check that this is the right file.") -> UsageError:
    return UsageError(f"{where} is past a limit: {what}.", remedy)
