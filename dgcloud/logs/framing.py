"""Records as checksummed lines that survive logcat. docs/records.md defines the framing."""

import base64
import re
import zlib
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from dgcloud.logs import limits
from dgcloud.schema.records import Record

MARKER = "DGCLOUD1"
PART_CHARS = 3000

_LINE = re.compile(
    rf"{MARKER} (\S+) (\S+) (\S+) (\d{{1,9}}) (\d{{1,9}})/(\d{{1,9}}) ([0-9a-f]{{8}}) (?:([A-Za-z0-9+/=]+);)?", re.ASCII
)
_ABSURD_NUMBER = re.compile(rb"[:,\[] ?-?\d{100}")


class ExecutionId(NamedTuple):
    plan_hash: str
    run: str
    execution: str


class Envelope(NamedTuple):
    """What all the lines of one record share."""

    execution: ExecutionId
    sequence: int
    parts: int
    crc: str

    def checksum_matches(self, payload: str) -> bool:
        return _checksum(self.execution, self.sequence, payload) == self.crc


class Part(NamedTuple):
    envelope: Envelope
    number: int
    payload: str | None
    """None where the line was cut or garbled."""


class UnreadableRecord(ValueError):
    """The checksum is right, but the content is not a record."""


def frame(record: Record, *, plan_hash: str, run: str, execution: str, sequence: int) -> list[str]:
    payload = base64.b64encode(zlib.compress(record.model_dump_json().encode())).decode()
    crc = _checksum(ExecutionId(plan_hash, run, execution), sequence, payload)
    parts = [payload[start : start + PART_CHARS] for start in range(0, len(payload), PART_CHARS)]
    return [
        f"{MARKER} {plan_hash} {run} {execution} {sequence} {number}/{len(parts)} {crc} {part};"
        for number, part in enumerate(parts, start=1)
    ]


def parts_in(text: str) -> Iterator[Part]:
    for match in _LINE.finditer(text):
        plan_hash, run, execution, sequence, number, parts, crc, payload = match.groups()
        envelope = Envelope(ExecutionId(plan_hash, run, execution), int(sequence), int(parts), crc)
        yield Part(envelope, int(number), payload)


def unpack(payload: str, where: str) -> Record:
    inflater = zlib.decompressobj()
    try:
        content = inflater.decompress(base64.b64decode(payload), limits.RECORD_BYTES + 1)
    except (ValueError, zlib.error) as error:
        raise UnreadableRecord(f"cannot be decompressed ({error})") from error
    if len(content) > limits.RECORD_BYTES:
        raise limits.exceeded(where, f"a record expands to more than {limits.RECORD_BYTES // limits.MIB} MiB")
    if _ABSURD_NUMBER.search(content):
        raise UnreadableRecord("holds a number too large to compute with")
    try:
        return _records().validate_json(content)
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"])) or "its JSON"
        raise UnreadableRecord(f"is not valid ({field}: {first['msg']})") from error


def _checksum(execution: ExecutionId, sequence: int, payload: str) -> str:
    covered = " ".join((*execution, str(sequence), payload))
    return f"{zlib.crc32(covered.encode()):08x}"


@cache
def _records() -> TypeAdapter[Record]:
    return TypeAdapter(Record)
