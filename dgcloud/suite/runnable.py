"""What is known not to run, so that no command plans it or pays for it."""

from dataclasses import replace

from dgcloud.runtimes import RUNTIMES
from dgcloud.schema.plan import Scenario
from dgcloud.suite.config.scenarios import obstacle
from dgcloud.suite.model import Counterpart, Model


def why_unrunnable(model: Model, scenario: Scenario, *, for_phones: bool) -> str | None:
    """Returns why no device could run the model under this scenario, or None."""
    reason = obstacle(model.runtime, scenario, model.library.settings) or _cannot_generate(model, scenario)
    if reason is None and for_phones:
        return _lacking_on_phones(model, scenario)
    return reason


def unrunnable_baselines(counterpart: Counterpart, *, for_phones: bool) -> dict[str, str]:
    """Returns why each of its scenarios cannot run, if it cannot, by the name of the candidate's scenario."""
    reasons = {}
    for name, scenario in counterpart.scenarios.items():
        if counterpart.model and (reason := why_unrunnable(counterpart.model, scenario, for_phones=for_phones)):
            reasons[name] = reason
    return reasons


def runnable_part(counterpart: Counterpart, *, for_phones: bool) -> Counterpart:
    """Leaves out the scenarios under which the baseline cannot run."""
    unrunnable = unrunnable_baselines(counterpart, for_phones=for_phones)
    scenarios = {name: scenario for name, scenario in counterpart.scenarios.items() if name not in unrunnable}
    return replace(counterpart, scenarios=scenarios)


def _lacking_on_phones(model: Model, scenario: Scenario) -> str | None:
    if scenario.backend == "qnn" and not model.library.settings.aar:
        return (
            "The default library has no QNN; in [runtimes.onnx], set `aar` to Microsoft's onnxruntime-android-qnn, "
            "and add Qualcomm's qnn-runtime to `libraries`"
        )
    if scenario.nnapi_accelerator_name and model.runtime == "onnx":
        return "ONNX Runtime cannot choose an NNAPI accelerator; remove nnapi_accelerator_name"
    return None


def _cannot_generate(model: Model, scenario: Scenario) -> str | None:
    if model.table.generate and scenario.backend in RUNTIMES[model.runtime].cannot_generate_on:
        return (
            f"dgcloud cannot run a language model on {model.runtime}'s {scenario.backend} back end; use cpu or xnnpack"
        )
    return None
