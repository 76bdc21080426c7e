"""What a command line, or a call of `dgcloud.api`, asks to measure."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from dgcloud.progress import Progress
from dgcloud.suite.addresses.fetching import Fetcher
from dgcloud.suite.arrays import Arrays
from dgcloud.suite.config.reading import Config


@dataclass(frozen=True)
class SuiteRequest:
    cwd: Path
    models: Sequence[Path | str] = ()
    """Files, names or addresses. An address is text, because a path would lose its double slashes."""
    config: Path | None = None
    scenarios: Sequence[str] = ()
    filter: str | None = None
    shapes: Sequence[str] = ()
    against: str | None = None
    """A git revision that holds the baselines."""
    baseline: Path | str | None = None
    aa: bool = False
    """Every model is its own baseline."""
    profile: bool = False
    runtime: str | None = None
    timing: Mapping[str, float] = field(default_factory=dict)
    """Keys of `[timing]`."""
    loaded: Config | None = None
    """A configuration that was made in memory, in place of a file."""
    arrays: Arrays = field(default_factory=Arrays)
    sweeps: Sequence[str] = ()
    sustain_secs: float | None = None
    fps: float | None = None
    """With `sustain_secs`, runs each selected model as a feature of its own."""
    cold_start: bool = False
    energy: bool = False
    with_features: bool = True
    """False for a command that measures only models."""
    fetcher: Fetcher = field(default_factory=Fetcher, compare=False)

    def showing(self, progress: Progress) -> "SuiteRequest":
        """Returns a request whose downloads show their progress."""
        return replace(self, fetcher=Fetcher(progress))

    @property
    def narrows(self) -> bool:
        """Whether its cases may be other than the configuration's."""
        return bool(self.models or self.filter or self.scenarios or self.sweeps or self.sustain_secs)
