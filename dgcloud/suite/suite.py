"""The models, scenarios and features that one run measures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from dgcloud.runtimes import Runtime
from dgcloud.schema.comparison import SideName
from dgcloud.schema.policy import GatePolicy, GateSettings
from dgcloud.schema.purpose import SUBMIT, RunPurpose
from dgcloud.schema.results import LeftOut
from dgcloud.suite.config.reading import Config, Entry
from dgcloud.suite.config.scenarios import Scenarios
from dgcloud.suite.data.shapes import ShapeFlag
from dgcloud.suite.features.choosing import Feature
from dgcloud.suite.model import Counterpart, FeatureOrigin, Model, Origin
from dgcloud.suite.request import SuiteRequest


@dataclass(frozen=True)
class Experiment:
    """Sides that a command chose. They share one plan, whatever their runtimes."""

    purpose: RunPurpose
    counterparts: Mapping[str, Counterpart]
    reference: Sequence[tuple[str, str]]
    """The models and scenarios that are only measured, because the others are held against them."""
    names: Mapping[str, SideName] = field(default_factory=dict)
    """By each model's name in the suite, which must be unique."""


@dataclass(frozen=True)
class Suite:
    config: Config
    models: list[Model]
    scenarios: Scenarios
    shapes: list[ShapeFlag]
    request: SuiteRequest
    experiment: Experiment | None = None
    left_out: LeftOut | None = None
    """What `--changed-only` took from `models`."""
    device_sets: Sequence[str] = ()
    origins: Mapping[str, Origin] = field(default_factory=dict)
    """By a model's plain name: the baseline that was chosen for it, in place of any from `--against`."""
    feature_origins: Mapping[str, FeatureOrigin] = field(default_factory=dict)
    acceptances: Mapping[str, str] = field(default_factory=dict)
    base_acceptances: Mapping[str, str] = field(default_factory=dict)
    """With `acceptances`, their ids by model: at the revision of `--against`, and today."""
    features: Sequence[Feature] = ()
    elsewhere: Sequence[Entry] = ()
    """Those that were chosen, but not loaded, because they are limited to other device sets."""

    @property
    def runtimes(self) -> list[Runtime]:
        return list(dict.fromkeys(model.runtime for model in self.models))

    @property
    def purpose(self) -> RunPurpose:
        return self.experiment.purpose if self.experiment else SUBMIT

    def gates_of(self, model: Model) -> list[GateSettings]:
        """Lists the settings that judge the model on the run's device sets."""
        return self._policy.on_sets(model.name, self.config.sets_with(model.entry, self.device_sets))

    def sets_of_feature(self, feature: Feature, set_names: Sequence[str]) -> list[str]:
        """Lists those of the sets on which all its models run."""
        entries = {model.name: model.entry for model in self.models}
        sets = self.config.set_names(set_names)
        for name, _ in feature.members:
            sets = self.config.sets_with(entries[name], sets) if name in entries else []
        return sets

    def gates_of_feature(self, feature: Feature) -> list[GateSettings]:
        return self._policy.on_sets(feature.name, self.sets_of_feature(feature, self.device_sets))

    def gates_under(self, policy: GatePolicy, name: str, set_names: Sequence[str]) -> list[GateSettings]:
        """Lists another revision's settings for a model or a feature, on the devices that these sets have today."""
        names_there = []
        for set_name in self.config.set_names(set_names):
            device_set = self.config.device_set(set_name)
            for device in device_set.devices or (None,):
                names_there += policy.sets_of(device, [set_name], device_set.farm) or [set_name]
        return policy.on_sets(name, names_there)

    @cached_property
    def _policy(self) -> GatePolicy:
        return self.config.gate_policy()

    def with_experiment(self, experiment: Experiment, models: list[Model]) -> "Suite":
        """Returns the suite of an experiment's sides.

        The configuration lists the sides too, so that each keeps its own `gate` under its new name.
        """
        config = replace(self.config, entries=[model.entry for model in models])
        return replace(self, config=config, models=models, experiment=experiment, features=())
