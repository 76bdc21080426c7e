"""Which sides can take turns in one process."""

from collections.abc import Iterable

from dgcloud.runtimes import RUNTIMES
from dgcloud.schema.plan import Scenario
from dgcloud.suite.model import Model
from dgcloud.suite.models.libraries import ChosenLibrary

DSP_BACKENDS = ("qnn", "npu", "hexagon")


class SharedProcess:
    """The process that executes one plan."""

    def __init__(self, candidates: Iterable[Model]) -> None:
        self._dsp_library: ChosenLibrary | None = None
        for model in candidates:
            for scenario in model.scenarios:
                self._claim_dsp(model, scenario)

    def admit(self, baseline: Model, before: Scenario, candidate: Model, after: Scenario) -> str | None:
        """Why the two sides cannot take turns in it, or None."""
        shares_pool = baseline.library == candidate.library and RUNTIMES[candidate.runtime].has_one_thread_pool
        if shares_pool and before.num_threads != after.num_threads:
            return (
                f"num_threads is {before.num_threads or 'the default'} on one side and "
                f"{after.num_threads or 'the default'} on the other, and {candidate.runtime} has one thread pool "
                "for the whole process. Measure both scenarios with `dgcloud submit`, and compare their figures."
            )
        return self._claim_dsp(candidate, after) or self._claim_dsp(baseline, before)

    def _claim_dsp(self, model: Model, scenario: Scenario) -> str | None:
        if scenario.backend not in DSP_BACKENDS:
            return None
        self._dsp_library = self._dsp_library or model.library
        if model.library == self._dsp_library:
            return None
        return (
            f"{self._dsp_library} and {model.library} would both use the NPU. Qualcomm's takes its code from one "
            "folder for the whole process, so one library might run the other's. "
            "Submit each on its own, and compare the two runs with `dgcloud compare RUN RUN`."
        )


def why_not_on_host(baseline: Model, candidate: Model) -> str:
    spec = RUNTIMES[candidate.runtime]
    here = "one `host` build" if spec.needs_builds else f"pip's {spec.package}"
    return (
        f"The sides' libraries are {baseline.library} and {candidate.library}, and this computer runs neither: "
        f"it has only {here}. Compare them on phones, with --devices."
    )
