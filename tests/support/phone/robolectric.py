"""Executes an APK's own dex and libraries on Android's framework code, in a JVM of its own. Linux on x86_64 only."""

import re
import signal
from dataclasses import dataclass

from tests.support.phone import dex, jvm
from tests.support.phone.executing import ExecutingPhone


@dataclass(frozen=True)
class RealPhone(ExecutingPhone):
    sdk = 35

    def launch(self, process):
        code, properties = [dex.classes(process.app)], process.properties
        if process.test:
            code.insert(0, dex.classes(process.test))
            properties = {"argument.class": ",".join(dex.junit_classes(code[0])), **properties}
        for asset in process.libraries.glob("*/asset.apk"):
            asset.with_name("classes.jar").symlink_to(dex.classes(asset))
        java, variables = process.hardware.launch_java(process.libraries, process.preload)
        archive = process.hardware.has_class_archive
        return [*java, *jvm.arguments(process.scratch, process.app, code, properties, class_archive=archive)], variables

    def fault(self, console, ending_signal):
        """The JVM turns a fault in a library into an abort, and names the first signal on its console."""
        first, frame = re.search(r"^#  (SIG\w+) ", console, re.M), re.search(r"^# C  \[(\S+?)\+", console, re.M)
        return signal.Signals[first[1]].value if first else ending_signal, frame[1] if frame else "libc.so"
