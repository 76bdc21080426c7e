"""Builds the native parts of ART that Debian does not ship: its launcher, its JIT, and libcore's libraries."""

import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support.phone.art import sources
from tests.support.phone.workshop import SOURCES, cached, run

_HEADERS = SOURCES / "art/include"
_NO_DEBUGGER = SOURCES / "art/no_debugger.cc"
_DEBIAN_LIBRARIES = "usr/lib/x86_64-linux-gnu"
_ART_FOLDERS = (
    ". cmdline compiler disassembler libartbase libartpalette/include libdexfile libelffile libprofile runtime"
)
_JIT_HEADERS = (
    *("algorithm", "cstring", "limits", "optional", "art_method-inl.h", "class_linker.h", "mirror/class-inl.h"),
    *("scoped_thread_state_change-inl.h", "optimizing/nodes.h", "optimizing/code_generator.h"),
)


def search_path():
    """The folders with every library that the VM loads. The first also has `dalvikvm`."""
    return [_built(_libcore_and_launcher), _built(_jit), _built(_prebuilt)]


def jni_library(source):
    """The folder of `libstandins.so`, made from a C++ file that may use ART's own headers."""

    def make(folder):
        objects = _compile([source], folder, _art_flags())
        _link(folder / "libstandins.so", objects, "art", "crypto")

    return cached("art-jni", [source, str(_built(_prebuilt))], make)


def _built(make):
    inputs = [Path(__file__), _NO_DEBUGGER, *sorted(_HEADERS.rglob("*.h")), str(sources.system_root())]
    return cached("art-binaries", [make.__name__, *inputs], make)


def _prebuilt(folder):
    """Links to Debian 11's libraries, but not to its C library, which would clash with this computer's."""
    debians = sources.system_root() / _DEBIAN_LIBRARIES
    for pattern in ("android/*", "libicu*.so*"):
        for library in debians.glob(pattern):
            (folder / library.name).symlink_to(library)
    (folder / "clang").mkdir()
    for pattern in ("libLLVM-11.so.1", "libclang-cpp.so.11", "libedit.so.2", "libffi.so.7", "libz3.so.4"):
        (folder / "clang" / pattern).symlink_to(debians / pattern)


def _libcore_and_launcher(folder):
    art, libcore = sources.art(), sources.libcore()
    luni, openjdk = libcore / "luni/src/main/native", libcore / "ojluni/src/main/native"
    flags = ["-O1", "-fcommon", "-DLINUX", "-DU_USING_ICU_NAMESPACE=0", f"-I{luni}"]

    def compiled(files):
        in_c = [file for file in files if file.suffix == ".c"]
        in_cpp = [file for file in files if file.suffix != ".c"]
        cpp_flags = ["-std=gnu++17", "-include", "cstring", "-include", "unicode/udata.h"]
        return _compile(in_c, folder, flags) + _compile(in_cpp, folder, flags + cpp_flags)

    # Debian has no fdlibm, so StrictMath gets the C library's functions.
    strict_math = folder / "StrictMath.c"
    text = (openjdk / strict_math.name).read_text().replace("ieee_", "")
    strict_math.write_text(re.sub(r'"\S+/fdlibm.h"', "<math.h>", text))

    monitor = luni / "AsynchronousCloseMonitor.cpp"
    javacore = [file for file in _listed(luni) if file != monitor]
    javacore += (libcore / "dalvik/src/main/native").glob("*.cpp")
    jdk = [strict_math if file.name == strict_math.name else file for file in _listed(openjdk)]

    # ART names one of libcore's headers by a path that leads up and out of its own tree.
    (folder / "libcore").symlink_to(libcore)
    (folder / "art/openjdkjvm").mkdir(parents=True)
    of_art = [art / "dalvikvm/dalvikvm.cc", art / "openjdkjvm/OpenjdkJvm.cc"]
    launcher, jvm = _compile(of_art, folder, [*_art_flags(), f"-I{folder / 'art/openjdkjvm'}"])

    common = ["androidio", "base", "log", "nativehelper", "crypto", "icuuc", ":libz.so.1"]
    _link(folder / "libandroidio.so", compiled([monitor]), "log")
    _link(folder / "libjavacore.so", compiled(javacore), *common, "icui18n", ":libexpat.so.1")
    _link(folder / "libopenjdkjvm.so", [jvm], "art", "base")
    _link(folder / "libopenjdk.so", compiled(jdk), *common, "openjdkjvm")
    _link(folder / "dalvikvm", [launcher], "sigchain", "nativehelper", "base", "log")


