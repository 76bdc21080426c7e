"""One real execution, replayed for any number of runs and devices."""

import base64
import dataclasses
import os
import pickle
import re
import zlib
from collections import defaultdict
from pathlib import Path

from pydantic import TypeAdapter

from dgcloud.logs.framing import frame
from dgcloud.schema.records import Record
from tests.support.phone.assets import plain_arguments, sha256
from tests.support.phone.output import DEFAULT_DEVICE, PhoneOutput, status
from tests.support.phone.workshop import SOURCES, cached

_LINE = re.compile(r"DGCLOUD1 (?P<plan_hash>\w+) \S+ \w+ (?P<sequence>\d+) (?P<part>\d+)/\d+ \w+ (?P<base64>\S*);")
_STATUS = re.compile(rf"INSTRUMENTATION_STATUS: dgcloud=({_LINE.pattern})\nINSTRUMENTATION_STATUS_CODE: 2\n")


class ReplayPhone:
    """Executes each distinct pair of APKs and choice of cases once, and keeps the output in the test cache."""

    def __init__(self, phone):
        self._phone = phone

    def instrument(self, app, test, arguments, device=DEFAULT_DEVICE, pushed=None):
        arguments = plain_arguments(arguments)
        fixed = dict(sorted({**arguments, "run": "recorded"}.items()))
        recorded = self._once(
            [app, test], fixed, pushed, lambda: self._phone.instrument(app, test, fixed, pushed=pushed)
        )
        return _reframed(recorded, arguments.get("run", "-"), device)

    def game_loop(self, app, loop, device=DEFAULT_DEVICE, pushed=None):
        recorded = self._once([app], loop, pushed, lambda: self._phone.game_loop(app, loop, pushed=pushed))
        return _reframed(recorded, "-", device)

    def _once(self, apks, choice, pushed, execute):
        def record(folder):
            output = execute()
            if output.timed_out:
                raise TimeoutError("The execution timed out, and so is not worth replaying.")
            (folder / "output.pickle").write_bytes(pickle.dumps(output))

        stand_in = sorted([*SOURCES.rglob("*.*"), *SOURCES.parent.rglob("*.py")])
        beside = sorted((path, sha256(file)) for path, file in (pushed or {}).items())
        key = [[sha256(Path(apk)) for apk in apks], beside, choice, self._phone, *stand_in]
        return pickle.loads((cached("replays", key, record) / "output.pickle").read_bytes())


def _reframed(output, run, device):
    """The same records, with this run's token, a new execution id, and the device's name."""
    parts, plan_hash = defaultdict(dict), None
    for entry in output.entries:
        if found := _LINE.fullmatch(entry.message):
            plan_hash, parts[int(found["sequence"])][int(found["part"])] = found["plan_hash"], found["base64"]
    execution, framed = os.urandom(4).hex(), {}
    for sequence, pieces in parts.items():
        record = TypeAdapter(Record).validate_json(zlib.decompress(base64.b64decode("".join(pieces.values()))))
        if record.type == "start":
            record.device.model = device
        framed[sequence] = frame(record, plan_hash=plan_hash, run=run, execution=execution, sequence=sequence)

    def replacing(text):
        """A record's first line brings all its new lines, of which there may be more or fewer."""
        found = _LINE.fullmatch(text)
        if not found:
            return [text]
        return framed.get(int(found["sequence"]), []) if found["part"] == "1" else []

    return PhoneOutput(
        entries=[dataclasses.replace(old, message=new) for old in output.entries for new in replacing(old.message)],
        instrumentation=_STATUS.sub(
            lambda old: "".join(status(2, dgcloud=new) for new in replacing(old[1])), output.instrumentation
        ),
        records_file="".join(f"{new}\n" for old in output.records_file.splitlines() for new in replacing(old)),
        crashed=output.crashed,
    )
