"""Executes an APK's own dex and libraries on ART, with small stand-ins for Android's services. x86_64 only."""

import re
from dataclasses import dataclass

from tests.support.phone.art import vm
from tests.support.phone.executing import ExecutingPhone
from tests.support.phone.hardware import Native


@dataclass(frozen=True)
class ArtPhone(ExecutingPhone):
    heap_mb: int = vm.LARGE_HEAP_MB
    checks_jni: bool = True
    """ART aborts at any misuse of JNI. That slows each native call, so benchmarks turn it off."""
    killed_launches: int = 0
    """So many of the first services' processes get SIGKILL once they have begun."""

    sdk = vm.SDK

    def __post_init__(self):
        if self.abi != Native.abi:
            raise ValueError("ART is built only for x86_64.")

    def launch(self, process):
        properties = process.properties | {
            "phone.app": process.app,
            "phone.killedLaunches": self.killed_launches,
            "phone.libraries": process.libraries,
            "ro.product.model": process.properties["phone.model"],
        }
        options = [f"-D{name}={value}" for name, value in properties.items()]
        if self.checks_jni:
            options.append("-Xcheck:jni")
        return vm.launch(
            process.hardware,
            process.scratch / "data",
            [*options, "ArtProcess"],
            heap_mb=self.heap_mb,
            libraries=[process.libraries],
            preloaded=[process.preload],
        )

    def fault(self, console, ending_signal):
        frame = re.search(r"native: #\d+ pc \w+ +\S+/phone/libraries/\w+/(\S+)", console)
        return ending_signal, frame[1] if frame else "libc.so"
