"""What every runtime must show."""

import subprocess

import pytest

from tests.support import needs
from tests.support.phone.art import verifier
from tests.support.phone.choice import has_art

_FOR_ANDROID_15 = {"dev.dgcloud.device.PowerRails$Receiver"}
"""It implements an interface that this ART's Android lacks, and is loaded only behind a test of the version."""


def golden_passes_and_changed_fails(executed):
    golden, changed = executed.measured("golden").accuracy, executed.measured("changed").accuracy
    assert golden.passed and golden.enforced and golden.reference == "golden"
    assert golden.max_abs_error < 1e-4
    assert not changed.passed
    assert changed.max_abs_error == pytest.approx(0.25, abs=1e-4)
    assert "expected" in changed.problem


def needs_art():
    """Skips even in CI, because Debian may stop serving ART, and that is no fault of a change."""
    if not has_art():
        pytest.skip("needs ART")


def accepted_by_art(apk, one_class):
    """No class is rejected, and all of dgcloud's own can be loaded. `one_class` shows that they were looked at."""
    needs_art()
    outcomes = verifier.outcomes(apk)
    assert outcomes["rejected"] == []
    assert {name for name in outcomes["unloadable"] if name.startswith("dev.dgcloud.")} <= _FOR_ANDROID_15
    assert one_class in outcomes["accepted"] + outcomes["deferred"]


def accepted_by_android_tools(apk):
    """Returns what aapt2 makes of it."""
    needs.programs("apksigner", "zipalign", "aapt2", "dexdump")
    tools = ["apksigner", "verify", "--min-sdk-version", "23"], ["zipalign", "-c", "4"], ["dexdump", "-c"]
    for tool in (*tools, ["aapt2", "dump", "badging"]):
        done = subprocess.run([*tool, apk.path], capture_output=True, text=True)
        assert done.returncode == 0, f"{tool[0]}: {done.stdout}{done.stderr}"
    return done.stdout
