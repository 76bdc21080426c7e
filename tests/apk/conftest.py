import io
import subprocess

import keyring
import pytest

from dgcloud.progress import Progress
from tests.support.apk.keyrings import WindowsSized


@pytest.fixture
def use_keyring():
    before = keyring.get_keyring()

    def use(backend):
        keyring.set_keyring(backend)
        return backend

    yield use
    keyring.set_keyring(before)


@pytest.fixture
def ring(use_keyring):
    return use_keyring(WindowsSized())


@pytest.fixture
def type_in(monkeypatch):
    return lambda text: monkeypatch.setattr("sys.stdin", io.StringIO(text))


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DGCLOUD_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


class Heard(Progress):
    def __init__(self):
        self.steps, self.notices, self.warnings = [], [], []
        self.step, self.notice, self.warning = self.steps.append, self.notices.append, self.warnings.append


@pytest.fixture
def progress():
    return Heard()


@pytest.fixture
def bare_machine(tmp_path, monkeypatch):
    """No JDK, Gradle, SDK or adb anywhere."""
    monkeypatch.setattr("dgcloud.apk.toolchain.jdk.USUAL_PLACES", ())
    for name in ("JAVA_HOME", "ANDROID_HOME", "ANDROID_SDK_ROOT"):
        monkeypatch.delenv(name, raising=False)
    for name in ("PATH", "HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "nothing"))


@pytest.fixture
def commands(monkeypatch):
    """Every process that is started, as (argv, environment)."""
    started, begin = [], subprocess.Popen.__init__

    def recording(self, arguments, *rest, **options):
        started.append(([str(part) for part in arguments], options.get("env")))
        begin(self, arguments, *rest, **options)

    monkeypatch.setattr(subprocess.Popen, "__init__", recording)
    return started
