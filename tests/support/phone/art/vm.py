"""Starts ART, building it on first use."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tests.support.phone import debian
from tests.support.phone.art import binaries, boot, sources
from tests.support.phone.hardware import Native
from tests.support.phone.workshop import SOURCES, run

SDK = 29
LARGE_HEAP_MB = 512
"""The most that phones give an app which asks for a large heap."""
HEAPS_MB = range(16, 1024 + 1)
"""ART reserves twice its heap below 4 GB, so a much larger one does not start."""

_BUILD_PROPERTIES = {
    "ro.build.type": "user",
    "ro.build.version.all_codenames": "REL",
    "ro.build.version.release": "10",
    "ro.build.version.sdk": SDK,
    "ro.hardware": "art",
    "ro.product.cpu.abilist": "x86_64",
    "ro.product.cpu.abilist64": "x86_64",
    "ro.product.manufacturer": "dgcloud",
    "ro.product.name": "sdk_art",  # As an emulator's, so that nobody takes its times for a phone's.
}


@dataclass(frozen=True)
class _Parts:
    libraries: list[Path]
    android: list[Path]
    program: Path
    replacing: Path
    system: Path


@cache
def absence():
    """Why ART cannot be had here, or None if it can. A failed build does not count: that is an error."""
    if debian.find_mirror() is None:
        return f"Building ART needs {debian.REQUIREMENT}."
    for program in ("dpkg-source", "gcc", "gradle", "javac"):
        if not shutil.which(program):
            return f"Building ART needs the program {program}."
    try:
        for fetch in (sources.system_root, sources.art, sources.libcore):
            fetch()
    except debian.NotServedError as error:
        return f"ART is built from Debian 11, which could not be downloaded: {error}"
    return None


@cache
def build():
    with ThreadPoolExecutor(1) as pool:
        android = pool.submit(boot.class_path)  # It can use only one core.
        libraries = [*binaries.search_path(), binaries.jni_library(SOURCES / "art/standins.cc")]
    return _Parts(libraries, android.result(), *boot.stand_ins(), boot.system_folder())


def launch(hardware, data, options, *, heap_mb=LARGE_HEAP_MB, libraries=(), preloaded=(), stand_ins=True):
    """The command that starts ART with `options`, which end in a main class and its arguments, and its variables."""
    parts = build()
    core, framework = parts.android
    boot_path = [core, *([parts.replacing] if stand_ins else []), framework, parts.program]
    # ART asks for this library by a name that lacks Debian's version, and so would load it twice.
    preloaded = [*preloaded, parts.libraries[2] / "libnativehelper.so"]
    command, variables = hardware.launch(parts.libraries[0] / "dalvikvm", [*libraries, *parts.libraries], preloaded)
    (data / "dalvik-cache/x86_64").mkdir(parents=True)
    command += [
        "-Xbootclasspath:" + os.pathsep.join(map(str, boot_path)),
        # There is no dex2oat, so nothing is compiled ahead of time.
        *(f"-Ximage:{data / 'none/boot.art'}", "-Xnoimage-dex2oat", "-Xusejit:true"),
        # As Android configures a phone with 6 GB of memory or more.
        *("-Xms16m", f"-Xmx{heap_mb}m", "-XX:HeapMinFree=8m", "-XX:HeapMaxFree=32m", "-XX:HeapTargetUtilization=0.5"),
        *(f"-D{name}={value}" for name, value in _BUILD_PROPERTIES.items()),
        *(f"-Djava.io.tmpdir={data}", "-cp", parts.program, *options),
    ]
    variables |= {f"ANDROID_{name}ROOT": parts.system for name in ("", "RUNTIME_", "TZDATA_")}
    # libbacktrace asks for an executable stack, which glibc refuses from 2.41 on. The software GPU brings that one.
    variables["GLIBC_TUNABLES"] = "glibc.rtld.execstack=2"
    return command, variables | {"ANDROID_DATA": data, "ANDROID_LOG_TAGS": "*:w"}


def output_of(data, options, **settings):
    """Runs a program to its end, with `data` as a new folder for the VM's own use."""
    command, variables = launch(Native(), data, options, **settings)
    return run(*command, env={name: str(value) for name, value in variables.items()})
