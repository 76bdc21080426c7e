"""ART as a stand-in phone, and what happens once Debian no longer serves it."""

import json
import os
import subprocess
import sys

import pytest

from tests.support import models, needs
from tests.support.android import checks
from tests.support.phone import debian
from tests.support.phone.art import vm
from tests.support.phone.choice import art_or_robolectric
from tests.support.phone.robolectric import RealPhone

pytestmark = pytest.mark.android


@pytest.fixture
def without_debian_11(tmp_path, monkeypatch):
    needs.programs("apt-get", "dpkg-source", "gcc")
    (tmp_path / "mirror").mkdir()
    monkeypatch.delenv("DGCLOUD_TEST_VM", raising=False)
    monkeypatch.setenv("DGCLOUD_TEST_DEBIAN_MIRROR", (tmp_path / "mirror").as_uri())
    for name in ("DGCLOUD_CACHE", "DGCLOUD_TEST_CACHE"):
        monkeypatch.setenv(name, str(tmp_path / "cache"))
    if debian.find_mirror() is None:
        needs.lacking(debian.REQUIREMENT)
    monkeypatch.setattr(vm, "absence", vm.absence.__wrapped__)


def python(*arguments):
    return subprocess.run([sys.executable, "-m", *arguments], cwd=needs.ROOT, capture_output=True, text=True)


def test_without_debian_11_tests_use_robolectric_and_say_why(without_debian_11):
    with pytest.warns(UserWarning, match="Debian 11, which could not be downloaded"):
        assert art_or_robolectric(heap_mb=256, kill_in_case=1) == RealPhone(kill_in_case=1)


def test_without_debian_11_ci_goes_on_and_a_rehearsal_on_art_does_not(without_debian_11):
    building = python("tests.support.phone.art")
    assert (building.returncode, "will use Robolectric" in building.stdout) == (0, True), building.stderr
    rehearsing = python("tests.rehearsal", "firebase", "--vm", "art")
    assert rehearsing.returncode == 1
    assert "Debian 11" in rehearsing.stderr and "Traceback" not in rehearsing.stderr


def test_a_rehearsal_on_art_measures_a_model(cli_process, project):
    checks.needs_art()
    command = [sys.executable, "-m", "tests.rehearsal", "game-loop", "--vm", "art", "--heap-mb", "64", "--json"]
    with subprocess.Popen([*command, "--devices", "1"], cwd=needs.ROOT, stdout=subprocess.PIPE) as farm:
        try:
            served = json.loads(farm.stdout.readline())
            (project / "dgcloud.toml").write_text(served["config"])
            model = models.onnx_model(project / "net.onnx")
            done = cli_process("submit", model, "--devices", "pixel-set", "--json", env=os.environ | served["environ"])
        finally:
            farm.terminate()
    assert done.returncode == 0, done.stderr
    (result,) = json.loads(done.stdout)["results"]
    assert (result["conditions"]["soc"], result["conditions"]["emulator"]) == ("art", True)
    assert result["accuracy"]["passed"]
