import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from dgcloud.apk.toolchain import cache
from dgcloud.apk.toolchain.projects import copy_sources, read_sources
from dgcloud.clock import DAY_SECS

KILLED_WHILE_MAKING = """
import os, pathlib, sys
from dgcloud.apk.toolchain.cache import made_once
from dgcloud.progress import Progress
made_once(pathlib.Path(sys.argv[1]), lambda draft: ((draft / "half").touch(), os._exit(9)), Progress())
"""


def test_a_killed_process_leaves_no_half_made_folder_and_no_lock(tmp_path, progress):
    folder = tmp_path / "cache/entry"
    assert subprocess.run([sys.executable, "-c", KILLED_WHILE_MAKING, folder]).returncode == 9
    assert not folder.exists()
    cache.made_once(folder, lambda draft: (draft / "whole").touch(), progress)
    assert [path.name for path in folder.parent.rglob("[!.]*")] == ["entry", "whole"]


def test_two_builds_at_once_make_a_folder_once(tmp_path, progress):
    drafts = []

    def make(draft):
        drafts.append(draft)
        time.sleep(0.2)
        (draft / "file").write_text("whole")

    def read(_):
        return (cache.made_once(tmp_path / "cache/entry", make, progress) / "file").read_text()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(read, range(4))) == ["whole"] * 4
    assert len(drafts) == 1


@pytest.mark.parametrize(
    ("max_bytes", "kept"), [(10_000, {0, 0.9, 2, 5}), (300, {0, 0.9, 2}), (0, {0, 0.9})], ids=["roomy", "tight", "full"]
)
def test_pruning_goes_by_age_and_size_but_spares_the_last_day(tmp_path, max_bytes, kept):
    for age_days in (0, 0.9, 2, 5, 31):
        folder = tmp_path / str(age_days * 10).removesuffix(".0")
        folder.mkdir()
        (folder / "apk").write_bytes(bytes(100))
        os.utime(folder, (time.time() - age_days * DAY_SECS,) * 2)
    cache.prune(tmp_path, max_bytes)
    assert {int(folder.name) / 10 for folder in tmp_path.iterdir()} == kept


def test_a_working_copy_keeps_outputs_and_unchanged_files_and_drops_removed_ones(tmp_path):
    copy_sources({"app/Same.java": b"1", "app/Changed.java": b"1", "app/Gone.java": b"1"}, tmp_path)
    (tmp_path / "app/build").mkdir()
    (tmp_path / "app/build/output").touch()
    os.utime(tmp_path / "app/Same.java", (1, 1))
    later = {"app/Changed.java": b"2", "app/Same.java": b"1"}
    copy_sources(later, tmp_path)
    assert read_sources(tmp_path, ".") == later
    assert (tmp_path / "app/Same.java").stat().st_mtime == 1
    assert (tmp_path / "app/build/output").exists()
