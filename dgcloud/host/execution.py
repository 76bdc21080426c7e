"""Executes a plan on this computer, and gives the records that the Android harness would."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from dgcloud.errors import InfrastructureError
from dgcloud.host import machine
from dgcloud.host.errors import ModelError
from dgcloud.host.features import FeatureRunner
from dgcloud.host.launches import with_launches
from dgcloud.host.measure.assignment import Assignment, Measured
from dgcloud.host.process.child import Child, first_to_import
from dgcloud.host.process.warm import WarmProcesses
from dgcloud.host.process.watchdog import Hang
from dgcloud.logs.framing import frame
from dgcloud.runtimes import Runtime
from dgcloud.schema.bundle import BlobStore, Bundle
from dgcloud.schema.plan import Side
from dgcloud.schema.records import BeginRecord, CaseName, CellRecord, EndRecord, Memory, Record, StartRecord
from dgcloud.schema.timing import LeakCheck

HARNESS_VERSION = "1"


def execute(
    bundle: Bundle, cases: Sequence[int] | None = None, scratch: Path | None = None, *, confirming: bool = False
) -> Iterator[Record]:
    """Each case has a fresh process, so that neither its crash nor its memory touches another."""
    plan, blobs = bundle.plan, BlobStore(bundle.blobs.folder.absolute())
    chosen = [case for case in plan.cases if cases is None or case.index in cases]
    warm = WarmProcesses()
    new_child = partial(Child, module="dgcloud.host.measure.case_run", scratch=scratch, warm=warm)
    child = new_child(plan.runtime)
    try:
        version = None
        # Every cell will say why the runtime cannot be imported.
        with suppress(ModelError):
            version = child.call("runtime_version", plan.runtime)
        yield StartRecord(
            harness="host",
            harness_version=HARNESS_VERSION,
            runtime=plan.runtime,
            runtime_version=version,
            device=machine.device_facts(),
            cases=[CaseName(index=case.index, model=case.model, scenario=case.scenario.name) for case in chosen],
        )
        hangs: list[tuple[Side, Hang]] = []
        features = FeatureRunner(plan, blobs, scratch, confirming=confirming)
        for case in chosen:
            if case.frames:
                child.close()
                yield from features.records(case)
                continue
            yield BeginRecord(case=case.index)
            sides = plan.sides(case)
            if sides[0].differs_only_on_phones(sides[-1]):
                sides = sides[-1:]
            assignment = Assignment(case, sides, blobs, confirming)
            # Every side of a comparison would otherwise wait for the same reference in turn.
            known = [hang for side, hang in hangs if _is_same(side, sides[0])]
            if known and len(sides) > 1:
                yield assignment.failed_cell(ModelError(f"The baseline: {known[0].cause}", known[0].remedy))
                continue
            if plan.libraries or not child.alive:
                child.close()
                child = new_child(first_to_import([side.runtime for side in reversed(sides)]))
            try:
                yield with_launches(_run_case(child, assignment, new_child), plan, case, blobs, scratch)
            except Hang as hang:
                if _is_same(sides[0], sides[-1]):
                    hangs.append((sides[0], hang))
                yield assignment.failed_cell(ModelError(hang.cause, hang.remedy))
        yield EndRecord()
    finally:
        child.close()
        warm.close()


def write_records(
    bundle_folder: str, records_path: str, scratch: str, run: str, cases: str | None, profile: str | None = None
) -> None:
    """A worker's target. `run`, `cases` and `profile` are the harness's instrumentation arguments."""
    bundle, execution = Bundle.open(Path(bundle_folder)), os.urandom(4).hex()
    Path(scratch).mkdir(parents=True, exist_ok=True)
    chosen = parse_cases(cases) if cases else None
    records = execute(bundle, chosen, Path(scratch), confirming=profile == "pairs")
    with Path(records_path).open("w", encoding="ascii") as file:
        for sequence, record in enumerate(records):
            if not bundle.plan_path.exists():  # A model would fail for want of its files, and be taken for broken.
                raise InfrastructureError(f"{bundle_folder} was moved or removed during the job.")
            lines = frame(record, plan_hash=bundle.plan_hash, run=run, execution=execution, sequence=sequence)
            print(*lines, sep="\n", file=file, flush=True)


def parse_cases(ranges: str) -> list[int]:
    """`0-2_7` as [0, 1, 2, 7]."""
    bounds = [[int(bound) for bound in part.split("-")] for part in ranges.split("_")]
    return [index for ends in bounds for index in range(ends[0], ends[-1] + 1)]


def _is_same(one: Side, other: Side) -> bool:
    same_work = one.workload.file == other.workload.file and one.workload.sequences == other.workload.sequences
    same_runtime = one.runtime == other.runtime and one.workload.host_build == other.workload.host_build
    return same_work and same_runtime and one.scenario == other.scenario


def _call(child: Child, function: str, assignment: Assignment, *arguments: object) -> Any:
    timing, sides = assignment.case.timing, assignment.sides
    pause_secs = min(max(side.run_delay_secs for side in sides), timing.max_secs)
    name = "The model" if _is_same(sides[0], sides[-1]) else "The model or its baseline"
    return child.call(
        function, assignment, child.folder, *arguments, hang_secs=timing.hang_secs + pause_secs, name=name
    )


def _run_case(child: Child, assignment: Assignment, new_child: Callable[[Runtime], Child]) -> CellRecord:
    # Elsewhere there is no glibc to unsettle the timed loop's own peak.
    on_linux = sys.platform == "linux"
    try:
        with child:
            measured: Measured = _call(child, "measure_with_footprints", assignment)
        cell, footprints = measured
        if cell.status != "ok" or not (on_linux or cell.pairs):
            return cell
        memories = _completed(footprints, assignment, assignment.leak_check_after(cell), new_child)
    except ModelError as error:
        return assignment.failed_cell(error)
    if on_linux:
        cell.memory = memories[-1]
    if cell.pairs:
        cell.pairs.baseline_memory, cell.pairs.candidate_memory = memories
    return cell


def _completed(
    footprints: Sequence[Memory | None],
    assignment: Assignment,
    leak_check: LeakCheck | None,
    new_child: Callable[[Runtime], Child],
) -> list[Memory]:
    """Takes each that is missing in a new process."""

    def footprint(side: int) -> Memory:
        if known := footprints[side]:
            return known
        with new_child(assignment.sides[side].runtime) as child:
            memory: Memory = _call(child, "footprint", assignment, side, leak_check)
        return memory

    # Nothing is being timed now, so the two may run side by side.
    pairing = assignment.case.pairing
    at_once = 2 if pairing and pairing.holds_both(machine.ram_bytes()) else 1
    with ThreadPoolExecutor(at_once) as pool:
        return list(pool.map(footprint, range(len(footprints))))
