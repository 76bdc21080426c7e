"""Installs an APK, and explains the package manager's refusals."""

import re
from pathlib import Path

from dgcloud.errors import InfrastructureError
from dgcloud.farms.adb.attached import why_gone
from dgcloud.farms.adb.program import Adb, AdbTimedOut, PhoneRefused

_BASE_SECS = 180
_SLOW_LINK_BYTES_PER_SEC = 500_000
# Our own package is there already, signed with another key or from a later release.
_LEFTOVER = ("INSTALL_FAILED_UPDATE_INCOMPATIBLE", "INSTALL_FAILED_VERSION_DOWNGRADE")
_PLAY_PROTECT = "Turn off 'Verify apps over USB' in the phone's developer options."
_FULL = "INSTALL_FAILED_INSUFFICIENT_STORAGE"
# Most often a full phone refuses before the install begins, with a stack trace that has no code.
_FULL_WITHOUT_CODE = re.compile(r"not enough space|No space left on device|Failed to allocate \d+ because only")
_MAY_PASS = "INSTALL_FAILED_VERIFICATION_TIMEOUT"
_REMEDIES = {
    _FULL: "Free some storage on the phone: it needs about three times the APK's size.",
    "INSTALL_FAILED_NO_MATCHING_ABIS": "The runtime has no library for this phone's processor. "
    "Check `abis` and `aar` under [runtimes].",
    "INSTALL_FAILED_OLDER_SDK": "The phone's Android is too old for the harness or the runtime. Use a newer phone.",
    "INSTALL_FAILED_DEPRECATED_SDK_VERSION": "The phone's Android is too new for this harness. Upgrade dgcloud.",
    "INSTALL_FAILED_USER_RESTRICTED": "Turn on 'Install via USB' in the phone's developer options, "
    "and accept the question on its screen.",
    "INSTALL_FAILED_VERIFICATION_FAILURE": _PLAY_PROTECT,
    _MAY_PASS: _PLAY_PROTECT,
    "INSTALL_FAILED_ABORTED": "Accept the question on the phone's screen.",
    **dict.fromkeys(_LEFTOVER, "An earlier copy could not be removed. Uninstall it for every user of the phone."),
}


def time_limit_secs(size_bytes: int) -> float:
    return _BASE_SECS + size_bytes / _SLOW_LINK_BYTES_PER_SEC


def install(adb: Adb, apk: Path, package: str) -> None:
    if not apk.is_file():
        raise InfrastructureError(f"{apk} has gone from the cache.", "Submit again.")
    refusal = _attempt(adb, apk)
    if refusal and _code(refusal) in _LEFTOVER:
        uninstall(adb, package)
        refusal = _attempt(adb, apk)
    if not refusal:
        return
    cause = f"The phone refused to install {package}: {refusal}."
    code = _code(refusal)
    if code in _REMEDIES and code != _MAY_PASS:
        raise PhoneRefused(cause, _REMEDIES[code])
    repeat = f"`adb -s {adb.serial} install -r {apk}` repeats the attempt."
    raise InfrastructureError(cause, _REMEDIES.get(code, repeat))


def uninstall(adb: Adb, package: str) -> None:
    adb.call("uninstall", package)


def _attempt(adb: Adb, apk: Path) -> str | None:
    """Returns why the phone refused the APK, or None if it was installed."""
    limit_secs = time_limit_secs(apk.stat().st_size)
    try:
        reply = adb.call("install", "-r", str(apk), timeout_secs=limit_secs)
    except AdbTimedOut:
        if why_gone(adb):
            raise
        raise PhoneRefused(
            f"The phone did not finish the install in {limit_secs:.0f} s, so it may be waiting for an answer.",
            f"Look for a question on its screen. If it is Play Protect's: {_PLAY_PROTECT}",
        ) from None
    # Some releases of adb exit 0 after a failure.
    if reply.ok and re.search(r"^Success\b", reply.stdout, re.MULTILINE):
        return None
    if _FULL_WITHOUT_CODE.search(reply.text):
        return f"{_FULL}: not enough space"
    failure = re.search(r"Failure \[(.*)\]", reply.text)
    reason = failure[1] if failure else reply.text or "adb gave no reason"
    return reason.rstrip(".")


def _code(refusal: str) -> str:
    return refusal.partition(":")[0]
