"""How dgcloud starts Python processes of its own, and describes their death."""

import os
import signal
import sys
from collections.abc import Mapping
from pathlib import Path

RUNTIME_VARIABLES = {
    "ORT_DISABLE_TELEMETRY": "1",
    # numpy only compares outputs there, and its idle threads would spin beside the model's.
    "OPENBLAS_NUM_THREADS": "1",
}
"""For a process that imports a runtime."""

_PACKAGE_PARENT = Path(__file__).resolve().parents[3]
_WINDOWS_EXCEPTIONS = 0xC0000000


def command(module: str, *arguments: str) -> list[str]:
    """-P keeps a numpy.py or a torch/ in the user's working folder from being imported."""
    return [sys.executable, "-P", "-m", module, *arguments]


def environment(base: Mapping[str, str]) -> dict[str, str]:
    """`base`, such that the process imports this very dgcloud, even from a checkout that is not installed."""
    if _PACKAGE_PARENT.name in ("site-packages", "dist-packages"):
        return dict(base)
    paths = filter(None, [str(_PACKAGE_PARENT), *base.get("PYTHONPATH", "").split(os.pathsep)])
    return {**base, "PYTHONPATH": os.pathsep.join(dict.fromkeys(paths))}


def death(return_code: int) -> str:
    """Words that follow "The process"."""
    if return_code >= _WINDOWS_EXCEPTIONS:
        return f"crashed with exception 0x{return_code:08X}"
    if return_code >= 0:
        return f"exited with status {return_code}"
    name = {known.value: known.name for known in signal.Signals}.get(-return_code, f"signal {-return_code}")
    if name == "SIGKILL":
        return "was killed by SIGKILL, as happens when memory runs out"
    return f"crashed with {name}"
