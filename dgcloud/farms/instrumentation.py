"""How a benchmark starts and how it ended, for the farms on which dgcloud runs `am instrument` itself."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

from dgcloud.schema.apks import RECORDS_FILE, RECORDS_FOLDER, TEST_CLASS, TEST_PACKAGE, TEST_RUNNER

if TYPE_CHECKING:
    from dgcloud.farms.port import Outcome

RUNNER = f"{TEST_PACKAGE}/{TEST_RUNNER}"
RECORDS_PATH = f"{RECORDS_FOLDER}/{RECORDS_FILE}"


def argument_words(arguments: Mapping[str, str]) -> list[str]:
    words = []
    for name, value in {"class": TEST_CLASS, **arguments}.items():
        words += ["-e", name, value]
    return words


def read_ending(output: str, advice_if_cut_off: str = "") -> "tuple[Outcome, str | None]":
    """Reads the outcome from what `am instrument -r` printed, because it exits 0 whatever happens."""
    if refusal := re.search(r"^INSTRUMENTATION_(?:STATUS: Error=|ABORTED: |FAILED: )(.*)", output, re.MULTILINE):
        return "infrastructure", f"Android could not run the benchmark: {refusal[1].strip()}"
    if crash := re.search(r"^INSTRUMENTATION_RESULT: shortMsg=(.*)", output, re.MULTILINE):
        return "crashed", crash[1].strip()
    if not re.search(r"^INSTRUMENTATION_CODE: ", output, re.MULTILINE):
        return "infrastructure", f"The connection to the phone broke during the benchmark. {advice_if_cut_off}".strip()
    if re.search(r"^INSTRUMENTATION_STATUS_CODE: -[12]\s*$", output, re.MULTILINE):
        return "failed", None
    return "passed", None
