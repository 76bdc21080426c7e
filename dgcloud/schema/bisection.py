"""The answer of `bisect`."""

from typing import Literal

from dgcloud.schema.base import Document
from dgcloud.schema.results import OperatorChange
from dgcloud.schema.verdict import Change

VERSION_MARK = " @ "
"""Between a model's name and its commit, in the name of a version."""

State = Literal["pass", "not_measured", "skipped", "inconclusive", "suspected", "blocked"]
"""From best to worst. `skipped` cannot run, and `suspected` looked slower in one job but had no confirming ones."""


class Finding(Document):
    """What is known of one version."""

    state: State = "not_measured"
    cell: str | None = None
    """The one that decided."""
    change: Change | None = None
    reason: str | None = None
    operator_changes: list[OperatorChange] = []


class TriedVersion(Finding):
    commit: str
    """The first that has this version."""
    subject: str


class Bisection(Document):
    format: int = 1
    first_bad: str | None
    """The full hash of the commit since which the gate has blocked every version against `good`."""
    summary: str
    good: str
    bad: str
    commits: int
    """After `good`, up to `bad`."""
    versions: list[TriedVersion]
    runs: list[str]
    """One for each round of measurements, with its confirming jobs."""
    notes: list[str] = []
