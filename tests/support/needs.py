"""What a test needs from the machine. Without it the test is skipped, visibly; in CI it fails."""

import importlib.util
import os
import shutil
import warnings
from pathlib import Path

import pytest

SUPPORT = Path(__file__).resolve().parent
ROOT = SUPPORT.parents[1]
_SHARED = ROOT.parent / "shared"


def lacking(what):
    if os.environ.get("CI") and os.environ.get("DGCLOUD_TEST_MAY_SKIP") != "1":
        pytest.fail(f"CI lacks {what}")
    pytest.skip(f"needs {what}")


def programs(*names):
    for name in names:
        if not shutil.which(name):
            lacking(f"the program {name}")


def modules(*names):
    for name in names:
        if importlib.util.find_spec(name) is None:
            lacking(f"the Python package {name}")


def shared(relative):
    """A reference file that belongs to others, and so is not in this repository."""
    if not (_SHARED / relative).exists():
        pytest.skip(f"needs ../shared/{relative}")
    return _SHARED / relative


def shared_or_warn(relative, check):
    """For a further check inside tests that are worth running without it. None, with a warning, if it is absent."""
    if not (_SHARED / relative).exists():
        warnings.warn(f"not checked: {check}; needs ../shared/{relative}", stacklevel=2)
        return None
    return _SHARED / relative
