"""Tells a person's experiment from a run of the committed suite, which alone belongs in the team's history."""

from collections.abc import Mapping

from dgcloud import ci
from dgcloud.errors import UsageError
from dgcloud.schema.marks import WORK, paths_in
from dgcloud.store.ancestry import head_commit, is_clean, is_tracked
from dgcloud.suite.addresses.address import is_fetched
from dgcloud.suite.model import Model
from dgcloud.suite.suite import Suite


def departure(suite: Suite, environ: Mapping[str, str]) -> str | None:
    """Says how a run differs from what a clone would measure. Whatever a CI job measures is the team's choice."""
    if ci.is_ci(environ) or suite.experiment:
        return None
    config = suite.config
    if config.path is None or _has_other_cases(suite):
        return "the command line chose its models or settings"
    if head_commit(suite.request.cwd) is None:
        return None
    if not is_clean(suite.request.cwd):
        return "the checkout had uncommitted changes"
    files = [config.path, *(model.table.file for model in suite.models)]
    files += [path for model in suite.models for path in paths_in(model.library.settings, [WORK])]
    lacking = next((file for file in dict.fromkeys(files) if not (is_fetched(file) or is_tracked(file))), None)
    return f"git does not hold {lacking.name}" if lacking else None


def _has_other_cases(suite: Suite) -> bool:
    """Whether flags did more than choose among the configuration's cases."""
    request, arrays = suite.request, suite.request.arrays
    flags = (request.shapes, request.sweeps, request.timing, request.runtime, request.sustain_secs, request.baseline)
    if any(flags) or request.aa or arrays.inputs or arrays.outputs or arrays.dataset:
        return True
    listed = {(entry.name, entry.table.file) for entry in suite.config.entries}
    if any((model.plain_name, model.written.table.file) not in listed for model in suite.models):
        return True
    return bool(request.scenarios) and any(_has_other_scenario(model, suite) for model in suite.models)


def _has_other_scenario(model: Model, suite: Suite) -> bool:
    try:
        listed = {scenario.name for scenario in suite.scenarios.listed(model.written, model.runtime)}
    except UsageError:  # The flag stands in for a list with a mistake in it.
        return True
    return any(scenario.name not in listed for scenario in model.scenarios)
