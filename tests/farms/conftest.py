from contextlib import ExitStack, closing

import pytest

from tests.support.farms.bench import Bench, EchoPhone
from tests.support.rehearsal.clouds import CLOUDS, PHONE_FARMS


@pytest.fixture
def open_rehearsal(monkeypatch):
    """Opens a rehearsal farm by name, and points this process's environment at it."""
    with ExitStack() as stack:

        def open_one(name, phone, **options):
            rehearsal = stack.enter_context(PHONE_FARMS[name](phone, polls=0, **options))
            for variable, value in rehearsal.environ.items():
                monkeypatch.setenv(variable, value)
            return rehearsal

        yield open_one


@pytest.fixture
def open_bench(tmp_path, monkeypatch):
    """Opens a rehearsal farm by name, with an adapter in front of it."""
    monkeypatch.setenv("DGCLOUD_CACHE", str(tmp_path / "cache"))
    with ExitStack() as stack:

        def open_one(cloud, *, devices=2, settings=None, device_set=None, **options):
            rehearsal = stack.enter_context(CLOUDS[cloud](EchoPhone(), devices=max(devices, 5), **options))
            return stack.enter_context(closing(Bench(rehearsal, tmp_path, devices, settings, device_set)))

        yield open_one
