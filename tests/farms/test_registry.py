"""A farm is one folder, and one line in the registry."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from dgcloud.apk.toolchain.jdk import Jdk
from dgcloud.farms.google.settings import GoogleSettings
from dgcloud.farms.registry import FARMS, all_specs
from dgcloud.farms.settings import FarmSettings
from tests.support.needs import ROOT


def python(*arguments, **options):
    environ = os.environ | {
        "PYTHONPATH": str(ROOT),
        "PYTHON_KEYRING_BACKEND": "tests.support.apk.keyrings.InWorkingFolder",
    }
    done = subprocess.run([sys.executable, *arguments], env=environ, capture_output=True, text=True, **options)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def with_toy(*arguments, **options):
    return python("-m", "tests.support.farms.toy", *arguments, **options)


def test_a_new_farm_works_from_init_to_devices(project):
    assert "dgcloud auth login toy-box" in with_toy("init", "--farm", "toy-box").stdout
    signed_out = with_toy("devices")
    assert signed_out.returncode == 3
    assert "dgcloud auth login toy-box" in signed_out.stderr

    assert with_toy("auth", "login", "toy-box", input="ada\n").returncode == 0
    assert "toy-box       TOY_TOKEN from the keyring" in with_toy("auth", "status").stdout
    [device] = json.loads(with_toy("devices", "--devices", "pixel-set", "--json").stdout)["devices"]
    assert (device["farm"], device["id"], device["sets"]) == ("toy-box", "red-phone", ["pixel-set"])
    assert device["name"] == "The phone of ada"

    assert with_toy("auth", "logout", "toy-box").returncode == 0
    assert json.loads((project / "keyring.json").read_text()) == {}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[farms.toy-box]\ncolor = "red"', "Did you mean 'colour'?"),
        ('[devices.set]\nfarm = "toy-bx"', "Did you mean 'toy-box'?"),
        ('[devices.set]\nfarm = "adb"\nselection = "all"', "is only for App Center and Toy Box."),
    ],
)
def test_a_new_farms_configuration_is_checked(project, text, message):
    (project / "dgcloud.toml").write_text(text)
    done = with_toy("devices")
    assert done.returncode == 2
    assert message in done.stderr


@pytest.mark.parametrize("command", ["init", "devices", "auth login", "auth logout"])
def test_help_names_a_new_farm(command):
    assert "toy-box" in "".join(with_toy(*command.split(), "--help").stdout.split())


def test_java_sees_no_farms_secrets(monkeypatch):
    monkeypatch.setitem(FARMS, "toy-box", "tests.support.farms.toy")
    names = ["PATH", "TOY_TOKEN", "APPCENTER_ACCESS_TOKEN", "BROWSERSTACK_KEY", "CLOUDSDK_AUTH_ACCESS_TOKEN"]
    names += ["AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"]
    assert set(Jdk(Path("jdk"), "21").environment(dict.fromkeys(names, "x"))) == {"PATH", "JAVA_HOME"}


def test_loading_a_configuration_imports_no_adapter(project):
    (project / "dgcloud.toml").write_text('[devices.set]\nfarm = "appcenter"\nselection = "acme/set"')
    script = (
        "import pathlib, sys; from dgcloud.suite.config.reading import load_config;"
        "load_config(None, pathlib.Path.cwd()); print(*sys.modules)"
    )
    imported = set(python("-c", script).stdout.split())
    adapters = {spec.adapter.partition(":")[0] for spec in all_specs().values()}
    assert "dgcloud.farms.appcenter.settings" in imported
    assert not imported & {"httpx", *adapters}


@pytest.mark.parametrize("key", ["device-run", "device_run"])
def test_a_journal_may_spell_a_farms_table_either_way(key):
    settings = FarmSettings.model_validate({key: {"project": "bench"}})
    assert settings.table("device-run", GoogleSettings).project == "bench"
