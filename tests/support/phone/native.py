"""Installs an APK's libraries, built for Android's C library, so that they load on glibc."""

import ctypes
import re
import zipfile
from pathlib import Path

from tests.support.phone import elf
from tests.support.phone.workshop import SOURCES, cached

_SHIM = (SOURCES / "bionic.c").read_text()
_SYSTEM_LIBRARIES = ("c", "m", "dl", "log", "android", "EGL", "GLESv2", "GLESv3", "z")
GLIBC, GLIBC_AS_ANDROIDS = b"libc.so.6\0", b"libc.so\0" + b"6\0"
"""dgcloud refuses a build of llama.cpp for Linux, so the tests' own ask for the C library by Android's name."""


def libraries(apk, hardware, namespace=None):
    """A folder with the APK's libraries, and stand-ins for Android's own.

    glibc loads one library of each soname, so those of a numbered `namespace` get sonames of their own.
    """
    with zipfile.ZipFile(apk) as archive:
        members = [member for member in archive.infolist() if member.filename.startswith(f"lib/{hardware.abi}/")]
        contents = sorted((member.filename, member.file_size, member.CRC) for member in members)
        key = [contents, *_shim_key(hardware), Path(elf.__file__)]
        return cached("libraries", [*key, namespace], lambda out: _install(archive, members, out, hardware, namespace))


def link_system_libraries(folder, installed, hardware):
    """One set of stand-ins for Android's own libraries, which serves all the folders that were `installed`."""
    needed = sorted({name for each in installed for name in (each / "needed").read_text().split()})
    shared = cached("shim", [needed, *_shim_key(hardware)], lambda out: _build_shim(out, needed, hardware))
    for name in _SYSTEM_LIBRARIES:
        (folder / f"lib{name}.so").symlink_to(shared / "shim.so")


def preload(hardware):
    source = SOURCES / "process.c"
    folder = cached(
        "process", [source, hardware.abi], lambda out: hardware.compile("-o", "process.so", source, cwd=out)
    )
    return folder / "process.so"


def _shim_key(hardware):
    """All that `_build_shim` reads. A shim that was built for no GPU would hide a GPU."""
    return [hardware.abi, hardware.graphics_libraries, _SHIM, Path(__file__)]


def _shim_source(hardware):
    return _SHIM if hardware.abi == "arm64-v8a" else _SHIM.partition("#ifdef __aarch64__")[0]


def _install(archive, members, folder, hardware, namespace):
    replaced = set(re.findall(r"^REPLACES\((\w+)\)", _shim_source(hardware), re.M))
    needed, defined = set(), set()
    files = {
        Path(member.filename).name: bytearray(archive.read(member).replace(GLIBC_AS_ANDROIDS, GLIBC))
        for member in members
    }
    for library in files.values():
        if b"GLIBC_" not in library:
            needs, defines = elf.unversion(library, replaced)
            needed |= needs
            defined |= defines
            elf.unpack_relocations(library)
    if namespace is not None:
        _give_own_sonames(files, folder, namespace)
    for name, library in files.items():
        (folder / name).write_bytes(library)
        soname = elf.soname(library)
        if namespace is None and soname and soname not in files:  # A Linux build's has a version.
            (folder / soname).symlink_to(name)
    (folder / "needed").write_text(" ".join(sorted(needed - defined)))
    _build_shim(folder, needed - defined, hardware)


def _give_own_sonames(files, folder, namespace):
    by_soname = {soname: name for name, library in files.items() if (soname := elf.soname(library))}
    renamed = {soname: f"{namespace:03}{soname[3:]}" for soname in by_soname}
    for library in files.values():
        elf.rename_libraries(library, renamed)
    (folder / "sonames").write_text("".join(f"{renamed[soname]} {name}\n" for soname, name in by_soname.items()))


def _build_shim(folder, needed, hardware):
    """What neither glibc nor bionic.c has returns zero: native assets, and without a GPU, EGL and OpenGL."""
    shim = _shim_source(hardware)
    zlib = ["-l:libz.so.1"] if "inflate" in needed else []
    system = ctypes.CDLL("libm.so.6"), ctypes.CDLL("libz.so.1")
    present = {name for name in needed for library in system if hasattr(library, name)}
    absent = sorted(name for name in needed if name not in present and not re.search(rf"\b{name}\b", shim))
    if hardware.graphics_libraries:
        absent = [name for name in absent if not re.match("e?gl[A-Z]", name)]
    (folder / "shim.c").write_text(shim + "".join(f"long {name}() {{ return 0; }}\n" for name in absent))
    (folder / "versions").write_text("LIBC {}; LIBC_N {}; LIBC_O {};")
    linked = ["-Wl,--version-script=versions", "-Wl,--no-as-needed", "-lm", *zlib, *hardware.graphics_libraries]
    hardware.compile("-o", "shim.so", "shim.c", *linked, cwd=folder)
    for name in _SYSTEM_LIBRARIES:
        (folder / f"lib{name}.so").symlink_to("shim.so")
