"""A reader that has gone changes no exit code."""

import os
import subprocess
import sys

import pytest

from dgcloud.errors import ExitCode

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX descriptors")


@pytest.fixture
def dead_pipe():
    reading, writing = os.pipe()
    os.close(reading)
    yield writing
    os.close(writing)


def exit_code_of(*arguments, **options):
    return subprocess.run([sys.executable, "-m", "dgcloud", *arguments], **options).returncode


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["--version"], 0),
        (["--help"], 0),
        (["resume"], 0),
        (["gate", "--json"], 5),
        (["report", "--format", "csv", "--out", "/dev/stdout"], 0),
        (["resume", "absent", "--json"], 2),
    ],
)
def test_a_closed_pipe_changes_no_exit_code(bench, dead_pipe, arguments, code):
    bench.submit()
    assert exit_code_of(*arguments, stdout=dead_pipe, stderr=dead_pipe) == code


def test_a_run_needs_no_standard_streams_at_all(bench):
    arguments = ["submit", "--num-runs", "5", "--min-secs", "0"]
    assert exit_code_of(*arguments, preexec_fn=lambda: os.closerange(0, 3)) == 0
    assert bench.store.load(None).complete


def test_a_full_disk_fails_the_results_but_not_the_progress(bench):
    if not os.path.exists("/dev/full"):  # noqa: PTH110
        pytest.skip("needs /dev/full")
    bench.submit()
    with open("/dev/full", "w") as full:  # noqa: PTH123
        assert exit_code_of("history", stdout=full) == ExitCode.INFRASTRUCTURE
        assert exit_code_of("status", "--json", stdout=full) == ExitCode.INFRASTRUCTURE
        assert exit_code_of("gate", "--json", stderr=full) == ExitCode.INCONCLUSIVE
