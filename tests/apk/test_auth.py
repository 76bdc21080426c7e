import json

import pytest

from dgcloud.vault import farm_secret
from tests.support.apk import keyrings


def logins(cli):
    return {login["vendor"]: login for login in json.loads(cli("auth", "status", "--json").stdout)["logins"]}


def test_login_status_logout(cli, ring, type_in):
    type_in("\ufeffada\r\nhunter2\r\n")
    outputs = [cli("auth", "login", "browserstack"), cli("auth", "status")]
    assert [done.returncode for done in outputs] == [0, 0]
    assert farm_secret("browserstack", "BROWSERSTACK_USERNAME", {}) == "ada"
    assert farm_secret("browserstack", "BROWSERSTACK_ACCESS_KEY", {}) == "hunter2"
    assert "BROWSERSTACK_ACCESS_KEY from the keyring" in outputs[1].stdout
    assert not any("hunter2" in done.stdout + done.stderr for done in outputs)
    assert not logins(cli)["appcenter"]["found"]
    assert cli("auth", "logout", "browserstack").returncode == 0
    assert ring.entries == {}


def test_a_terminal_gets_a_hidden_prompt(cli, ring, monkeypatch):
    monkeypatch.setattr("dgcloud.cli.asking.on_terminal", lambda: True)
    monkeypatch.setattr("getpass.getpass", lambda prompt: "typed")
    assert cli("auth", "login", "appcenter").returncode == 0
    assert ring.entries == {"APPCENTER_ACCESS_TOKEN": "typed"}


def test_half_a_login_stores_nothing(cli, ring, type_in):
    type_in("ada\n")
    done = cli("auth", "login", "browserstack")
    assert (done.returncode, ring.entries) == (2, {})
    assert "BROWSERSTACK_ACCESS_KEY" in done.stderr


def test_a_plaintext_keyring_gets_no_token(cli, use_keyring, type_in):
    plain = use_keyring(keyrings.PlaintextKeyring())
    type_in("hunter2\n")
    done = cli("auth", "login", "appcenter")
    assert (done.returncode, plain.entries) == (3, {})
    assert "set APPCENTER_ACCESS_TOKEN" in done.stderr


@pytest.mark.parametrize(("farm", "advice"), [("firebase", "gcloud auth"), ("appcentre", "Did you mean 'appcenter'")])
def test_other_farms_get_advice(cli, farm, advice):
    done = cli("auth", "login", farm)
    assert done.returncode == 2
    assert advice in done.stderr


def test_status_follows_googles_order(cli, project, monkeypatch):
    monkeypatch.setenv("CLOUDSDK_CONFIG", str(project))
    assert not logins(cli)["google"]["found"]
    (project / "application_default_credentials.json").write_text("{}")
    assert "gcloud's default" in logins(cli)["google"]["detail"]
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", '{"private_key": "%s"}' % ("hunter2" * 99))
    assert not logins(cli)["google"]["found"]
    assert "hunter2" not in cli("auth", "status").stdout
    monkeypatch.setenv("CLOUDSDK_AUTH_ACCESS_TOKEN", "hunter2")
    assert logins(cli)["google"]["detail"] == "CLOUDSDK_AUTH_ACCESS_TOKEN from the environment"
