"""Finds each model's baseline: a comparison's reference, a file, or the model at a revision."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from dgcloud.errors import DgcloudError
from dgcloud.progress import Progress
from dgcloud.suite.against import Against
from dgcloud.suite.baseline_files import file_counterpart
from dgcloud.suite.model import Counterpart, Model, Origin
from dgcloud.suite.models.revisions import Revision
from dgcloud.suite.suite import Suite


class Counterparts:
    def __init__(self, suite: Suite, scratch: Path, progress: Progress) -> None:
        self._suite, self._scratch, self._progress = suite, scratch, progress
        self._opened: dict[str, Against] = {}
        self.base = None
        """The revision of `--against`."""
        if suite.request.against is not None:
            self.base = self._open(Origin(suite.request.against, suite.request.against))
            self.base.require_libraries_in_use()

    def of_all(self, models: Sequence[Model]) -> dict[str, Counterpart | None]:
        if self._suite.experiment:
            return dict(self._suite.experiment.counterparts)
        return {model.name: self._of(model) for model in models}

    def rules_for(self, model: Model) -> Against | None:
        """The revision whose rules a model is held to. An accepted version brings its own."""
        origin = self._suite.origins.get(model.plain_name)
        if self.base and origin and origin.is_accepted:
            return self._opened.get(origin.ref, self.base)
        return self.base

    def _of(self, model: Model) -> Counterpart | None:
        origin = self._suite.origins.get(model.plain_name)
        if origin and (chosen := self._chosen(origin, model)):
            return chosen
        if self.base is None:
            return file_counterpart(model)
        counterpart = self.base.counterpart(model)
        return None if counterpart.is_untracked else counterpart

    def _chosen(self, origin: Origin, model: Model) -> Counterpart | None:
        """Loads a baseline that dgcloud chose.

        Nobody asked for this baseline, so one that cannot be had is no error.
        """
        try:
            if origin.copy:
                counterpart = file_counterpart(model.with_keys(baseline=origin.copy))
            else:
                counterpart = self._open(origin).counterpart(model)
        except DgcloudError as error:
            self._progress.notice(f"{model.plain_name} is not paired with {origin.title}. {error.cause}")
            return None
        if counterpart is None or counterpart.model is None:
            return None
        if origin.copy:
            counterpart = replace(counterpart, labels_not_in_git=True)
        return replace(counterpart, origin=origin.title, chosen=origin)

    def _open(self, origin: Origin) -> Against:
        if origin.ref not in self._opened:
            is_base = origin.ref == self._suite.request.against
            revision = Revision(origin.ref, self._scratch / str(len(self._opened)), from_merge_base=is_base)
            self._opened[origin.ref] = Against(self._suite, revision, self._progress if is_base else Progress())
        return self._opened[origin.ref]
