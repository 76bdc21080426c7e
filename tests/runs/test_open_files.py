"""Windows refuses to replace a file that is open, or to open one that is being replaced. Here that is simulated."""

import errno
import itertools
from pathlib import Path

import pytest

from dgcloud import atomic


@pytest.fixture
def refuse(monkeypatch):
    """Makes a method of Path fail `times` times before each success, for the files that `pattern` matches."""
    monkeypatch.setattr(atomic, "_OPEN_FILES_BLOCK", True)
    monkeypatch.setattr(atomic, "_PAUSE_SECS", 0)

    def patch(method, times, pattern="*"):
        real, calls = getattr(Path, method), itertools.count(1)

        def refusing(path, *arguments):
            if path.match(pattern) and next(calls) % (times + 1):
                raise PermissionError(errno.EACCES, "Access is denied")
            return real(path, *arguments)

        monkeypatch.setattr(Path, method, refusing)
        return calls

    return patch


@pytest.mark.parametrize(
    ("method", "pattern"), [("replace", ".????????????.partial"), ("rename", "*"), ("read_bytes", "journal.json")]
)
def test_a_run_outlasts_a_reader_or_a_virus_scanner(bench, refuse, method, pattern):
    calls = refuse(method, 3, pattern)
    assert bench.submit().complete
    assert bench.status().state == "finished"
    assert next(calls) > 4


def test_a_file_that_stays_open_is_an_error_and_keeps_its_content(tmp_path, refuse):
    atomic.write(tmp_path / "journal.json", "old")
    refuse("replace", 10**6)
    with pytest.raises(PermissionError):
        atomic.write(tmp_path / "journal.json", "new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_elsewhere_a_refusal_is_final(tmp_path, refuse, monkeypatch):
    monkeypatch.setattr(atomic, "_OPEN_FILES_BLOCK", False)
    refuse("replace", 1)
    with pytest.raises(PermissionError):
        atomic.write(tmp_path / "journal.json", "new")
