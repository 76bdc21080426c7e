import itertools
import json

import pytest
from keyring.backends import chainer, fail, null

from dgcloud.apk.signing.keys import find_key
from dgcloud.errors import InfrastructureError, UsageError
from dgcloud.vault import KeyringError, NoKeyringError, Vault, farm_secret
from tests.support.apk import keyrings

TOKEN = "APPCENTER_ACCESS_TOKEN"
IMPATIENT = {"DGCLOUD_KEYRING_TIMEOUT_SECS": "0.2"}


def test_the_environment_comes_first_and_the_keyring_is_not_opened(use_keyring):
    use_keyring(keyrings.Hanging())
    assert farm_secret("appcenter", TOKEN, {TOKEN: " from-env\n"} | IMPATIENT) == "from-env"


def test_an_empty_variable_counts_as_unset(ring):
    ring.entries[TOKEN] = "stored"
    assert farm_secret("appcenter", TOKEN, {TOKEN: ""}) == "stored"


@pytest.mark.parametrize(
    ("backend", "advice"),
    [
        (fail.Keyring, "no keyring"),
        (null.Keyring, "no keyring"),
        (keyrings.WindowsSized, "dgcloud auth login appcenter"),
        (keyrings.WindowsOverSsh, "no keyring"),
        (keyrings.Locked, "Unlock it"),
        (keyrings.Hanging, "did not answer within 0.2 s"),
    ],
)
def test_each_state_of_the_keyring_has_its_advice(use_keyring, backend, advice):
    use_keyring(backend())
    with pytest.raises(InfrastructureError, match=advice) as caught:
        farm_secret("appcenter", TOKEN, IMPATIENT if backend is keyrings.Hanging else {})
    assert TOKEN in caught.value.remedy


@pytest.mark.parametrize("token", ["top\nsecret", "top\u2019secret", "topsecret" * 200])
def test_a_token_that_cannot_be_a_header_is_refused_without_being_shown(token):
    with pytest.raises(InfrastructureError) as caught:
        farm_secret("appcenter", TOKEN, {TOKEN: token})
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize("secs", ["soon", "0", "nan", "inf"])
def test_a_bad_time_out_is_named(secs):
    with pytest.raises(UsageError, match="DGCLOUD_KEYRING_TIMEOUT_SECS"):
        Vault({"DGCLOUD_KEYRING_TIMEOUT_SECS": secs})


def test_windows_over_ssh_has_no_keyring_and_signs_with_the_throwaway_key(use_keyring, empty_cache):
    use_keyring(keyrings.WindowsOverSsh())
    with pytest.raises(NoKeyringError, match="SSH") as caught:
        Vault({}).get("name")
    assert "Linux" not in caught.value.remedy
    assert find_key({}, Vault({})).source == "throwaway"


def test_a_plaintext_keyring_is_never_written(use_keyring):
    plain = use_keyring(keyrings.PlaintextKeyring())
    with pytest.raises(NoKeyringError, match="plain text"):
        Vault({}).set("name", "secret")
    assert plain.entries == {}


def test_a_chain_passes_over_its_plaintext_keyring(use_keyring):
    plain, secure = keyrings.PlaintextKeyring(), keyrings.WindowsSized()

    class Chain(chainer.ChainerBackend):
        viable = False
        backends = (plain, secure)

    use_keyring(Chain())
    Vault({}).set("name", "secret")
    assert (plain.entries, secure.entries) == ({}, {"name": "secret"})


@pytest.mark.parametrize("backend", [keyrings.Forgetful, keyrings.Indiscreet])
def test_a_failed_write_is_reported_without_the_secret(use_keyring, backend):
    use_keyring(backend())
    with pytest.raises(KeyringError) as caught:
        Vault({}).set("name", "hunter2")
    assert "hunter2" not in str(caught.value)


def test_long_text_fits_windows_and_leaves_nothing_behind(ring):
    vault = Vault({})
    for length in (9000, 1200, 1201, 1):
        vault.set_long("key", "x" * length)
        assert vault.get_long("key") == "x" * length
    assert len(ring.entries) == 2
    assert vault.delete_long("key")
    assert ring.entries == {}


def test_a_crash_at_any_point_of_a_replacement_leaves_the_old_text_or_the_new(ring):
    old, new, survivors = "o" * 3000, "n" * 5000, set()
    vault = Vault({})
    for changes in itertools.count():
        vault.set_long("key", old)
        ring.changes_left = changes
        try:
            vault.set_long("key", new)
            break
        except KeyringError:
            survivors.add(vault.get_long("key"))
        ring.changes_left = float("inf")
        vault.delete_long("key")
        assert ring.entries == {}
    assert survivors == {old, new}


def test_a_lost_part_is_an_error_and_can_be_replaced(ring):
    vault = Vault({})
    vault.set_long("key", "x" * 3000)
    del ring.entries["key.a.1"]
    with pytest.raises(KeyringError, match="damaged"):
        vault.get_long("key")
    vault.set_long("key", "mended")
    assert vault.get_long("key") == "mended"
    assert ring.entries.keys() == {"key", "key.b.0"}


def test_a_newer_format_asks_for_an_upgrade(ring):
    ring.entries["key"] = json.dumps({"format": 2})
    with pytest.raises(KeyringError, match="Upgrade"):
        Vault({}).get_long("key")


def test_an_entry_of_format_1_opens(ring):
    """Spelt out, because users' keyrings hold these for good."""
    sha256 = "2cf24dba5fb0a30e26e83b2ac5b9e29e1b161e5c1fa7425e73043362938b9824"
    ring.entries |= {"key": f'{{"format": 1, "slot": "b", "parts": 2, "sha256": "{sha256}"}}'}
    ring.entries |= {"key.b.0": "hel", "key.b.1": "lo"}
    assert Vault({}).get_long("key") == "hello"
