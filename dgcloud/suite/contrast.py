"""What a model's files and plan show before it runs, alone and beside its baseline's."""

from dgcloud.schema.plan import Side
from dgcloud.schema.results import Contrast, ModelFacts
from dgcloud.suite.baselines import PreparedBaseline
from dgcloud.suite.workloads import Prepared


def model_facts(prepared: Prepared, named: ModelFacts) -> ModelFacts:
    """Adds what the model's file and data show to `named`, which has its name and fingerprint."""
    table = prepared.model.table
    return named.model_copy(update={"real_inputs": any(given.has_data for _, given in table.all_inputs())})


def contrast_of(baseline: PreparedBaseline, before: Side, candidate: Prepared, after: Side) -> Contrast:
    is_same_file = before.workload.file.identity_sha256 == after.workload.file.identity_sha256
    return Contrast(weights="same" if is_same_file else "unread")
