"""Where each vendor's credentials would come from. Nothing here uses the network or returns a secret."""

from collections.abc import Mapping, Sequence

from dgcloud.farms.registry import all_specs, keyring_secrets
from dgcloud.farms.spec import Login
from dgcloud.vault import KeyringError, NoKeyringError, Vault


def find_logins(environ: Mapping[str, str], vault: Vault) -> list[Login]:
    """One for each farm that has secrets, then one for each vendor that keeps its own credentials."""
    logins = [_find_secrets(farm, names, environ, vault) for farm, names in keyring_secrets().items()]
    sign_ins = [spec.external_sign_in for spec in all_specs().values() if spec.external_sign_in]
    for sign_in in dict.fromkeys(sign_ins):
        logins.append(sign_in.find(environ))
    return logins


def _find_secrets(farm: str, names: Sequence[str], environ: Mapping[str, str], vault: Vault) -> Login:
    variables = " and ".join(names)
    sources = []
    for name in names:
        if environ.get(name, "").strip():
            sources.append(f"{name} from the environment")
            continue
        try:
            stored = vault.get(name)
        except NoKeyringError:
            return Login(farm, False, f"{name} is not set, and there is no keyring", f"Set {variables}.")
        except KeyringError as error:
            return Login(farm, False, f"{name} is not set. {error.cause}", f"{error.remedy} Or set {variables}.")
        if not stored:
            return Login(farm, False, f"{name} is not set", f"Run `dgcloud auth login {farm}`, or set {variables}.")
        sources.append(f"{name} from the keyring")
    return Login(farm, True, ", ".join(sources))
