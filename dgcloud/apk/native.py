"""Native libraries: which ABIs an APK should carry, and what about them would fail only on a phone."""

import struct
import zipfile
from collections.abc import Collection, Sequence
from pathlib import Path

from dgcloud.apk.builds import for_phones
from dgcloud.errors import UsageError
from dgcloud.progress import Progress
from dgcloud.runtimes import RUNTIMES, Runtime
from dgcloud.schema.devices import Device
from dgcloud.schema.settings import RuntimeSettings

DEFAULT_ABIS = ("arm64-v8a", "armeabi-v7a", "x86_64")
PHONE_ABI = "arm64-v8a"
LARGE_PAGE_BYTES = 16384
FIRST_LARGE_PAGE_SDK = 35

# These come for every ABI, whichever the runtime itself is built for.
_HELPER_LIBRARIES = ("libfbjni.so", "libc++_shared.so", "libjnidispatch.so")
_ELF64_LITTLE_ENDIAN = b"\x7fELF\x02\x01"
_PROGRAM_HEADER = struct.Struct("<I44xQ")  # A segment's type and its alignment.
_PT_LOAD = 1


def abi_of(name: str) -> str | None:
    """For a library in an APK (`lib/`) or an AAR (`jni/`)."""
    parts = name.split("/")
    if len(parts) != 3:
        return None
    folder, abi, file = parts
    if folder in ("lib", "jni") and file.endswith(".so"):
        return abi
    return None


def abis_in(archive: Path) -> set[str]:
    with zipfile.ZipFile(archive) as zipped:
        names = [name for name in zipped.namelist() if name.rpartition("/")[2] not in _HELPER_LIBRARIES]
    return set(filter(None, map(abi_of, names)))


def choose_abis(
    runtime: Runtime, settings: RuntimeSettings, available: Collection[str], devices: Sequence[Device]
) -> list[str]:
    """The ABIs that the settings name, else those that the devices need.

    If a device's ABI is unknown, or the library lacks it, all the usual ABIs are packed too.
    """
    if lacking := [abi for abi in settings.abis if abi not in available]:
        raise UsageError(
            f"{_library(runtime, settings)} has no {', '.join(lacking)} build: it has {_listed(available)}.",
            f"Change --abi or `abis` under {_table(runtime)}, or name another library there.",
        )
    if settings.abis:
        return sorted(set(settings.abis))
    needed = {_process_abi(device) for device in devices} or {None}
    chosen = {abi for abi in available if abi in needed}
    if chosen != needed:
        chosen |= set(DEFAULT_ABIS).intersection(available) or set(available)
    return sorted(chosen)


def require_a_fit(runtime: Runtime, settings: RuntimeSettings, devices: Sequence[Device], where: str) -> None:
    """A device whose ABI is unknown may fit."""
    needed = {_process_abi(device) for device in devices}
    if needed and None not in needed and needed.isdisjoint(settings.abis):
        raise UsageError(
            f"{where}: the chosen ABIs ({_listed(settings.abis)}) fit none of its devices, "
            f"which need {_listed(set(filter(None, needed)))}.",
            f"Add that to `abis` under {_table(runtime)}, or remove `abis` to pack what the devices need.",
        )


def require_a_build(archive: Path, devices: Sequence[Device], where: str) -> None:
    """Refuses a build of llama.cpp that fits none of the devices. One whose ABI is unknown is taken for a phone."""
    abis = for_phones.abis_of(archive)
    needed = {_process_abi(device) or PHONE_ABI for device in devices}
    if needed and needed.isdisjoint(abis):
        raise UsageError(
            f"{where}: the build {archive.name} is for {_listed(abis)}, and its devices need {_listed(needed)}.",
            for_phones.DOWNLOAD,
        )


def warn_of_missing_abis(
    runtime: Runtime, settings: RuntimeSettings, packed: Collection[str], devices: Sequence[Device], progress: Progress
) -> None:
    left_out: dict[str, list[str]] = {}
    for device in devices or [Device(id="nearly every phone", name="")]:
        abi = _process_abi(device) or PHONE_ABI
        if abi not in packed:
            left_out.setdefault(abi, []).append(device.id)
    for abi, ids in left_out.items():
        cause = f"The chosen ABIs leave out {abi}" if settings.abis else f"{_library(runtime, settings)} has no {abi}"
        progress.warning(
            f"{cause}, so the benchmark will not load on {', '.join(ids)}. "
            f"The APK has {_listed(packed)}. See `{_key(runtime)}` and `abis` under {_table(runtime)}."
        )


def warn_of_small_pages(
    runtime: Runtime, harness: Path, packed: Collection[str], devices: Sequence[Device], progress: Progress
) -> None:
    if devices and all(device.sdk is not None and device.sdk < FIRST_LARGE_PAGE_SDK for device in devices):
        return
    with zipfile.ZipFile(harness) as zipped:
        libraries = [name for name in zipped.namelist() if abi_of(name) in packed]
        unaligned = {name.rsplit("/", 1)[1] for name in libraries if not _suits_large_pages(zipped, name)}
    if unaligned:
        keys = "`archive`" if RUNTIMES[runtime].needs_builds else "`version` or `aar`"
        progress.warning(
            f"Not 16 KB aligned: {_listed(unaligned)}. A device with 16 KB pages, an option since Android 15, "
            f"may refuse to load the library. Name a newer one with {keys} under {_table(runtime)}."
        )


def _suits_large_pages(zipped: zipfile.ZipFile, name: str) -> bool:
    """Only 64-bit devices have 16 KB pages. Just the ELF's headers are inflated."""
    with zipped.open(name) as library:
        header = library.read(64)
        if len(header) < 64 or not header.startswith(_ELF64_LITTLE_ENDIAN):
            return True
        table_offset, entry_bytes, count = struct.unpack_from("<Q14xHH", header, 32)
        library.seek(table_offset)
        entries = [library.read(entry_bytes) for _ in range(count)]
    for entry in entries:
        if len(entry) >= _PROGRAM_HEADER.size:
            kind, alignment = _PROGRAM_HEADER.unpack_from(entry)
            if kind == _PT_LOAD and alignment < LARGE_PAGE_BYTES:
                return False
    return True


def _process_abi(device: Device) -> str | None:
    """The benchmark runs in the dummy app's process, which has no libraries and so takes the device's first ABI."""
    return device.abis[0] if device.abis else None


def _library(runtime: Runtime, settings: RuntimeSettings) -> str:
    return str(settings.archive or settings.aar or f"The {runtime} library")


def _key(runtime: Runtime) -> str:
    return "archive" if RUNTIMES[runtime].needs_builds else "aar"


def _table(runtime: Runtime) -> str:
    return f'[runtimes."{runtime}"]' if "." in runtime else f"[runtimes.{runtime}]"


def _listed(names: Collection[str]) -> str:
    return ", ".join(sorted(names)) or "none"
