"""dgcloud's own records, put together from whatever copies of their lines survive."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import islice, pairwise, product

from dgcloud.logs import delegation, limits
from dgcloud.logs.delegation import DelegateLog
from dgcloud.logs.findings import Findings
from dgcloud.logs.framing import MARKER, Envelope, ExecutionId, Part, UnreadableRecord, parts_in, unpack
from dgcloud.logs.lines import Line, Needles
from dgcloud.schema.records import BeginRecord, CellRecord, Record, StartRecord, WindowRecord

_COPIES_KEPT = 4  # How many differing copies of one part are kept.
_COMBINATIONS_TRIED = 256


@dataclass
class HarnessRun:
    """One start of the harness."""

    plan_hash: str
    run: str
    execution: str
    start: StartRecord | None = None
    cells: dict[int, CellRecord] = field(default_factory=dict)
    cut_short: dict[int, CellRecord] = field(default_factory=dict)
    """The features that began and have no cell record, each with its curve so far."""
    begun: list[int] = field(default_factory=list)
    ended: bool = False
    damaged: list[str] = field(default_factory=list)
    source: str | None = None
    """The first file that it was seen in."""


class RecordAssembler:
    """Takes the parts from any number of files."""

    def __init__(self) -> None:
        self._sources: dict[ExecutionId, str] = {}
        self._copies: dict[Envelope, dict[int, list[str]]] = {}
        self._assembled: set[Envelope] = set()
        self._records: dict[ExecutionId, dict[int, Record]] = defaultdict(dict)
        self._unreadable: dict[Envelope, str] = {}
        self._delegate_logs: dict[tuple[ExecutionId, int], DelegateLog] = {}
        self.parts_seen = 0

    def add(self, part: Part, source: str) -> None:
        envelope = part.envelope
        self.parts_seen += 1
        self._sources.setdefault(envelope.execution, source)
        if envelope in self._assembled:
            return
        copies = self._copies.setdefault(envelope, {})
        if part.payload is None or not 1 <= part.number <= envelope.parts <= limits.RECORD_PARTS:
            return
        known = copies.setdefault(part.number, [])
        if part.payload not in known and len(known) < _COPIES_KEPT:
            known.append(part.payload)
            if len(copies) == envelope.parts:
                self._assemble(envelope, source)

    def add_delegate_log(self, execution: ExecutionId, sequence: int, delegate_log: DelegateLog) -> None:
        """Notes what TFLite logged between this record and the next."""
        self._delegate_logs.setdefault((execution, sequence), delegate_log)

    def executions(self) -> list[HarnessRun]:
        broken: dict[ExecutionId, dict[int, str]] = defaultdict(dict)
        sound_checksums = {envelope.crc for envelope in self._assembled}
        for envelope, copies in self._copies.items():
            # A line whose header was garbled looks like another record, but still has the checksum of its own.
            if envelope.crc not in sound_checksums:
                broken[envelope.execution][envelope.sequence] = _describe_damage(envelope, len(copies))
        for envelope, reason in self._unreadable.items():
            broken[envelope.execution][envelope.sequence] = reason
        return [
            self._execution(execution, broken[execution])
            for execution in self._sources
            if self._records[execution] or broken[execution]
        ]

    def _assemble(self, envelope: Envelope, source: str) -> None:
        choices = [copies for _, copies in sorted(self._copies[envelope].items())]
        # Copies come from whole files, so the first or the latest of every part is the likeliest to be sound.
        likeliest = tuple(copies[-1] for copies in choices)
        combinations = [likeliest, *islice(product(*choices), _COMBINATIONS_TRIED)]
        payloads = ("".join(parts) for parts in combinations)
        payload = next(filter(envelope.checksum_matches, payloads), None)
        if payload is None:
            return
        try:
            self._records[envelope.execution][envelope.sequence] = unpack(payload, source)
        except UnreadableRecord as error:
            self._unreadable[envelope] = str(error)
        self._assembled.add(envelope)
        del self._copies[envelope]

    def _execution(self, execution: ExecutionId, broken: dict[int, str]) -> HarnessRun:
        records = self._records[execution]
        run = HarnessRun(*execution, source=self._sources[execution])
        gpu_api = None
        for sequence, record in sorted(records.items()):
            if isinstance(record, StartRecord):
                run.start = record
            elif isinstance(record, BeginRecord):
                run.begun.append(record.case)
                if record.cell:
                    run.cut_short[record.case] = _with_windows(record.cell, records)
            elif isinstance(record, WindowRecord):
                continue
            elif isinstance(record, CellRecord) and record.feature:
                run.cells[record.case] = _with_windows(record, records)
                run.cut_short.pop(record.case, None)
            elif isinstance(record, CellRecord):
                delegate_log = self._delegate_logs.get((execution, sequence - 1))
                if delegate_log:  # TFLite names its GPU API only once in a process.
                    gpu_api = delegate_log.gpu_api = delegate_log.gpu_api or gpu_api
                run.cells[record.case] = delegation.verified(record, delegate_log)
            else:
                run.ended = True
        run.damaged = _lost_records(execution, records, broken)
        return run


def _with_windows(cell: CellRecord, records: dict[int, Record]) -> CellRecord:
    cell = cell.model_copy(deep=True)
    for _, record in sorted(records.items()):
        if cell.feature and isinstance(record, WindowRecord) and record.case == cell.case:
            version = cell.feature.baseline if record.is_baseline else cell.feature.candidate
            version.windows.append(record.window)
    return cell


def _lost_records(execution: ExecutionId, records: dict[int, Record], broken: dict[int, str]) -> list[str]:
    """A sentence for each damaged record, and for each gap in the numbering."""
    name = f"of execution {execution.execution}"
    lost = []
    for number in sorted(broken.keys() - records.keys()):
        lost.append(f"Record {number} {name} {broken[number]}.")
    numbers_seen = sorted(records.keys() | broken.keys())
    for before, after in pairwise([-1, *numbers_seen]):
        if after - before == 2:
            lost.append(f"Record {before + 1} {name} is not in the log.")
        elif after - before > 2:
            lost.append(f"Records {before + 1} to {after - 1} {name} are not in the log.")
    return lost


def _describe_damage(envelope: Envelope, whole_parts: int) -> str:
    if envelope.parts > limits.RECORD_PARTS:
        return f"has {envelope.parts:,} parts, past the limit of {limits.RECORD_PARTS:,}"
    if whole_parts < envelope.parts:
        return f"is cut short: {whole_parts} of its {envelope.parts} parts are whole"
    return "is damaged: its checksum is wrong"


@dataclass
class _Stretch:
    """A process's log from one record to the next."""

    execution: ExecutionId
    sequence: int
    delegate_log: DelegateLog = field(default_factory=DelegateLog)


