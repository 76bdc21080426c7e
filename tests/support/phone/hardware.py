"""What the stand-in phone's process runs on: this computer's processor, a software GPU, or an emulated arm64."""

import os
import shutil
from pathlib import Path

from dgcloud.cache import cache_folder
from tests.support.phone import debian, jars
from tests.support.phone.workshop import SOURCES, cached, run

GPUS = ("opencl", "opengl")
ABIS = ("x86_64", "arm64-v8a")
_X86_LIBRARIES = "usr/lib/x86_64-linux-gnu"


def hardware_for(gpu, abi):
    if gpu and abi != Native.abi:
        raise ValueError("The software GPU runs only beside x86_64.")
    if gpu:
        return SoftwareGpu(gpu)
    return Native() if abi == Native.abi else Arm64()


def _joined(paths):
    return os.pathsep.join(map(str, paths))


def _jdk():
    return Path(shutil.which("java")).resolve().parents[1]


class Native:
    abi = "x86_64"
    has_class_archive = True
    """The JVM is the one that made the archive."""
    graphics_libraries = ()
    """Real EGL and OpenGL ES, to link in place of functions that do nothing."""

    def compile(self, *arguments, cwd):
        run("gcc", "-shared", "-fPIC", *arguments, cwd=cwd)

    def launch(self, program, search, preloaded):
        """The start of a command that runs a program with these folders of libraries, and its variables."""
        return [program], {"LD_LIBRARY_PATH": _joined(search), "LD_PRELOAD": _joined(preloaded)}

    def launch_java(self, libraries, preload):
        command, variables = self.launch(jars.JAVA[0], [libraries], [preload])
        return [*command, *jars.JAVA[1:]], variables


class SoftwareGpu(Native):
    """Mesa's llvmpipe and rusticl, from Debian 13: Debian 12's Mesa crashes on LiteRT's shaders."""

    def __init__(self, api):
        self._api = api
        self._root = debian.unpacked("trixie", "amd64", "mesa-opencl-icd", "libegl-mesa0", "libegl1", "libgles2")
        self._system = self._root / _X86_LIBRARIES
        self.graphics_libraries = (self._system / "libEGL.so.1", self._system / "libGLESv2.so.2")

    def launch_java(self, libraries, preload):
        command, variables = self.launch(_jdk() / "bin/java", [libraries], [preload])
        return [*command, *jars.JAVA[1:]], variables

    def launch(self, program, search, preloaded):
        jdk = _jdk()
        own = cached("gpu", [str(self._root), str(jdk), SOURCES / "opencl.c"], lambda out: self._prepare(out, jdk))
        whole_search = [*search, *([own / "opencl"] if self._api == "opencl" else []), self._system, jdk / "lib"]
        # Debian 13's libraries need its C library, so the program starts through its loader.
        loader = [own / "jdk/bin/loader", "--library-path", _joined(whole_search), "--preload", _joined(preloaded)]
        variables = {
            "LD_LIBRARY_PATH": _joined(search),  # Where Java looks for them.
            "EGL_PLATFORM": "surfaceless",
            "LIBGL_ALWAYS_SOFTWARE": "1",
            "__EGL_VENDOR_LIBRARY_DIRS": self._root / "usr/share/glvnd/egl_vendor.d",
            "MESA_SHADER_CACHE_DIR": cache_folder() / "phone/shaders",
            "OCL_ICD_VENDORS": own / ("rusticl.icd" if self._api == "opencl" else "jdk"),
            "RUSTICL_ENABLE": "llvmpipe",
            "RUSTICL_DEVICE_TYPE": "gpu",
            "PHONE_CLANG_HEADERS": next(self._root.glob("usr/lib/llvm-*/lib/clang/*/include")),
            "PHONE_CLC_FOLDER": self._root / "usr/lib/clc",
        }
        return [*loader, program], variables

    def _prepare(self, folder, jdk):
        # Java takes its home from the place of the running program.
        (folder / "jdk/bin").mkdir(parents=True)
        (folder / "jdk/lib").symlink_to(jdk / "lib")
        shutil.copy(self._system / "ld-linux-x86-64.so.2", folder / "jdk/bin/loader")
        (folder / "opencl").mkdir()
        real = ["-Wl,--no-as-needed", self._system / "libOpenCL.so.1"]
        self.compile("-o", "opencl/libOpenCL.so", SOURCES / "opencl.c", *real, cwd=folder)
        # The driver looks for libclc at a fixed path. One as long leads to the descriptor that opencl.c opens.
        driver = (self._system / "libRusticlOpenCL.so.1").read_bytes()
        (folder / "rusticl.so").write_bytes(driver.replace(b"/usr/lib/clc/", b"/dev/fd/900//"))
        (folder / "rusticl.icd").write_text(f"{folder / 'rusticl.so'}\n")


class Arm64(Native):
    """An aarch64 JVM under qemu. Its outputs are an arm64's; its times mean nothing."""

    abi = "arm64-v8a"
    has_class_archive = False

    def compile(self, *arguments, cwd):
        root = debian.unpacked("bookworm", "amd64", "gcc-aarch64-linux-gnu", "libc6-dev-arm64-cross")

        def link_own_libraries(folder):
            """Only the cross tools' own: the rest of that root could clash with this computer's C library."""
            for library in (root / _X86_LIBRARIES).glob("lib*-arm64.so*"):
                (folder / library.name).symlink_to(library)

        search = {"LD_LIBRARY_PATH": str(cached("cross", [str(root)], link_own_libraries))}
        compiler = [root / "usr/bin/aarch64-linux-gnu-gcc", f"--sysroot={root}"]
        run(*compiler, "-shared", "-fPIC", *arguments, cwd=cwd, env=search)

    def launch_java(self, libraries, preload):
        qemu = debian.unpacked("trixie", "amd64", "qemu-user") / "usr/bin/qemu-aarch64"
        root = debian.unpacked("bookworm", "arm64", "openjdk-17-jre-headless", "libstdc++6")
        guest = ["-E", f"LD_LIBRARY_PATH={libraries}", "-E", f"LD_PRELOAD={preload}"]
        java = root / "usr/lib/jvm/java-17-openjdk-arm64/bin/java"
        return [qemu, "-cpu", "cortex-a76", "-L", root, *guest, java, *jars.JAVA[1:]], {}