def _jit(folder):
    """The optimising compiler, for x86_64. It is built without optimisation, which does not change its output."""
    compiler = sources.art() / "compiler"
    recipe = (compiler / "Android.bp").read_text().partition("art_cc_library")[0]
    names = [name for name in re.findall(r'"([\w/]+\.(?:cc|h))"', recipe) if not re.search("arm|mips", name)]
    arm_only = {"optimizing/instruction_simplifier_shared.cc", "optimizing/nodes_shared.cc"}
    left_out = {*arm_only, "debug/elf_debug_writer.cc", "operator_out.cc"}  # The last is only a suffix.
    files = [compiler / name for name in names if name.endswith(".cc") and name not in left_out]
    files.append(_NO_DEBUGGER)

    # libstdc++ tells one allocator's iterators from another's, which Android's libc++ does not.
    original = compiler / "optimizing/register_allocator_linear_scan.cc"
    mended = folder / original.name
    mended.write_text(re.sub(r"\b(ArenaVector<LiveInterval\*>::iterator)", r"Scoped\1", original.read_text()))
    files[files.index(original)] = mended

    operators = folder / "operators.cc"
    enums = [f"compiler/{name}" for name in names if name.endswith(".h")]
    operators.write_text(run(sys.executable, "tools/generate_operator_out.py", "compiler", *enums, cwd=sources.art()))

    flags = [*_art_flags(), f"-I{compiler / 'optimizing'}"]
    header = folder / "common.h"
    header.write_text("".join(f"#include <{name}>\n" for name in _JIT_HEADERS))
    _clang(*flags, "-fpch-instantiate-templates", "-x", "c++-header", header, "-o", folder / "common.pch")
    # The JNI compiler's names clash with those of the precompiled headers.
    of_jni = [file for file in files if file.is_relative_to(compiler / "jni")]
    others = [file for file in [*files, operators] if file not in of_jni]
    objects = _compile(of_jni, folder, flags)
    objects += _compile(others, folder, [*flags, "-include-pch", folder / "common.pch"])
    _link(folder / "libart-compiler.so", objects, "art", "base")
    (folder / "common.pch").unlink()


def _listed(folder):
    """The C and C++ files that Android's build file names."""
    return [folder / name for name in re.findall(r'"(\w+\.(?:c|cpp))"', (folder / "Android.bp").read_text())]


def _art_flags():
    """With the definitions that Debian built libart with, because they decide the layout of its classes."""
    art = sources.art()
    definitions = re.findall(r"-D(?:ART|IMT|USE)_[\w=-]+(?= )", (art / "debian/libart.mk").read_text())
    return [
        *("-std=gnu++17", "-fno-rtti", "-fvisibility=protected"),
        *(*definitions, "-DART_ENABLE_CODEGEN_x86", "-DART_ENABLE_CODEGEN_x86_64"),
        *(f"-I{art / name}" for name in [*_ART_FOLDERS.split(), "sigchainlib"]),
        *(f"--include={name}" for name in ("algorithm", "cstring", "limits", "math.h")),
    ]


def _compile(files, folder, flags):
    def compile_one(file):
        target = folder / f"{file.name}.o"
        _clang(*flags, "-c", file, "-o", target)
        return target

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(compile_one, files))


def _clang(*arguments):
    root = sources.system_root()
    headers = [_HEADERS, root / "usr/include/android", root / "usr/include/android/nativehelper"]
    run(
        *(root / "usr/lib/llvm-11/bin/clang", f"--sysroot={root}", f"--gcc-toolchain={root / 'usr'}"),
        *("-w", "-Wno-invalid-partial-specialization", "-fPIC", "-DNDEBUG", "-D_GNU_SOURCE", "-D_LARGEFILE64_SOURCE"),
        *(f"-I{folder}" for folder in headers),
        *arguments,
        env={"LD_LIBRARY_PATH": str(_built(_prebuilt) / "clang")},
    )


def _link(target, objects, *libraries):
    search = [target.parent, _built(_prebuilt)]
    kind = ["-shared", "-Wl,-Bsymbolic"] if target.suffix == ".so" else []
    run(
        *("gcc", *kind, "-o", target, *objects, "-Wl,--no-as-needed"),
        *(f"-L{folder}" for folder in search),
        *(f"-l{name}" for name in [*libraries, ":libstdc++.so.6", "m"]),
        env={"LD_LIBRARY_PATH": os.pathsep.join(map(str, search))},
    )
    for file in objects:
        file.unlink()
