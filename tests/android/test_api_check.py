"""The check that keeps out calls which compile here and crash on a phone."""

import pytest

from dgcloud.apk.harness import Library
from dgcloud.apk.toolchain.cache import recipe_name
from dgcloud.apk.toolchain.gradle import GradleError
from tests.support import needs
from tests.support.android import lint
from tests.support.android.libraries import android_settings
from tests.support.phone.workshop import cached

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


def complaints(sources):
    """Like a pass, a rejection is remembered until the sources or the library change."""

    def make(folder):
        with pytest.raises(GradleError) as raised:
            lint.lint(sources, "litert", ":device:apiCheck")
        assert "Undefined reference" in raised.value.output
        (folder / "output").write_text(raised.value.output)

    recipe = recipe_name(sources, *Library("litert", android_settings("litert")).identity())
    return (cached("api-check", [recipe], make) / "output").read_text().splitlines()


def test_newer_hidden_and_jdk_only_calls_are_rejected():
    needs.programs("java", "gradle")
    added = {"android-harness/device/src/main/java/dev/dgcloud/device/Careless.java": CARELESS}
    lines = complaints(lint.harness_sources() | added)
    for call in ("readAllBytes", "getCurrentThermalStatus", "getMinimumScreenBrightnessSetting", "ProcessHandle"):
        assert any("Undefined reference" in line and call in line for line in lines), call
