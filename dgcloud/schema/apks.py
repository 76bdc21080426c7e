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


class Apk(Document):
    path: Path
    size_bytes: int
    sha256: str


class ApkSet(Document):
    app: Apk
    """The dummy app or, for a game loop, the whole harness as an app."""
    test: Apk | None
    """The benchmark; a game loop has none."""
    reads_hex_arguments: bool = False
    """False for the APKs of an earlier release, which a resumed run may still hold."""
