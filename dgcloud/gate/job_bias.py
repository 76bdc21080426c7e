"""How far a whole job favours one side, learnt from a farm's A/A cells, where the true change is zero."""

import math
from collections.abc import Sequence
from statistics import fmean

from dgcloud.gate.pooling import pool
from dgcloud.gate.statistics import JOB_BIAS, outliers, to_log
from dgcloud.schema.base import Document
from dgcloud.schema.metrics import MEDIAN
from dgcloud.schema.summary import CellSummary, PairedJob

_FEWEST_JOBS = 3
"""With fewer, an outlier could not be told from the rest."""
_KEPT_JOBS = 200
_OUTLIER_PERCENT = 10


class BiasRecord(Document):
    jobs: dict[str, dict[str, list[PairedJob]]] = {}
    """The latest jobs of A/A cells, by farm and then by back end."""

    def add(self, cell: CellSummary) -> None:
        if cell.pair is None or not cell.pair.is_self:
            return
        # One block has no spread, so its noise could not be told from bias.
        if jobs := [job for job in cell.series_of(MEDIAN).pairs if job.blocks > 1]:
            by_backend = self.jobs.setdefault(cell.setup.get("farm", ""), {})
            backend = cell.ran_on or ""
            by_backend[backend] = [*by_backend.get(backend, []), *jobs][-_KEPT_JOBS:]

    def for_cell(self, cell: CellSummary) -> float:
        by_backend = self.jobs.get(cell.setup.get("farm", ""), {})
        jobs = by_backend.get(cell.ran_on or "", [])
        if len(jobs) < _FEWEST_JOBS:
            jobs = [job for backend_jobs in by_backend.values() for job in backend_jobs]
        return learnt_bias(jobs)


def learnt_bias(jobs: Sequence[PairedJob]) -> float:
    """Never under the usual allowance: a file against itself cannot show all that may set two files apart."""
    if len(jobs) < _FEWEST_JOBS:
        return JOB_BIAS
    left_out = outliers([job.log_change for job in jobs], beyond=to_log(_OUTLIER_PERCENT))
    kept = [pool([job], JOB_BIAS) for index, job in enumerate(jobs) if index not in left_out]
    excesses = [job.change**2 - job.sampling_error**2 for job in kept]
    # A square's own variance goes with the fourth power of the error, so a noisy job says very little.
    weights = [math.hypot(job.sampling_error, job.bias_error) ** -4 for job in kept]
    return math.sqrt(max(fmean(excesses, weights), JOB_BIAS**2))
