"""The stored rounds of `bisect` that a repeated search may take up, instead of paying for them again."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from dgcloud.errors import DgcloudError
from dgcloud.runs import control
from dgcloud.runs.run import Run
from dgcloud.runs.services import Services
from dgcloud.schema.results import Results
from dgcloud.store.runs import Store
from dgcloud.suite.suite import Suite

_CLOSED_FILE = "searched"


def conditions_of(suite: Suite, set_names: Sequence[str]) -> str:
    """Returns a digest of what every version's finding depends on: the devices, [gate], and a script's arrays."""
    config, arrays = suite.config, suite.request.arrays
    tables = [config.tables.gate, *(config.device_set(name) for name in sorted(set(set_names)))]
    digest = hashlib.sha256(repr([suite.request.shapes, *(table.model_dump_json() for table in tables)]).encode())
    for group in (arrays.inputs, arrays.outputs, arrays.dataset, {"labels": arrays.labels}):
        for name, given in group.items():
            array = np.asarray(given)
            digest.update(repr((name, array.dtype, array.shape)).encode())
            digest.update(repr(array.tolist()).encode() if array.dtype.hasobject else array.tobytes())
    return digest.hexdigest()


def open_rounds(store: Store) -> Iterator[Run]:
    """Yields the rounds whose search never reached its end, oldest first."""
    for run_id in store.own_run_ids():
        if not (store.folder(run_id) / _CLOSED_FILE).exists() and (run := _round(store, run_id)):
            yield run


def take_up(store: Store, run_id: str, services: Services) -> tuple[Results, bool]:
    """Finishes a round, and repeats each of its lost jobs once. Returns its results, and whether a repeat was lost."""
    services.progress.step(f"Resuming run {run_id}")
    control.revive(store, run_id, services)
    results = control.resume(store, run_id, services)
    if not control.repeat_lost_jobs(store, run_id, services):
        return results, False
    results = control.resume(store, run_id, services)
    return results, any(job.lost_devices for job in Run.open(store, run_id).journal.jobs)


def close_rounds(store: Store, run_ids: Sequence[str]) -> None:
    """Ends a search, so that the next one measures afresh."""
    for run_id in run_ids:
        with suppress(OSError):  # A full disk must not cost the answer.
            (store.folder(run_id) / _CLOSED_FILE).touch()


def _round(store: Store, run_id: str) -> Run | None:
    with suppress(DgcloudError):
        run = Run.open(store, run_id)
        if not run.journal.versions:
            return None
        if run.journal.finished and not run.has_all_logs():
            store.load(run_id)  # Without logs or results, nothing is left to take up.
        return run
    return None
