"""Logs that were compressed, or written by two programs in two encodings."""

import bz2
import lzma

import pytest

from dgcloud.errors import UsageError
from dgcloud.logs.extract import extract
from dgcloud.text import decode
from tests.logs.test_other_runtimes import PERF_TEST


@pytest.mark.parametrize("packer", [bz2, lzma])
def test_a_compressed_log_is_read(tmp_path, packer):
    (tmp_path / "log").write_bytes(packer.compress(PERF_TEST.encode()))
    assert [each.status for each in extract([tmp_path / "log"]).results] == ["ok"]


def test_runs_that_were_appended_to_utf_16_do_not_vanish(tmp_path):
    (tmp_path / "log").write_bytes((PERF_TEST * 20).encode("utf-16") + PERF_TEST.encode())
    with pytest.raises(UsageError, match="UTF-16 and goes on in another encoding"):
        extract([tmp_path / "log"])


def test_settings_that_were_appended_to_utf_16_do_not_vanish():
    with pytest.raises(UsageError, match="UTF-16 and goes on in another encoding"):
        decode("# Ours".encode("utf-16") + b"\r\n[gate]\r\nmax_median_ms=12\r\n", "dgcloud.toml")


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_japanese_in_utf_16_is_not_taken_for_another_encoding(encoding):
    text = "# このとおりにしたのでさしあたり上のとおり\nname = 'そのうちのこのあたり'\n"
    assert decode(f"\ufeff{text}".encode(encoding), "dgcloud.toml") == text
