import gc
import ipaddress
import os
import platform
import random
import socket
import subprocess
import sys
from pathlib import Path

import hypothesis
import platformdirs
import pytest

from tests.support import needs
from tests.support.host.start_up import at_start_up, cpu_clock  # noqa: F401 - fixtures
from tests.support.rehearsal.buckets import any_store, bucket, gcs, s3, s3_server, shared_folder  # noqa: F401 - fixtures
from tests.support.repository import Repository

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
hypothesis.settings.load_profile("seeded")

for name in list(os.environ):
    if name.startswith(("APPCENTER_", "AWS_", "BROWSERSTACK_", "CLOUDSDK_", "GOOGLE_", "GITHUB_", "CI_")) or (
        name.startswith("DGCLOUD_") and not name.startswith(("DGCLOUD_TEST_", "DGCLOUD_MAVEN_"))
    ):
        del os.environ[name]

# Built harnesses take minutes, so they outlive a test run, in a cache apart from the user's own.
TEST_CACHE = Path(os.environ.get("DGCLOUD_TEST_CACHE") or platformdirs.user_cache_path("dgcloud-tests"))
os.environ.update(
    DGCLOUD_CACHE=str(TEST_CACHE),
    PYTHON_KEYRING_BACKEND="keyring.backends.fail.Keyring",
    NO_GCE_CHECK="true",
    CLOUDSDK_CONFIG=str(TEST_CACHE / "no-gcloud"),
    AWS_EC2_METADATA_DISABLED="true",
    AWS_CONFIG_FILE=str(TEST_CACHE / "no-aws"),
    AWS_SHARED_CREDENTIALS_FILE=str(TEST_CACHE / "no-aws"),
    BOTO_CONFIG=str(TEST_CACHE / "no-aws"),
    ADB_MDNS="0",
    ADB_EMU="0",
    ADB_USB="0",
    ORT_DISABLE_TELEMETRY="1",
    # A test that forgets to name its stand-in reaches a closed loopback port, never a vendor.
    DGCLOUD_APPCENTER_ENDPOINT="http://127.0.0.1:1",
    DGCLOUD_AWS_ENDPOINT="http://127.0.0.1:1",
    AWS_ENDPOINT_URL="http://127.0.0.1:1",
    STORAGE_EMULATOR_HOST="http://127.0.0.1:1",
    DGCLOUD_BROWSERSTACK_ENDPOINT="http://127.0.0.1:1",
    DGCLOUD_GOOGLE_ENDPOINT="http://127.0.0.1:1",
)


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="also run every GPU API and every runtime on arm64")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("long"):
        items[:] = [item for item in items if not item.get_closest_marker("long")]


def pytest_runtest_setup(item):
    random.seed(0)  # The waits between retries are drawn from it.
    # Each release of a model collects garbage, which would go through all that pytest and the runtimes hold.
    gc.collect()
    gc.freeze()
    if item.get_closest_marker("android"):
        if (sys.platform, platform.machine()) != ("linux", "x86_64"):
            needs.lacking("Linux on x86_64")
        needs.programs("javac", "gradle")


@pytest.fixture(autouse=True, scope="session")
def loopback_only():
    lookup = socket.getaddrinfo

    def guarded(host, *args, **kwargs):
        if host not in (None, "localhost"):
            try:
                allowed = ipaddress.ip_address(host).is_loopback
            except ValueError:
                allowed = False
            assert allowed, f"a test tried to reach {host}"
        return lookup(host, *args, **kwargs)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket, "getaddrinfo", guarded)
        yield


@pytest.fixture
def project(tmp_path, monkeypatch):
    """An empty working folder."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def git(project, monkeypatch):
    """The project folder as a git repository."""
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    return Repository(project)


@pytest.fixture
def cli(project, capsys):
    """Runs a command in this process, in the project folder."""
    from dgcloud.cli.main import run

    def call(*arguments):
        capsys.readouterr()
        code = run([str(argument) for argument in arguments])
        done = subprocess.CompletedProcess(arguments, code, *capsys.readouterr())
        assert "Traceback (most recent call last)" not in done.stderr, done.stderr
        return done

    return call


@pytest.fixture
def cli_process(project):
    """Runs a command as a user would, in a process of its own."""

    def call(*arguments, env=None, **options):
        command = [sys.executable, "-m", "dgcloud", *map(str, arguments)]
        done = subprocess.run(command, env=os.environ | (env or {}), capture_output=True, text=True, **options)
        assert "Traceback (most recent call last)" not in done.stderr, done.stderr
        return done

    return call
