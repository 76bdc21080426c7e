"""Puts large models on a phone, unless it has them from an earlier job."""

from collections.abc import Sequence

from dgcloud.errors import InfrastructureError
from dgcloud.farms.adb.installing import time_limit_secs
from dgcloud.farms.adb.program import Adb, AdbReply, PhoneRefused
from dgcloud.schema.apks import BESIDE_FOLDER, BesideFile

_FULL = "No space left on device"


def push_models(adb: Adb, files: Sequence[BesideFile]) -> None:
    """Copies large models to the phone.

    They stay on the phone. Other jobs' models go once they are a day unused, or when space runs out.
    """
    if not files:
        return
    folders = sorted({f"{BESIDE_FOLDER}/{file.identity}" for file in files})
    adb.shell("mkdir", "-p", *folders)
    adb.shell("touch", *folders)
    _remove_others(adb, folders, "-mtime", "+0")
    for file in files:
        if not _is_on_phone(adb, file):
            _push(adb, file, folders)
    adb.shell("chmod", "-R", "a+rX", BESIDE_FOLDER)  # The shell owns them, and the app must read them.


def _is_on_phone(adb: Adb, file: BesideFile) -> bool:
    reply = adb.shell("sha256sum", file.phone_path, timeout_secs=time_limit_secs(file.size_bytes))
    return reply.stdout.startswith(file.sha256)


def _push(adb: Adb, file: BesideFile, own_folders: Sequence[str]) -> None:
    def attempt() -> AdbReply:
        return adb.call("push", str(file.path), file.phone_path, timeout_secs=time_limit_secs(file.size_bytes))

    reply = attempt()
    if not reply.ok and _FULL in reply.text:
        _remove_others(adb, own_folders)
        reply = attempt()
    if not reply.ok and _FULL in reply.text:
        raise PhoneRefused(
            f"The phone has no room for a model's file of {file.size_bytes / 1e6:,.0f} MB.", "Free some storage on it."
        )
    if not reply.ok:
        raise InfrastructureError(f"A model could not be copied to the phone: {reply.text}", "Check its cable.")


def _remove_others(adb: Adb, own_folders: Sequence[str], *conditions: str) -> None:
    listed = adb.shell("find", BESIDE_FOLDER, "-mindepth", "1", "-maxdepth", "1", *conditions).stdout.splitlines()
    others = [path for path in listed if path.startswith(f"{BESIDE_FOLDER}/") and path not in own_folders]
    if others:
        adb.shell("rm", "-rf", *others)
