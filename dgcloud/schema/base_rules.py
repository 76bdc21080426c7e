"""The rules of the revision that a branch is compared with, as results.json holds them."""

from dgcloud.schema.base import Document
from dgcloud.schema.contrast import (
    ModelFacts,
)
from dgcloud.schema.pin import Pin
from dgcloud.schema.policy import GatePolicy
from dgcloud.schema.verdict import Check, RuleChange


class DroppedModel(Document):
    """A model that a branch took out of the configuration or lets run nowhere, and also changed."""

    name: str
    facts: ModelFacts


class BaseRules(Document):
    """What judged the models at the revision of `--against`. A changed model is held to these too."""

    revision: str
    policy: GatePolicy
    """By today's names of the models."""
    features: list[str] = []
    """Those of today's names that are of features."""
    launched: list[str] = []
    """The models and features from which the branch has removed `cold_start`. Their launches are timed all the same."""
    pin: Pin | None = None
    """Where it is not today's."""
    changes: list[RuleChange] = []
    """Those that are not in [gate]."""
    checks: dict[str, list[Check]] = {}
    """By model: how it stood against checks that the branch has changed or deleted."""
    shortened: dict[str, list[str]] = {}
    """By model: the keys of [timing] by which the branch takes fewer samples of it."""
    dropped: list[DroppedModel] = []
