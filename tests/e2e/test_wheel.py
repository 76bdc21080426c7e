"""The wheel, unpacked away from the checkout, carries all that the commands read."""

import os
import subprocess
import sys
import zipfile

import pytest

from dgcloud.apk.toolchain.projects import HARNESS_FOLDERS, android_root, read_sources
from tests import needs


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    needs.modules("build", "hatchling")
    folder = tmp_path_factory.mktemp("wheel")
    command = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, needs.ROOT]
    subprocess.run(command, check=True, capture_output=True, cwd=folder)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "site")
    return folder / "site"


def test_it_has_the_harness_sources_and_every_file_of_the_package(installed):
    assert read_sources(installed / "dgcloud/_android", *HARNESS_FOLDERS) == read_sources(
        android_root(), *HARNESS_FOLDERS
    )
    package = [path for path in (needs.ROOT / "dgcloud").rglob("*.*") if "__pycache__" not in path.parts]
    assert [path for path in package if not (installed / path.relative_to(needs.ROOT)).exists()] == []


def test_it_finds_its_own_harness(installed, project):
    script = "from dgcloud.apk.toolchain.projects import android_root; print(android_root())"
    env = os.environ | {"PYTHONPATH": str(installed)}
    found = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True, check=True)
    assert found.stdout.strip() == str(installed / "dgcloud/_android")
