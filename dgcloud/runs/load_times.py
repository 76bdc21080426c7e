"""How long a model should take to load on a run's devices: as the stored runs measured it, or else as assumed."""

from collections.abc import Sequence

from dgcloud.schema.cells import CellKey
from dgcloud.schema.metrics import BYTES_PER_MB, LOAD, MODEL_SIZE
from dgcloud.schema.plan import Case, Side
from dgcloud.schema.summary import CellSummary
from dgcloud.store.history import Summaries
from dgcloud.store.runs import Store

# Assumed, not measured on phones.
LOAD_OVERHEAD_SECS = 0.05
LOAD_BYTES_PER_SEC = 50e6
COMPILE_SECS = 3.0
"""An accelerator compiles the model at every load."""

SEARCHED_RUNS = 30
_CPU_BACKENDS = ("cpu", "xnnpack")


class LoadTimes:
    def __init__(self, store: Store, device_ids: Sequence[str]) -> None:
        self._device_ids = device_ids
        self._latest: dict[CellKey, CellSummary] = {}
        run_ids = store.run_ids()[-SEARCHED_RUNS:] if device_ids else []
        for run in Summaries(store).read(run_ids):
            for cell in run.cells:
                if cell.figure(LOAD):
                    self._latest[cell.key] = cell

    def secs(self, case: Case, side: Side) -> float:
        """On the slowest device, because a job has one estimate and one time-out for all its devices."""
        known_secs = [self._stored_secs(case, side, device_id) for device_id in self._device_ids]
        unknown_secs = assumed_secs(side)
        return max((secs or unknown_secs for secs in known_secs), default=unknown_secs)

    def _stored_secs(self, case: Case, side: Side, device_id: str) -> float | None:
        cell = self._latest.get(CellKey(case.model, case.scenario.name, device_id))
        if cell is None or cell.setup.get("runtime", side.runtime) != side.runtime:
            return None
        if cell.work and cell.work.settings.get("backend") != side.scenario.backend:
            return None
        size_mb = side.workload.file.size_bytes / BYTES_PER_MB
        growth = max(1.0, size_mb / (cell.figure(MODEL_SIZE) or size_mb))
        return (cell.figure(LOAD) or 0) / 1000 * growth


def assumed_secs(side: Side) -> float:
    secs = LOAD_OVERHEAD_SECS + side.workload.file.size_bytes / LOAD_BYTES_PER_SEC
    if side.scenario.backend not in _CPU_BACKENDS:
        secs += COMPILE_SECS
    return secs
