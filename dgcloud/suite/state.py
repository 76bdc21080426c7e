"""Finds out whether a model remembers its earlier inputs. A data set's samples then each need a fresh load."""

from dgcloud.host.errors import ModelError
from dgcloud.schema.bundle import BlobStore
from dgcloud.schema.workloads import Walk, Workload
from dgcloud.suite.models.inspection import Inspected, Inspector

_TRIED_SAMPLES = 4


def may_keep_state(inspected: Inspected, workload: Workload, inspector: Inspector, blobs: BlobStore) -> bool:
    """Asks the model's file, or else runs some samples twice. Where neither tells, it may."""
    model = inspected.model
    stated = model.format.keeps_state(model.table.file)
    if stated is not None:
        return stated
    if inspected.unchecked or not model.table.preflight:
        return True
    steps = workload.steps()
    samples = steps[:: max(1, len(steps) // _TRIED_SAMPLES)][:_TRIED_SAMPLES]
    twice = {"sequences": [samples * 2], "walk": Walk(), "carry": {}, "measures_noise": False}
    try:
        (outputs,) = inspector.preflight.try_workload(model.runtime, workload.model_copy(update=twice), blobs).outputs
    except ModelError:
        return True
    is_steady = all(all(step) for step in outputs)
    return not is_steady or outputs[: len(samples)] != outputs[len(samples) :]
