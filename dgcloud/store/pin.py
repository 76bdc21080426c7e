"""The pinned baseline's file, which lies beside `.dgcloud/` so that it can be committed, and what goes into it."""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import median_low

from dgcloud import atomic
from dgcloud.errors import UsageError
from dgcloud.schema.cells import CellKey
from dgcloud.schema.pin import Acceptance, Pin, PinnedCell, Signature, rounded
from dgcloud.schema.samples import STATISTICS, Figures, RunSummary, Sample, covers
from dgcloud.schema.stored import MAX_STORED_BYTES, parse_stored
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


def _acceptance_text(acceptance: Acceptance) -> str:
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


def _without(old: Acceptance, new: Acceptance, *, whole: bool) -> Acceptance:
    """A run of the whole suite also retires the models and devices that it no longer has."""
    replaced = {pinned.key for pinned in new.cells}
    kept = [pinned for pinned in old.cells if pinned.key not in replaced and pinned.label not in new.unsupported]
    same_suite = covers(new.device_set, old.device_set, share_a_cell=len(kept) < len(old.cells))
    return old.model_copy(update={"cells": [] if whole and same_suite else kept})


def _acceptance(runs: Sequence[RunSummary], signature: Signature) -> Acceptance:
    samples = [sample for run in runs for sample in run.samples]
    measured: dict[tuple[str, CellKey], list[Sample]] = defaultdict(list)
    for sample in samples:
        if sample.status == "ok" and not any(map(sample.is_copy_of, measured[sample.label, sample.key])):
            measured[sample.label, sample.key].append(sample)
    return Acceptance(
        **signature.model_dump(),
        device_set=runs[-1].device_set,
        runs=[run.run_id for run in runs if run.run_id],
        measured_from=min((run.created_at for run in runs if run.created_at), default=None),
        git_commit=runs[-1].git_commit,
        unsupported=sorted({sample.label for sample in samples if (sample.label, sample.key) not in measured}),
        cells=[_pinned(measured[names]) for names in sorted(measured, key=lambda names: names[0])],
    )


def _pinned(samples: Sequence[Sample]) -> PinnedCell:
    latest = samples[-1]
    alike = [sample for sample in samples if sample.is_like(latest)]
    statistic = next((statistic for statistic in STATISTICS if statistic in latest.latency_ms), "median")
    same_method = [sample for sample in alike if sample.peak_reset == latest.peak_reset]
    peaks = [sample.memory_bytes for sample in same_method if sample.memory_bytes is not None]
    return PinnedCell(
        **{name: getattr(latest, name) for name in Figures.model_fields if name != "memory_bytes"},
        memory_bytes=median_low(peaks) if peaks else None,
        statistic=statistic,
        runs_ms=[rounded(one.latency_ms[statistic]) for one in alike if one.steady and statistic in one.latency_ms],
    )
