"""Whether Google's Play Protect would be shown an APK that adb installs. The test APK holds the user's models."""

import re

from dgcloud.farms.adb.program import Adb

RISK = "Play Protect checks what adb installs, and may send the APK, with your models and inputs, to Google."
CONSENTED = f"{RISK} If the phone asks, the install waits for your answer."

_SETTING = "verifier_verify_adb_installs"
_GOOGLES_VERIFIER = re.compile(r"^ *Required: com\.(android\.vending|google\.)", re.MULTILINE)
_ALLOW = "set `allow_play_protect = true` under [farms.adb] in dgcloud.toml"


def obstacle(adb: Adb) -> str | None:
    """Why the phone must not get the APKs without the user's consent, and the remedy. It changes nothing."""
    if not _GOOGLES_VERIFIER.search(adb.shell("dumpsys", "package", "verifiers").stdout):
        return None
    if "ensure_verify_apps" in adb.shell("dumpsys", "user").stdout:  # This restriction overrides the setting.
        return f"{RISK} The phone's administrator keeps that on. Use another phone or, to accept it, {_ALLOW}."
    if adb.shell("settings", "get", "global", _SETTING).stdout.strip() == "0":  # Unset means on.
        return None
    return (
        f"{RISK} Turn off 'Verify apps over USB' in its developer options, or run "
        f"`adb -s {adb.serial} shell settings put global {_SETTING} 0`. To accept it instead, {_ALLOW}."
    )
