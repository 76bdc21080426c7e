"""The pinned baseline's file, which is there to be committed, and what goes into it."""

import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import filelock

from dgcloud import atomic
from dgcloud.cache import cache_folder
from dgcloud.gate.pinning import pinned_lines
from dgcloud.schema.acceptance import Signature
from dgcloud.schema.cells import CellKey
from dgcloud.schema.pin import Pin, PinnedSet
from dgcloud.schema.summary import CellSummary, RunSummary, covers
from dgcloud.store.committed import read_committed
from dgcloud.store.project import DEFAULT_CONFIG, Project

PIN_FILE = "dgcloud-baseline.json"

_CELL_ORDER = ("model", "scenario", "device", "metric", "variant", "statistic", "runs_ms")
"""The keys that begin a cell's line, so that a reviewer sees the name and the latency first."""


def pin_paths(project: Project) -> list[Path]:
    """Where a pin may lie: beside the configuration, and in the working folder."""
    return list(dict.fromkeys([project.config.with_name(PIN_FILE), project.folder / PIN_FILE]))


def pin_path(project: Project) -> Path:
    """Where a new pin goes: into a file that exists, or else the working folder."""
    paths = pin_paths(project)
    return next(filter(Path.exists, paths), paths[-1])


def read_pin_file(path: Path | None) -> Pin:
    """Empty where there is none. A damaged file is an error: a gate that ignored it would pass drift."""
    if path is None or not path.exists():
        return Pin(acceptances=[])
    return read_committed(Pin, path, "Restore it from version control, or delete it and run `dgcloud baseline accept`.")


def read_pin(project: Project, copy_of: Callable[[Path], Path | None] = lambda path: path) -> Pin:
    """What is pinned for a configuration. Another's sets count only for device sets where it has none of its own.

    `copy_of` gives the file to read in place of each, such as its copy from a revision.
    """
    own: list[PinnedSet] = []
    others: list[PinnedSet] = []
    for path in pin_paths(project):
        taken = {each.device_set for each in own}
        for pinned in read_pin_file(copy_of(path)).acceptances:
            if pinned.config != project.config_from(path.parent):
                others.append(pinned.model_copy(update={"config": pinned.config or DEFAULT_CONFIG}))
            elif pinned.device_set not in taken:
                own.append(pinned.model_copy(update={"config": project.config_name}))
    keys = {line.key for each in own for line in each.cells}
    others = [each for each in others if not any(line.key in keys for line in each.cells)]
    return Pin(acceptances=[*own, *others])


def pin_runs(project: Project, runs: Sequence[RunSummary], signature: Signature) -> Pin:
    """Writes `runs` into the file, and gives the whole of it."""
    path = pin_path(project)
    locks = cache_folder() / "locks"
    locks.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(locks / hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:32]):
        pin = accept(read_pin_file(path), runs, signature, project.config_from(path.parent))
        sets = ",\n".join(map(_set_text, pin.acceptances))
        atomic.write(path, f'{{\n  "format": {pin.format},\n  "acceptances": [\n{sets}\n  ]\n}}\n')
    return pin


def _set_text(pinned: PinnedSet) -> str:
    """One line a cell, so that a diff shows which cells moved."""
    fields = pinned.model_dump(exclude_none=True, exclude={"cells": {"__all__": {"work": {"outputs"}}}})
    cells = ({key: cell[key] for key in (*_CELL_ORDER, *cell) if key in cell} for cell in fields.pop("cells"))
    head = "".join(f"      {_json(key)}: {_json(value)},\n" for key, value in fields.items() if value)
    lines = ",\n".join(f"        {_json(cell)}" for cell in cells)
    return f'    {{\n{head}      "cells": [\n{lines}\n      ]\n    }}'


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def accept(pin: Pin, runs: Sequence[RunSummary], signature: Signature, config: str = DEFAULT_CONFIG) -> Pin:
    """Pins `runs`, given oldest first, in place of what was pinned for their configuration and device sets."""
    by_set: dict[str | None, list[RunSummary]] = defaultdict(list)
    for run in runs:
        by_set[run.device_set].append(run)
    sets = pin.acceptances
    for members in by_set.values():
        new = _pinned_set(members, signature, config)
        whole = not all(run.narrowed for run in members)
        remains = (_without(old, new, whole=whole) for old in sets)
        sets = [*(old for old in remains if old.cells), new]
    # A fixed order keeps the diff to what was accepted.
    return Pin(acceptances=sorted(sets, key=lambda each: (each.config or DEFAULT_CONFIG, each.device_set or "")))


def _without(old: PinnedSet, new: PinnedSet, *, whole: bool) -> PinnedSet:
    """A run of the whole suite also retires the models and devices that it no longer has."""
    replaced = {line.key for line in new.cells}
    kept = [line for line in old.cells if line.key not in replaced and line.label not in new.unsupported]
    share_a_cell = len(kept) < len(old.cells)
    # An earlier release did not record the configuration.
    old_config = old.config or (new.config if share_a_cell else DEFAULT_CONFIG)
    if old_config != new.config:
        return old
    is_same_suite = covers(new.device_set, old.device_set, share_a_cell=share_a_cell)
    return old.model_copy(update={"cells": [] if whole and is_same_suite else kept})


def _pinned_set(runs: Sequence[RunSummary], signature: Signature, config: str) -> PinnedSet:
    measured: dict[tuple[str, CellKey], list[CellSummary]] = defaultdict(list)
    for run in runs:
        for cell in run.measured:
            if not any(map(cell.is_copy_of, measured[cell.label, cell.key])):
                measured[cell.label, cell.key].append(cell)
    lines = [line for cells in measured.values() for line in pinned_lines(cells)]
    unsupported = {cell.label for run in runs for cell in run.cells if (cell.label, cell.key) not in measured}
    return PinnedSet(
        **signature.model_dump(),
        device_set=runs[-1].device_set,
        config=config,
        runs=[run.run_id for run in runs if run.run_id],
        measured_from=min((run.created_at for run in runs if run.created_at), default=None),
        git_commit=runs[-1].git_commit,
        unsupported=sorted(unsupported),
        cells=sorted(lines, key=lambda line: line.label),
    )
