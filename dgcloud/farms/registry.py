"""The farms, by name. Configuration, help texts, `init` and `auth` are all derived from this table."""

import importlib

from dgcloud.farms.spec import FarmSpec

FARMS = {
    "host": "dgcloud.farms.host",
    "adb": "dgcloud.farms.adb",
    "appcenter": "dgcloud.farms.appcenter",
    "firebase": "dgcloud.farms.google.firebase",
    "device-run": "dgcloud.farms.google.device_run",
    "browserstack": "dgcloud.farms.browserstack",
    "aws": "dgcloud.farms.aws",
}


def spec_of(name: str) -> FarmSpec:
    spec: FarmSpec = importlib.import_module(f"{FARMS[name]}.spec").SPEC
    return spec


def all_specs() -> dict[str, FarmSpec]:
    return {name: spec_of(name) for name in FARMS}


def keyring_secrets() -> dict[str, tuple[str, ...]]:
    """The names of each farm's secrets, for the farms that have any."""
    return {name: spec.secrets for name, spec in all_specs().items() if spec.secrets}


def secret_prefixes() -> list[str]:
    """An environment variable that starts with one of these may hold a farm's credentials."""
    prefixes: list[str] = []
    for spec in all_specs().values():
        prefixes += spec.secrets + spec.secret_prefixes
    return prefixes


def credential_files() -> list[str]:
    """The environment variables that may name a file with a farm's credentials."""
    return [variable for spec in all_specs().values() for variable in spec.credential_files]
