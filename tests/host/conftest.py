import pytest

from tests.support.host.plans import Plans
from tests.support.models import onnx_model


@pytest.fixture
def plans(tmp_path):
    return Plans(tmp_path)


@pytest.fixture
def model(tmp_path):
    return onnx_model(tmp_path / "small.onnx")
