"""Signed APKs, ready for a farm."""

from pathlib import Path

from dgcloud.schema.base import Document

APP_PACKAGE = "dev.dgcloud.host"
TEST_PACKAGE = "dev.dgcloud.bench"
LOOP_PACKAGE = "dev.dgcloud.loop"
TEST_CLASS = "dev.dgcloud.bench.BenchmarkTest"
TEST_RUNNER = "androidx.test.runner.AndroidJUnitRunner"
RECORDS_FILE = "dgcloud-records.txt"
RECORDS_FOLDER = f"/sdcard/Android/data/{APP_PACKAGE}/files"
"""Where the harness writes `RECORDS_FILE`: an app needs no permission for its own folder."""
BESIDE_FOLDER = "/data/local/tmp/dgcloud"
"""Where the harness looks for a model that is not in its APK: the shell may write there, and an app may read."""


class LocalFile(Document):
    path: Path
    size_bytes: int
    sha256: str


class Apk(LocalFile):
    pass


class BesideFile(LocalFile):
    """A file of a model that is too large for the APK."""

    place: str
    """Under `BESIDE_FOLDER`: the model's identity, and then the name by which its runtime expects this file."""

    @property
    def phone_path(self) -> str:
        return f"{BESIDE_FOLDER}/{self.place}"

    @property
    def identity(self) -> str:
        return self.place.partition("/")[0]


class ApkSet(Document):
    app: Apk
    """The dummy app or, for a game loop, the whole harness as an app."""
    test: Apk | None
    """The benchmark; a game loop has none."""
    beside: list[BesideFile] = []
    """What the farm must put on the phone before the benchmark starts."""
