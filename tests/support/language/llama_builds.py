"""conda-forge's builds of llama.cpp, cut down to the CPU, for this computer and for the stand-in phone."""

import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

from tests.support import needs
from tests.support.phone import native
from tests.support.phone.workshop import cached, run

NEW, OLD = 9222, 8646
# The real ones need MKL and Vulkan's loader. llama.cpp passes over a back end that registers nothing.
_EMPTY_BACKENDS = {"blas": "ggml_backend_blas_reg", "vulkan": "ggml_backend_vk_reg"}
_EMPTY = '#include <stdlib.h>\nvoid *%s(void) { return getenv(""); }\n'
"""The stand-in phone knows a library for Linux by its calls to glibc."""
_LIBRARIES = ("llama", "llama-common", "ggml", "ggml-base", "ggml-cpu")
_TOOLS = ("llama-bench", "llama-gguf-split", "llama-quantize")


def host_build(number=NEW):
    """A folder with `lib` and `bin`."""
    needs.programs("micromamba", "gcc")
    return cached("llama", [number, _EMPTY_BACKENDS, _EMPTY, _LIBRARIES, _TOOLS], lambda out: _install(number, out))


def run_tool(program, *arguments):
    """conda-forge's tools need a newer C++ library than the system may have, and the tests' Python has one."""
    return run(program, *map(str, arguments), env={"LD_LIBRARY_PATH": str(Path(sys.prefix, "lib"))})


def android_libraries(number=NEW):
    """By file name. They are Linux's, made to ask for Android's C library; the stand-in phone undoes that."""
    files = sorted((host_build(number) / "lib").glob("lib*.so"))
    return {file.name: file.read_bytes().replace(native.GLIBC, native.GLIBC_AS_ANDROIDS) for file in files}


def archive(number=NEW):
    """Laid out as the makers' are."""
    name = f"llama-b{number}-bin-android-x86_64.tar.gz"
    made = cached("llama-archive", [host_build(number).name], lambda out: pack(android_libraries(number), out / name))
    return made / name


def pack(libraries, path):
    folder = path.parent / f"{path.name}.files"
    folder.mkdir()
    for name, content in libraries.items():
        (folder / name).write_bytes(content)
    with tarfile.open(path, "w:gz", compresslevel=1) as tar:
        tar.add(folder, "llama")
    shutil.rmtree(folder)
    return path


def _install(number, folder):
    package = folder / "package"
    command = ["micromamba", "create", "-y", "-q", "-p", package, "-c", "conda-forge", "--no-deps"]
    if subprocess.run([*command, f"llama.cpp={number}=cpu*"], capture_output=True).returncode:
        needs.lacking(f"conda-forge's llama.cpp {number}")
    for part, patterns in (("lib", [f"lib{name}.so*" for name in _LIBRARIES]), ("bin", _TOOLS)):
        (folder / part).mkdir()
        for file in (file for pattern in patterns for file in (package / part).glob(pattern)):
            shutil.copy(file, folder / part, follow_symlinks=False)
    shutil.rmtree(package)
    for backend, function in _EMPTY_BACKENDS.items():
        soname = f"libggml-{backend}.so.0"
        (folder / "empty.c").write_text(_EMPTY % function)
        run("gcc", "-shared", "-fPIC", f"-Wl,-soname,{soname}", "-o", folder / "lib" / soname, folder / "empty.c")
        (folder / "lib" / soname.removesuffix(".0")).symlink_to(soname)


def with_moved_parameters(folder):
    """A build for this computer in which n_ubatch does not read as it was set."""
    shutil.copytree(host_build() / "lib", folder, symlinks=True)
    real = (folder / "libllama.so").resolve().rename(folder / "libggml-engine.so")
    for link in folder.glob("libllama.so*"):
        link.unlink()
    (folder / "moved.c").write_text("int llama_n_ubatch(void *context) { return 7; }\n")
    linked = ["-Wl,-soname,libllama.so", "-Wl,--no-as-needed", real]
    run("gcc", "-shared", "-fPIC", "-o", folder / "libllama.so", folder / "moved.c", *linked)
    return folder


def with_cpu_variant(folder):
    """A build for this computer with a CPU back end that is found at run time, as the makers' own have seven."""
    shutil.copytree(host_build() / "lib", folder, symlinks=True)
    (folder / "variant.c").write_text(
        "void *ggml_backend_cpu_reg(void);\n"
        "void *ggml_backend_init(void) { return ggml_backend_cpu_reg(); }\n"
        "int ggml_backend_score(void) { return 1; }\n"
    )
    run("gcc", "-shared", "-fPIC", "-o", "libggml-cpu-armv8.2_1.so", "variant.c", "libggml-cpu.so", cwd=folder)
    return folder
