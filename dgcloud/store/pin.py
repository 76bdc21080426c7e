"""The pinned baseline's file, which lies beside `.dgcloud/` so that it can be committed, and what goes into it."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median_low

from dgcloud import atomic
from dgcloud.errors import UsageError
from dgcloud.schema.cells import CellKey
from dgcloud.schema.metrics import BYTES_PER_MB, MODEL_SIZE, PEAK_MEMORY, STATISTICS, row_metrics
from dgcloud.schema.pin import PEAK_RESET, Pin, PinnedCell, PinnedSet, Signature, rounded
from dgcloud.schema.stored import MAX_STORED_BYTES, parse_stored
from dgcloud.schema.summary import CellSummary, RunSummary, covers
from dgcloud.store.runs import Store
from dgcloud.text import read_text

PIN_FILE = "dgcloud-baseline.json"

_CELL_ORDER = ("model", "scenario", "device", "metric", "variant", "statistic", "runs_ms")
"""The keys that begin a cell's line, so that a reviewer sees the name and the latency first."""


def pin_path(store: Store) -> Path:
    return store.root.parent / PIN_FILE


def read_pin(store: Store) -> Pin:
    """Empty where nothing is pinned. A damaged file is an error: a gate that ignored it would pass drift."""
    path = pin_path(store)
    if not path.exists():
        return Pin(acceptances=[])
    remedy = "Restore it from version control, or delete it and run `dgcloud baseline accept`."
    if not path.is_file() or path.stat().st_size > MAX_STORED_BYTES:
        raise UsageError(f"{path} is not a file of at most {MAX_STORED_BYTES >> 20} MiB.", remedy)
    text = read_text(path)
    if "\n<<<<<<<" in text:
        raise UsageError(f"{path} is damaged (it holds an unresolved merge conflict).", remedy)
    return parse_stored(Pin, text, path, remedy)


def write_pin(store: Store, pin: Pin) -> None:
    """One line a cell, so that a diff shows which cells moved."""
    acceptances = ",\n".join(map(_acceptance_text, pin.acceptances))
    atomic.write(pin_path(store), f'{{\n  "format": {pin.format},\n  "acceptances": [\n{acceptances}\n  ]\n}}\n')


def _acceptance_text(acceptance: PinnedSet) -> str:
    fields = acceptance.model_dump(exclude_none=True, exclude={"cells": {"__all__": {"work": {"outputs"}}}})
    cells = ({key: cell[key] for key in (*_CELL_ORDER, *cell) if key in cell} for cell in fields.pop("cells"))
    head = "".join(f"      {_json(key)}: {_json(value)},\n" for key, value in fields.items() if value)
    lines = ",\n".join(f"        {_json(cell)}" for cell in cells)
    return f'    {{\n{head}      "cells": [\n{lines}\n      ]\n    }}'


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def accept(pin: Pin, runs: Sequence[RunSummary], signature: Signature) -> Pin:
    """Pins `runs`, given oldest first, in place of what was pinned for their device sets."""
    by_set: dict[str | None, list[RunSummary]] = defaultdict(list)
    for run in runs:
        by_set[run.device_set].append(run)
    acceptances = pin.acceptances
    for members in by_set.values():
        new = _acceptance(members, signature)
        whole = not all(run.narrowed for run in members)
        remains = (_without(old, new, whole=whole) for old in acceptances)
        acceptances = [*(old for old in remains if old.cells), new]
    # A fixed order keeps the diff to what was accepted.
    return Pin(acceptances=sorted(acceptances, key=lambda acceptance: acceptance.device_set or ""))


def _without(old: PinnedSet, new: PinnedSet, *, whole: bool) -> PinnedSet:
    """A run of the whole suite also retires the models and devices that it no longer has."""
    replaced = {pinned.key for pinned in new.cells}
    kept = [pinned for pinned in old.cells if pinned.key not in replaced and pinned.label not in new.unsupported]
    same_suite = covers(new.device_set, old.device_set, share_a_cell=len(kept) < len(old.cells))
    return old.model_copy(update={"cells": [] if whole and same_suite else kept})


def _acceptance(runs: Sequence[RunSummary], signature: Signature) -> PinnedSet:
    measured: dict[tuple[str, CellKey], list[CellSummary]] = defaultdict(list)
    for run in runs:
        for cell in run.measured:
            if not any(map(cell.is_copy_of, measured[cell.label, cell.key])):
                measured[cell.label, cell.key].append(cell)
    lines = [line for cells in measured.values() for line in _lines(cells)]
    unsupported = {cell.label for run in runs for cell in run.cells if (cell.label, cell.key) not in measured}
    return PinnedSet(
        **signature.model_dump(),
        device_set=runs[-1].device_set,
        runs=[run.run_id for run in runs if run.run_id],
        measured_from=min((run.created_at for run in runs if run.created_at), default=None),
        git_commit=runs[-1].git_commit,
        unsupported=sorted(unsupported),
        cells=sorted(lines, key=lambda line: line.label),
    )


def _lines(cells: Sequence[CellSummary]) -> Iterator[PinnedCell]:
    """Pins one cell's runs, as far as they are like the latest."""
    latest = cells[-1]
    alike = [cell for cell in cells if cell.is_like(latest)]
    steady = [cell for cell in alike if cell.steady]
    stated = [name for name, metric in STATISTICS.items() if metric.name in latest.series]
    bare = PinnedCell(**latest.names(), setup=latest.setup, subject=latest.version, work=latest.work)

    line = bare.model_copy()
    if stated:
        line.statistic = stated[0]
    line.runs_ms = list(map(rounded, latest.values_in(steady, STATISTICS[line.statistic])))
    line.memory_bytes = _bytes(latest.values_in(alike, PEAK_MEMORY))
    line.peak_reset = latest.series_of(PEAK_MEMORY).method == PEAK_RESET or None
    line.size_bytes = _bytes(latest.values_in([latest], MODEL_SIZE))
    line.backend = latest.ran_on
    line.varies = latest.varies
    yield line

    for metric in row_metrics():
        if metric.name in latest.series:
            runs_ms = list(map(rounded, latest.values_in(steady, metric)))
            yield bare.model_copy(update={"metric": metric.row, "runs_ms": runs_ms})


def _bytes(figures_mb: Sequence[float]) -> int | None:
    return round(median_low(figures_mb) * BYTES_PER_MB) if figures_mb else None
