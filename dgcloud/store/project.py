"""A working folder with one of its configurations, which together say where the pin and the acceptances lie."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from dgcloud.store.runs import Store

DEFAULT_CONFIG = "dgcloud.toml"


@dataclass(frozen=True)
class Project:
    folder: Path
    config: Path
    """It need not exist."""

    @classmethod
    def of(cls, store: Store, config: Path | None) -> Self:
        folder = store.root.parent
        return cls(folder, Path(os.path.normpath(folder / (config or DEFAULT_CONFIG))))

    @property
    def store(self) -> Store:
        return Store.at(self.folder)

    @property
    def config_name(self) -> str:
        """As a run records it, which is the same in every checkout."""
        if self.config.is_relative_to(self.folder):
            return self.config.relative_to(self.folder).as_posix()
        return self.config.name

    @property
    def config_argument(self) -> str | None:
        """What --config must be given. None for the default."""
        if self.config == self.folder / DEFAULT_CONFIG:
            return None
        return self.config_from(self.folder)

    def config_from(self, folder: Path) -> str:
        """The configuration's path from a folder, or its whole path if they share no drive."""
        if self.config.anchor != folder.anchor:
            return str(self.config)
        return Path(os.path.relpath(self.config, folder)).as_posix()
