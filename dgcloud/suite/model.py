"""A selected model, and what it is compared with."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path

from dgcloud.runtimes import Runtime
from dgcloud.schema.contrast import ModelFacts
from dgcloud.schema.plan import Scenario
from dgcloud.schema.sweeps import plain_name
from dgcloud.suite import sweeps
from dgcloud.suite.config.reading import Entry
from dgcloud.suite.config.tables import ModelTable
from dgcloud.suite.models.formats.port import ModelFormat
from dgcloud.suite.models.libraries import ChosenLibrary


@dataclass(frozen=True)
class Model:
    """An entry whose table has taken in the flags and the suite-wide settings."""

    entry: Entry
    format: ModelFormat
    runtime: Runtime
    scenarios: list[Scenario]
    library: ChosenLibrary
    written: Entry
    """As the configuration or the command line has it, before any flag."""
    sizes: sweeps.Sizes = field(default_factory=dict)
    """Where it is one size of a sweep."""

    @property
    def name(self) -> str:
        return self.entry.name

    @property
    def plain_name(self) -> str:
        return plain_name(self.name) if self.sizes else self.name

    @property
    def table(self) -> ModelTable:
        return self.entry.table

    def at(self, sizes: sweeps.Sizes) -> "Model":
        return replace(self, entry=sweeps.entry_at(replace(self.entry, name=self.plain_name), sizes), sizes=sizes)

    def with_keys(self, **keys: object) -> "Model":
        return replace(self, entry=self.entry.with_keys(**keys))

    def with_table(self, table: ModelTable) -> "Model":
        return replace(self, entry=replace(self.entry, table=table))

    def named(self, name: str) -> "Model":
        return replace(self, entry=replace(self.entry, name=name))


@dataclass(frozen=True)
class Origin:
    """A git revision that holds a baseline, or the copy of one that git lacks."""

    ref: str
    title: str
    known_acceptance: str | None = None
    """As in `ModelFacts`, for the version that it holds."""
    is_accepted: bool = False
    copy: Path | None = None
    """Takes the place of `ref`."""


@dataclass(frozen=True)
class FeatureOrigin:
    """The version of a feature that last passed, or one that was accepted since."""

    facts: ModelFacts
    is_accepted: bool = False
    is_overtaken: bool = False
    """Its models have run or been accepted since, so their baselines may be newer than the accepted files."""

    @property
    def title(self) -> str:
        return "the accepted version" if self.is_accepted else "the version that last passed"


@dataclass(frozen=True)
class Counterpart:
    """What a model is held against. With neither `model` nor `obstacles`, it has no baseline."""

    origin: str
    """A git revision, a file, or the name of a comparison's first side."""
    model: Model | None = None
    scenarios: dict[str, Scenario] = field(default_factory=dict)
    """The baseline's, by the name of the candidate's."""
    obstacles: dict[str, str] = field(default_factory=dict)
    """Why the two cannot be compared, by the name of the candidate's scenario."""
    naming_origin: Callable[[], AbstractContextManager[None]] = nullcontext
    """Makes an error about the baseline say where that came from."""
    may_not_fit: bool = False
    """The baseline was never meant for these sizes, so if it cannot take them, that is no one's mistake."""
    is_file: bool = False
    """It has no inputs of its own, so it takes the candidate's. It is measured even if it is the same file."""
    chosen: Origin | None = None
    """Set where nobody named it. A case that it does not fit then goes without."""
    is_untracked: bool = False
    """The revision lists the model, but git does not hold its file."""
    library_not_in_git: bool = False
    labels_not_in_git: bool = False
