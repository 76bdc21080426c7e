import base64
import hashlib
import json
import os
import shutil
import ssl
import stat
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dgcloud.apk.signing.keystore import Keystore, SigningKey
from dgcloud.apk.toolchain.properties import parse_properties
from dgcloud.errors import UsageError
from tests.support import needs
from tests.support.apk import keyrings
from tests.support.apk.secret_service import lock, secret_service

PASSWORD, KEY_PASSWORD = "store\\pass =word", "k\u00e9y-password"


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    """Keystores made by the JDK's keytool, each with two keys, and the certificates' hashes as keytool gives them."""
    needs.programs("keytool")
    folder = tmp_path_factory.mktemp("stores")

    def keytool(*arguments):
        command = ["keytool", "-J-XX:TieredStopAtLevel=1", *arguments]
        env = os.environ | {"LC_ALL": "C.UTF-8"}
        return subprocess.run(command, cwd=folder, env=env, check=True, capture_output=True, text=True).stdout

    p12 = ("-keystore", "two.p12", "-storepass", PASSWORD)
    for alias, algorithm in (("first", "EC"), ("upload", "RSA")):
        keytool("-genkeypair", *p12, "-alias", alias, "-keyalg", algorithm, "-dname", f"CN={alias}")
    convert = ("-importkeystore", "-srckeystore", "two.p12", "-srcstorepass", PASSWORD, "-destkeystore", "two.jks")
    convert += ("-deststoretype", "JKS", "-deststorepass", PASSWORD)
    keytool(*convert, "-srcalias", "first")
    keytool(*convert, "-srcalias", "upload", "-destkeypass", KEY_PASSWORD)
    pems = {alias: keytool("-exportcert", "-rfc", *p12, "-alias", alias) for alias in ("first", "upload")}
    return folder, {alias: hashlib.sha256(ssl.PEM_cert_to_DER_cert(pem)).hexdigest() for alias, pem in pems.items()}


def shown(cli, **options):
    done = cli("keystore", "show", "--json", **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_create_show_replace_delete(cli, ring):
    assert cli("keystore", "create").returncode == 0
    first = shown(cli)
    assert first["source"] == "keyring"

    refused = cli("keystore", "create")
    assert (refused.returncode, shown(cli)) == (2, first)
    assert "--force" in refused.stderr

    assert cli("keystore", "create", "--force").returncode == 0
    assert shown(cli)["certificate_sha256"] != first["certificate_sha256"]
    assert cli("keystore", "delete").returncode == 0
    assert (ring.entries, shown(cli)["source"]) == ({}, "throwaway")


@pytest.mark.parametrize(("answer", "kept"), [("", True), ("no\n", True), ("Y\n", False)])
def test_delete_asks_on_a_terminal(cli, ring, type_in, monkeypatch, answer, kept):
    ring.entries["keystore"] = "key"
    monkeypatch.setattr("dgcloud.cli.asking.on_terminal", lambda: True)
    type_in(answer)
    assert (cli("keystore", "delete").returncode, bool(ring.entries)) == (0, kept)


@pytest.mark.parametrize("name", ["two.jks", "two.p12"])
@pytest.mark.parametrize("alias", ["first", "Upload"])
def test_import_takes_the_named_key_without_java(cli, ring, type_in, monkeypatch, stores, name, alias):
    folder, fingerprints = stores
    monkeypatch.setattr(subprocess, "Popen", None)
    type_in(f"{PASSWORD}\n{KEY_PASSWORD}\n")
    done = cli("keystore", "import", folder / name, "--alias", alias)
    assert done.returncode == 0, done.stderr
    assert shown(cli)["certificate_sha256"] == fingerprints[alias.lower()]
    assert PASSWORD not in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("name", "typed", "alias", "message"),
    [
        ("two.jks", "hunter2", "upload", "keystore's password is wrong"),
        ("two.p12", "hunter2", "upload", "keystore's password is wrong"),
        ("two.p12", "u\0t\0f\0-\x001\x006\0", "upload", "keystore's password is wrong"),
        ("two.p12", "", "upload", "DGCLOUD_KEYSTORE_PASSWORD"),
        ("two.jks", f"{PASSWORD}\nhunter2", "upload", "password of the key 'upload' is wrong"),
        ("two.jks", PASSWORD, None, "several keys"),
        ("two.p12", PASSWORD, None, "first, upload"),
        ("two.p12", PASSWORD, "uplaod", "Did you mean 'upload'"),
        ("absent.jks", PASSWORD, None, "Cannot read"),
    ],
)
def test_a_failed_import_says_why_and_keeps_the_old_key(cli, ring, type_in, stores, name, typed, alias, message):
    ring.entries["keystore"] = "old"
    type_in(typed)
    done = cli("keystore", "import", stores[0] / name, "--force", *(["--alias", alias] if alias else []))
    assert (done.returncode, ring.entries) == (2, {"keystore": "old"})
    assert message in done.stderr
    assert "hunter2" not in done.stderr


@pytest.mark.parametrize("name", ["two.jks", "two.p12"])
def test_a_cut_off_keystore_is_not_taken_for_a_wrong_password(stores, name):
    content = (stores[0] / name).read_bytes()
    for length in range(0, len(content), 37):
        with pytest.raises(UsageError, match="not a whole JKS or PKCS12"):
            Keystore(name, content[:length], PASSWORD, "first").open()


@given(st.sampled_from([b"", b"\x30\x80", b"\x30\x03\x02\x01\x03", b"\xfe\xed\xfe\xed"]), st.binary())
def test_any_bytes_give_a_usage_error(start, rest):
    with pytest.raises(UsageError):
        Keystore("x", start + rest, "password").open()


