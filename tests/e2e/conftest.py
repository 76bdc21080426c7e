import runpy

import pytest

from tests.support import needs
from tests.support.e2e.action import Runner
from tests.support.models import onnx_model


@pytest.fixture
def runner(tmp_path):
    runner = Runner(tmp_path)
    onnx_model(runner.workspace / "model.onnx")
    return runner


@pytest.fixture
def script():
    return runpy.run_path(str(needs.ROOT / ".github/action/steps.py"))
