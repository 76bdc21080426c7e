"""The check that keeps out calls which compile here and crash on a phone."""

import pytest

from dgcloud.apk.toolchain.gradle import GradleError
from tests import needs
from tests.android import lint

pytestmark = pytest.mark.android

CARELESS = b"""package dev.dgcloud.device;

final class Careless {
  static Object[] calls(java.io.InputStream stream, android.os.PowerManager power) throws java.io.IOException {
    return new Object[] {
      stream.readAllBytes(), power.getCurrentThermalStatus(), power.getMinimumScreenBrightnessSetting(),
      ProcessHandle.current()
    };
  }
}
"""


def test_newer_hidden_and_jdk_only_calls_are_rejected():
    needs.programs("java", "gradle")
    added = {"android-harness/device/src/main/java/dev/dgcloud/device/Careless.java": CARELESS}
    with pytest.raises(GradleError) as raised:
        lint.lint(lint.harness_sources() | added, "litert", ":device:apiCheck")
    for call in ("readAllBytes", "getCurrentThermalStatus", "getMinimumScreenBrightnessSetting", "ProcessHandle"):
        assert any("Undefined reference" in line and call in line for line in raised.value.output.splitlines()), call
