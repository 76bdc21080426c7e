"""Tells which runs are one workflow's, since a failure is known only to the workflow that has met it."""

import hashlib
from collections.abc import Mapping

from dgcloud.schema.policy import GatePolicy
from dgcloud.schema.results import Selection

_JOB_VARIABLES = (
    "CI",
    "GITHUB_WORKFLOW",
    "GITHUB_JOB",
    "CI_JOB_NAME",
    "JOB_NAME",
    "BUILDKITE_PIPELINE_SLUG",
    "CIRCLE_JOB",
    "BUILD_DEFINITIONNAME",
)
_DIGITS = 12


def workflow_id(selection: Selection, policy: GatePolicy, environ: Mapping[str, str], *, gated: bool) -> str:
    """Includes the rules: an earlier run may fail today's, but it raised no alert if its own were looser."""
    job = [environ.get(variable) for variable in _JOB_VARIABLES]
    rules = policy.model_dump_json(exclude_defaults=True)
    terms = [job, selection.branch, selection.device_set, selection.config, gated, rules]
    return hashlib.sha256(repr(terms).encode()).hexdigest()[:_DIGITS]