def test_import_reads_depthgaugers_properties_from_gradles_home(cli, ring, project, monkeypatch, stores):
    shutil.copy(stores[0] / "two.jks", project / "my key.jks")
    monkeypatch.setenv("GRADLE_USER_HOME", str(project))
    (project / "gradle.properties").write_bytes(
        b"# signing\r\norg.gradle.daemon=true\r\n"
        b"depthgauger_keystore_path = my\\ key.jks\r\n"
        b"depthgauger_keystore_password=store\\\\pass \\\r\n    =word\r\n"
        b"depthgauger_keystore_key_alias:upload\r\n"
        b"depthgauger_keystore_key_password k\\u00e9y-password\r\n"
    )
    done = cli("keystore", "import")
    assert done.returncode == 0, done.stderr
    assert shown(cli)["certificate_sha256"] == stores[1]["upload"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("depthgauger_keystore_path=C:\\users\\a.jks", "a.properties has a \\u that four"),
        ("other=1", "does not set depthgauger_keystore_path or depthgauger_keystore_password"),
        ("depthgauger_keystore_path=C:\\temp\\a.jks\ndepthgauger_keystore_password=x", "Write each \\"),
        ("depthgauger_keystore_path=gone.jks\ndepthgauger_keystore_password=x", "Check depthgauger_keystore_path"),
    ],
)
def test_bad_properties_name_the_property(cli, ring, project, text, message):
    (project / "a.properties").write_text(text)
    done = cli("keystore", "import", "a.properties")
    assert done.returncode == 2
    assert message in done.stderr


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (rb"path=C\:\\Users\\me\\a.jks", {"path": r"C:\Users\me\a.jks"}),
        (rb"a\=b\ c = =d ", {"a=b c": "=d "}),
        (b"! note \\\na=1\n#b=2\nbare", {"a": "1", "bare": ""}),
        (b"a=1\\\n #2\\\\\nb=\\", {"a": "1#2\\", "b": ""}),
        (rb"a=\ud83d\ude00\t", {"a": "\U0001f600\t"}),
        (b"a=\xe9", {"a": "\u00e9"}),
    ],
)
def test_properties_follow_javas_syntax(content, expected):
    assert parse_properties(content, "a.properties") == expected


def test_ci_gives_the_key_through_the_environment(cli, use_keyring, monkeypatch, stores):
    use_keyring(keyrings.Locked())
    monkeypatch.setenv("DGCLOUD_KEYSTORE_BASE64", base64.encodebytes((stores[0] / "two.jks").read_bytes()).decode())
    monkeypatch.setenv("DGCLOUD_KEYSTORE_PASSWORD", PASSWORD)
    monkeypatch.setenv("DGCLOUD_KEY_ALIAS", "upload")
    wrong = cli("keystore", "show")
    assert wrong.returncode == 2
    assert "DGCLOUD_KEY_PASSWORD" in wrong.stderr
    monkeypatch.setenv("DGCLOUD_KEY_PASSWORD", KEY_PASSWORD)
    assert (shown(cli)["source"], shown(cli)["certificate_sha256"]) == ("environment", stores[1]["upload"])


@pytest.mark.parametrize("length", [None, 700], ids=["rsa", "as short as an elliptic key's"])
def test_a_keystores_content_in_the_path_variable_is_not_echoed(cli, monkeypatch, length):
    encoded = base64.b64encode(Keystore.holding(SigningKey.generate("ci"), "password").content).decode()[:length]
    monkeypatch.setenv("DGCLOUD_KEYSTORE", encoded)
    done = cli("keystore", "show")
    assert done.returncode == 2
    assert encoded[:40] not in done.stderr


def test_the_throwaway_key_is_private_and_lasts(cli, empty_cache):
    assert shown(cli) == shown(cli)
    if os.name == "posix":
        assert stat.S_IMODE((empty_cache / "keys/throwaway/key.p12").stat().st_mode) == 0o600


def test_without_a_keyring_nothing_is_stored_anywhere(cli, empty_cache):
    done = cli("keystore", "create")
    assert done.returncode == 3
    assert "DGCLOUD_KEYSTORE_BASE64" in done.stderr
    assert not empty_cache.exists()


def test_a_hanging_keyring_ends_the_process_with_advice_and_no_other_key(cli_process, empty_cache):
    environ = {
        "PYTHONPATH": str(needs.ROOT),
        "PYTHON_KEYRING_BACKEND": "tests.support.apk.keyrings.Hanging",
        "DGCLOUD_KEYRING_TIMEOUT_SECS": "0.5",
    }
    done = cli_process("keystore", "show", env=environ, timeout=60)
    assert done.returncode == 3
    assert "did not answer" in done.stderr
    assert not empty_cache.exists()


def test_a_real_secret_service_holds_the_key_until_it_is_locked(cli_process, empty_cache):
    with secret_service() as environ:
        environ["DGCLOUD_KEYRING_TIMEOUT_SECS"] = "30"
        created = cli_process("keystore", "create", "--json", env=environ)
        assert created.returncode == 0, created.stderr
        assert shown(cli_process, env=environ) == json.loads(created.stdout)
        assert [path.name for path in empty_cache.rglob("*")] in ([], ["keyring.lock"])

        lock(environ)
        locked = cli_process("keystore", "show", env=environ | {"DGCLOUD_KEYRING_TIMEOUT_SECS": "2"})
        assert locked.returncode == 3
        assert "Unlock it" in locked.stderr
