"""All that the rest of dgcloud knows of one farm. Each farm's folder has a `spec.py` that defines its `SPEC`.

`dgcloud --help` reads every spec, so a spec names its settings table and its adapter instead of importing them.
"""

import importlib.util
from collections.abc import Callable, Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Login:
    """Where a vendor's credentials would come from. It never holds a secret."""

    vendor: str
    found: bool
    detail: str
    remedy: str | None = None
    machine_may_have: bool = False
    """None were found, but a metadata server, which is not asked, may have some."""


@dataclass(frozen=True)
class ExternalSignIn:
    """Credentials that the vendor's own tools keep. Several farms may share them."""

    vendor: str
    """Their name in `dgcloud auth status`."""
    description: str
    """Completes the sentence "FARM uses ..."."""
    advice: str
    """How to get them."""
    find: Callable[[Mapping[str, str]], Login]
    """Looks for them, given the environment, without using the network."""


@dataclass(frozen=True)
class NextStep:
    """A command that `dgcloud init` suggests."""

    command: str
    purpose: str


@dataclass(frozen=True)
class Extra:
    """An optional part of dgcloud's installation."""

    name: str
    package: str
    """What it brings, under the same name for pip and for `import`."""

    @property
    def is_installed(self) -> bool:
        return importlib.util.find_spec(self.package) is not None

    @property
    def command(self) -> str:
        return f"pip install {self.package}"

    @property
    def advice(self) -> str:
        return f"Install dgcloud with its extra `{self.name}`, or run `{self.command}` beside it."


@dataclass(frozen=True)
class FarmSpec:
    title: str
    """The farm's name in a sentence."""
    adapter: str
    """`module:Class`. The class takes a `FarmContext` and implements `Farm`."""
    settings: str | None = None
    """`module:Class` of the `[farms.NAME]` table: a `Section` in which every key has a default."""
    extra: Extra | None = None
    """What the adapter needs installed. `init` suggests it, `doctor` checks it, and the Action installs it."""
    secrets: tuple[str, ...] = ()
    """Environment variables that `dgcloud auth login` can keep in the keyring, in the order that it asks for them."""
    external_sign_in: ExternalSignIn | None = None
    secret_prefixes: tuple[str, ...] = ()
    """Like `secrets`, variables that start with one of these are hidden from Gradle and Java."""
    credential_files: tuple[str, ...] = ()
    """Variables that name a file with credentials, which a confined configuration may not have uploaded."""
    takes_selection: bool = False
    """A device set may name a `selection` that the farm keeps, instead of listing `devices`."""
    init_text: str = ""
    """What `dgcloud init` writes after the device set's `farm = "NAME"`."""
    sign_in_step: NextStep | None = None

    @property
    def settings_text(self) -> str:
        """The `[farms.NAME]` table in `init_text`, if it has one."""
        _, heading, rest = self.init_text.partition("[farms.")
        return heading + rest
