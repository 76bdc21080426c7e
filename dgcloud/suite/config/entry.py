"""One model of a configuration, whichever kind of file that was read from."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from dgcloud.runtimes import Runtime
from dgcloud.suite.addresses.remote import Remote
from dgcloud.suite.config.paths import shown
from dgcloud.suite.config.places import Place
from dgcloud.suite.config.tables import ModelTable


@dataclass(frozen=True)
class RuntimeLimit:
    """The runtimes that a model's file must be for, because of what `key` says."""

    runtimes: tuple[Runtime, ...]
    key: str
    value: str


@dataclass(frozen=True)
class Entry:
    """A model's table, under its final name."""

    name: str
    table: ModelTable
    place: Place | None = None
    """None for a model that is only named on the command line."""
    serves_any_file: bool = False
    """A file that the command line names takes this table, in place of the table's own file."""
    runtime_limit: RuntimeLimit | None = None
    tentative_signature: str | None = None
    """A signature to call only if the model has it. Otherwise, or if this is empty, the main graph runs."""
    remotes: Mapping[Path, Remote] = field(default_factory=dict, compare=False, repr=False)
    """Has each of the table's paths that stands for an address."""

    def with_keys(self, **keys: object) -> "Entry":
        return replace(self, table=self.table.model_copy(update=keys))

    def where(self, *keys: str | int) -> str:
        """How an error names one of the entry's keys."""
        if self.place is None:
            return shown(self.table.file)
        if self.place.source.is_json:  # Another tool's file has other keys.
            return str(self.place)
        return str(self.place.at(*keys))
