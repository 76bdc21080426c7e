"""ART's verifier, which decides on a phone whether a class may run."""

import tempfile
from collections import defaultdict
from pathlib import Path

from tests.support.phone.art import vm


def outcomes(apk):
    """The names of an APK's classes, by `accepted`, `deferred`, `unloadable` or `rejected`.

    They are checked against Android's own classes, with none of our stand-ins.
    """
    with tempfile.TemporaryDirectory(prefix="verifier-") as data:
        printed = vm.output_of(Path(data), ["Verifier", apk], stand_ins=False)
    names = defaultdict(list)
    for line in printed.splitlines():
        outcome, name = line.split()
        names[outcome].append(name)
    return names
