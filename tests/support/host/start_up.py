"""Fixtures that change every Python that a test starts, and so the processes that measure on `host`."""

import os

import pytest


@pytest.fixture
def at_start_up(tmp_path_factory, monkeypatch):
    """Has every new Python run some code."""

    def install(code):
        folder = tmp_path_factory.mktemp("site")
        (folder / "sitecustomize.py").write_text(code)
        monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)

    return install


@pytest.fixture
def cpu_clock(at_start_up):
    """Times models by their own CPU time, for a test whose outcome rests on real latency.

    A wait for a busy core can be longer than a whole inference. This clock stands still meanwhile. It also stands
    still during a sleep, so it does not suit paced frames.
    """
    at_start_up("import time\ntime.perf_counter_ns = time.process_time_ns\n")
