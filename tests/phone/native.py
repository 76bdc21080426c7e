"""Installs an APK's libraries, built for Android's C library, so that they load on glibc."""

import ctypes
import re
import zipfile
from pathlib import Path

from tests.phone import elf
from tests.phone.workshop import SOURCES, cached

_SHIM = (SOURCES / "bionic.c").read_text()
_SYSTEM_LIBRARIES = ("c", "m", "dl", "log", "android", "EGL", "GLESv2", "GLESv3")


def libraries(apk, hardware):
    """A folder with the APK's libraries, and stand-ins for Android's own."""
    with zipfile.ZipFile(apk) as archive:
        members = [member for member in archive.infolist() if member.filename.startswith(f"lib/{hardware.abi}/")]
        contents = sorted((member.filename, member.file_size, member.CRC) for member in members)
        key = [contents, hardware.abi, hardware.graphics_libraries, _SHIM, Path(__file__), Path(elf.__file__)]
        return cached("libraries", key, lambda folder: _install(archive, members, folder, hardware))


def preload(hardware):
    source = SOURCES / "process.c"
    folder = cached(
        "process", [source, hardware.abi], lambda out: hardware.compile("-o", "process.so", source, cwd=out)
    )
    return folder / "process.so"


def _install(archive, members, folder, hardware):
    shim = _SHIM if hardware.abi == "arm64-v8a" else _SHIM.partition("#ifdef __aarch64__")[0]
    replaced = set(re.findall(r"^REPLACES\((\w+)\)", shim, re.M))
    needed, defined = set(), set()
    for member in members:
        library = bytearray(archive.read(member))
        if b"GLIBC_" not in library:
            needs, defines = elf.unversion(library, replaced)
            needed |= needs
            defined |= defines
            elf.unpack_relocations(library)
        (folder / Path(member.filename).name).write_bytes(library)
    _build_shim(folder, shim, needed - defined, hardware)


def _build_shim(folder, shim, needed, hardware):
    """What neither glibc nor bionic.c has returns zero: native assets, and without a GPU, EGL and OpenGL."""
    glibc = ctypes.CDLL("libm.so.6")
    absent = sorted(name for name in needed if not hasattr(glibc, name) and not re.search(rf"\b{name}\b", shim))
    if hardware.graphics_libraries:
        absent = [name for name in absent if not re.match("e?gl[A-Z]", name)]
    (folder / "shim.c").write_text(shim + "".join(f"long {name}() {{ return 0; }}\n" for name in absent))
    (folder / "versions").write_text("LIBC {}; LIBC_N {}; LIBC_O {};")
    linked = ["-Wl,--version-script=versions", "-Wl,--no-as-needed", "-lm", *hardware.graphics_libraries]
    hardware.compile("-o", "shim.so", "shim.c", *linked, cwd=folder)
    for name in _SYSTEM_LIBRARIES:
        (folder / f"lib{name}.so").symlink_to("shim.so")