class RecordReader:
    def __init__(self, findings: Findings, assembler: RecordAssembler) -> None:
        self._findings = findings
        self._assembler = assembler
        self._stretches: dict[int | None, _Stretch] = {}

    def needles(self) -> Needles:
        return {f"{MARKER} ": self._record, **dict.fromkeys(delegation.NEEDLES, self._delegation)}

    def finish(self) -> None:
        for stretch in self._stretches.values():
            self._close(stretch, stretch.sequence + 1)

    def _record(self, line: Line) -> None:
        for part in parts_in(line.text):
            self._findings.claim(line)
            self._assembler.add(part, self._findings.source)
            execution, sequence = part.envelope.execution, part.envelope.sequence
            last = self._stretches.get(line.entry.pid)
            if last and last.execution == execution:
                if sequence <= last.sequence:
                    continue
                self._close(last, sequence)
            elif last:
                self._close(last, last.sequence + 1)
            self._stretches[line.entry.pid] = _Stretch(execution, sequence)

    def _delegation(self, line: Line) -> None:
        if stretch := self._stretches.get(line.entry.pid):
            stretch.delegate_log.read(line.message)

    def _close(self, stretch: _Stretch, next_sequence: int) -> None:
        # Begin and cell records alternate, so with one record lost the stretch still covers only one case.
        if stretch.delegate_log.delegations and next_sequence - stretch.sequence <= 2:
            for sequence in range(stretch.sequence, next_sequence):
                self._assembler.add_delegate_log(stretch.execution, sequence, stretch.delegate_log)
