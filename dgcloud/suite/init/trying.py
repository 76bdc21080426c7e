"""Runs an entry on this computer before `init` writes it."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from dgcloud.errors import UsageError, chain_of
from dgcloud.host.engines import is_installed
from dgcloud.host.errors import ModelError
from dgcloud.host.process.watchdog import Hang
from dgcloud.progress import Progress
from dgcloud.schema.bundle import Bundle
from dgcloud.suite.config.places import ConfigText, Place
from dgcloud.suite.config.reading import from_toml
from dgcloud.suite.data.tensors import Tensors
from dgcloud.suite.init.toml_text import Draft, config_text
from dgcloud.suite.loading import load_suite
from dgcloud.suite.models.inspection import Inspector
from dgcloud.suite.models.preflight import Preflight
from dgcloud.suite.request import SuiteRequest
from dgcloud.suite.workloads import WorkloadMaker


@dataclass(frozen=True)
class DraftRunner:
    config_path: Path
    preflight: Preflight
    scratch: Path
    progress: Progress

    def first_that_runs(self, drafts: Iterable[Draft]) -> Draft:
        """Tries one model's drafts in turn. If none runs, it returns the first, with a warning that says why."""
        failures: list[tuple[Draft, UsageError]] = []
        for draft in drafts:
            if draft.is_unfinished:
                return draft
            try:
                self._run(draft)
            except UsageError as error:
                failures.append((draft, error))
                if not _may_depend_on_sizes(error):
                    break
            else:
                return draft
        first, failure = failures[0]
        first.warnings.append(f"it does not run as written. {failure.cause} {failure.remedy or ''}".rstrip(". "))
        first.notes["file"] = "it did not run as written: `dgcloud submit` says why"
        return first

    def _run(self, draft: Draft) -> None:
        """Takes the steps of `submit`, from the very text that is to be written."""
        folder = self.config_path.parent
        config = from_toml(Place(ConfigText(self.config_path, config_text([draft], "host", folder))))
        suite = load_suite(SuiteRequest(cwd=folder, loaded=config))
        (model,) = suite.models
        if not is_installed(model.runtime):
            return
        self.progress.step(f"Trying {model.name}")
        quiet, blobs = Progress(), Bundle.blobs_in(self.scratch)
        inspector = Inspector(suite, self.preflight, quiet, for_phones=False)
        inspected = inspector.inspect(model, blobs)
        prepared = WorkloadMaker(inspected, inspector, Tensors(blobs, quiet, for_phones=False)).make()
        if prepared.host_run is None:
            first_step = prepared.workload.model_copy(update={"sequences": [prepared.workload.sequences[0][:1]]})
            self.preflight.try_workload(model.runtime, first_step, blobs)


def _may_depend_on_sizes(error: BaseException | None) -> bool:
    """Looks through the errors that led to this one. Other sizes are not worth another hang."""
    return not any(
        isinstance(cause, Hang) or (isinstance(cause, ModelError) and (cause.host_only or cause.unknown_operator))
        for cause in chain_of(error)
    )
