"""What planning gives: the plans with the facts about their cases, or the model that could not be planned."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from dgcloud.errors import UsageError
from dgcloud.runtimes import Runtime
from dgcloud.schema.base_rules import BaseRules
from dgcloud.schema.bundle import Bundle
from dgcloud.schema.plan import Scenario, UnsupportedCase
from dgcloud.schema.planned import CaseFacts
from dgcloud.schema.settings import RuntimeSettings
from dgcloud.schema.sweeps import plain_name
from dgcloud.suite.model import Model


@dataclass
class Planned:
    bundles: list[Bundle]
    unsupported: list[UnsupportedCase] = field(default_factory=list)
    order: list[tuple[str, str]] = field(default_factory=list)
    """Every model and scenario, unsupported ones included, as the user listed them."""
    facts: dict[tuple[str, str], CaseFacts] = field(default_factory=dict)
    """For each case of the plans, by model and scenario."""
    settings: dict[Runtime, RuntimeSettings] = field(default_factory=dict)
    """Those of each plan's first library."""
    base_rules: BaseRules | None = None

    @property
    def changed_models(self) -> set[str]:
        """The plain names of those that are not known to be as their baselines are."""
        states = {(facts.model, facts.baseline.state if facts.baseline else None) for facts in self.facts.values()}
        return {plain_name(model) for model, state in states if state != "unchanged"}

    def note_unsupported(self, model: Model, scenario: Scenario, reason: str) -> None:
        case = UnsupportedCase(model=model.name, scenario=scenario.name, runtime=model.runtime, reason=reason)
        self.unsupported.append(case)


class UnfitModel(UsageError):
    """One model cannot be planned, whatever the others are."""

    def __init__(self, model: str, error: UsageError) -> None:
        super().__init__(error.cause, error.remedy)
        self.model = model


@contextmanager
def failing_as_unfit(model: Model) -> Iterator[None]:
    """Turns a `UsageError` into an `UnfitModel` that names this model."""
    try:
        yield
    except UsageError as error:
        raise UnfitModel(model.name, error) from error
