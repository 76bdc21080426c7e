"""Each way of signing in to AWS, through botocore. conftest.py keeps it from any metadata server."""

import json
import logging
import sys

import pytest

from dgcloud.errors import InfrastructureError, UsageError
from dgcloud.suite.config.confinement import check_named
from tests.support.models import onnx_model
from tests.support.rehearsal.aws import ROLE


@pytest.fixture
def bench(open_bench, project, monkeypatch):
    """With no credentials yet, and with a project folder for the command line."""
    bench = open_bench("aws")
    del bench.environ["AWS_ACCESS_KEY_ID"], bench.environ["AWS_SECRET_ACCESS_KEY"]
    monkeypatch.setenv("DGCLOUD_AWS_ENDPOINT", bench.rehearsal.url)
    (project / "dgcloud.toml").write_text(bench.rehearsal.config_toml())
    return bench


@pytest.fixture
def web_identity(bench, project, monkeypatch):
    (project / "token").write_text(bench.rehearsal.identity_token)
    monkeypatch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", str(project / "token"))
    monkeypatch.setenv("AWS_ROLE_ARN", ROLE)
    monkeypatch.setenv("AWS_ENDPOINT_URL_STS", f"{bench.rehearsal.url}/sts")


def login(cli):
    logins = json.loads(cli("auth", "status", "--json").stdout)["logins"]
    return next(entry for entry in logins if entry["vendor"] == "aws")


def test_a_profile_signs_for_device_farms_region_whatever_its_own(bench, cli, project, monkeypatch):
    keys = f"aws_access_key_id = {bench.rehearsal.key_id}\naws_secret_access_key = {bench.rehearsal.token}"
    (project / "config").write_text(f"[profile lab]\nregion = eu-west-1\n{keys}\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(project / "config"))
    assert not login(cli)["found"]
    monkeypatch.setenv("AWS_PROFILE", "lab")
    assert "the profile 'lab'" in login(cli)["detail"]
    assert cli("devices", "--devices", "pixel-set").returncode == 0


def test_a_web_identity_is_renewed_and_none_of_its_secrets_is_logged(bench, web_identity, cli, caplog):
    assert "web identity" in login(cli)["detail"]
    bench.rehearsal.role_secs = 120  # So near their end that botocore renews them for each request.
    with caplog.at_level(logging.DEBUG):
        bench.farm.resolve(bench.device_set)
    assert len(bench.rehearsal.calls("assume_role")) > 1
    assert not [secret for secret in bench.rehearsal.secrets if secret in caplog.text]


def test_a_refused_web_identity_gives_the_reason(bench, web_identity, monkeypatch):
    monkeypatch.setenv("AWS_ROLE_ARN", f"{ROLE}-other")
    with pytest.raises(InfrastructureError, match="AccessDenied"):
        bench.farm.catalogue()


def test_a_pull_request_cannot_have_the_identitys_token_uploaded(web_identity, project, monkeypatch):
    monkeypatch.setenv("DGCLOUD_CONFINE_TO", str(project))
    with pytest.raises(UsageError, match="may hold credentials"):
        check_named(project / "token", "token")


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({}, "No AWS credentials"),
        ({"AWS_PROFILE": "absent"}, "(absent) could not be found"),
        ({"AWS_ACCESS_KEY_ID": "ONLYTHEID"}, "AWS_SECRET_ACCESS_KEY"),
        ({"AWS_ACCESS_KEY_ID": "KEY\nID", "AWS_SECRET_ACCESS_KEY": "hunter2"}, "line break"),
        ({"AWS_WEB_IDENTITY_TOKEN_FILE": "absent", "AWS_ROLE_ARN": ROLE}, "No such file"),
    ],
)
def test_missing_or_broken_credentials_exit_3_before_any_request(bench, cli, monkeypatch, variables, cause):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    done = cli("devices")
    assert (done.returncode, bench.rehearsal.requests) == (3, [])
    assert cause in " ".join(done.stderr.split())
    assert "aws configure sso" in " ".join(done.stderr.split())


def test_without_the_extra_each_command_says_what_to_install(bench, cli, project, monkeypatch):
    monkeypatch.setitem(sys.modules, "botocore", None)
    onnx_model(project / "model.onnx")
    commands = {
        ("devices",): 3,
        ("doctor",): 3,
        ("init", "model.onnx", "--farm", "aws", "--force"): 0,
    }
    for command, code in commands.items():
        done = cli(*command)
        assert done.returncode == code
        assert "pip install botocore" in " ".join((done.stdout + done.stderr).split())
    estimate = json.loads(cli("submit", "--devices", "pixel-set", "--dry-run", "--json").stdout)
    assert estimate["cost"]["usd"] > 0


def test_auth_login_leads_to_awss_own_tools(cli):
    done = cli("auth", "login", "aws")
    assert done.returncode == 2
    assert "AWS_PROFILE" in done.stderr
