"""Executes an APK's own dex and libraries on Android's framework code, in a JVM of its own. Linux on x86_64 only."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from dgcloud.schema.apks import APP_PACKAGE, LOOP_PACKAGE, RECORDS_FILE
from tests.phone import deaths, dex, jvm, native, separate
from tests.phone.hardware import hardware_for
from tests.phone.output import APP_PID, DEFAULT_DEVICE, Entry, PhoneOutput

_UNCAUGHT_EXCEPTION_EXIT = 10
_VARIABLES = {
    # Android's allocator unmaps large blocks when they are freed. glibc's keeps them, and so hides a model's size.
    "MALLOC_MMAP_THRESHOLD_": "65536",
    "ORT_DISABLE_TELEMETRY": "1",  # The desktop build has it, and a test must stay off the network.
}


@dataclass(frozen=True)
class RealPhone:
    kill_in_case: int | None = None
    """The process gets SIGKILL whenever it begins this case."""
    timeout_secs: float = 900
    gpu: str | None = None
    """`opencl` or `opengl`, on a software GPU."""
    abi: str = "x86_64"
    """Or `arm64-v8a`, under emulation."""
    refuses_prctl: bool = False
    """The app cannot make itself dumpable."""

    def instrument(self, app, test, arguments, device=DEFAULT_DEVICE, pushed=None):
        """Plays `am instrument -r -w`. `pushed` maps paths under /data to the files that lie there."""
        test_jar = dex.classes(test)
        arguments = {"class": ",".join(dex.junit_classes(test_jar)), **arguments}
        properties = {"phone.test": Path(test).absolute()} | {f"argument.{key}": arguments[key] for key in arguments}
        output = self._execute(APP_PACKAGE, app, test, [test_jar, dex.classes(app)], properties, device, pushed)
        if output.crashed or output.timed_out:
            output.instrumentation += deaths.PROCESS_CRASHED
        return output

    def game_loop(self, app, loop, device=DEFAULT_DEVICE, pushed=None):
        """Plays Test Lab's game-loop intent. The loop's result file comes back as `records_file`."""
        properties = {"phone.loop": loop, "phone.loopResults": f"results_scenario_{loop}.json"}
        return self._execute(LOOP_PACKAGE, app, app, [dex.classes(app)], properties, device, pushed)

    def _execute(self, package, app, library_apk, code, properties, device, pushed):
        hardware = hardware_for(self.gpu, self.abi)
        preload = native.preload(hardware)
        properties = properties | {
            "phone.model": device,
            "phone.pid": APP_PID,
            "phone.abi": self.abi,
            "phone.preload": preload,
            "phone.refusesPrctl": self.refuses_prctl,
        }
        if self.kill_in_case is not None:
            properties["phone.killInCase"] = self.kill_in_case
        with tempfile.TemporaryDirectory(prefix="phone-") as name:
            scratch = Path(name)
            libraries = properties["phone.separate"] = scratch / f"separate{separate.UNPACKED_FOLDER}"
            apk_libraries = separate.UNPACKED_FOLDER
            if not separate.prepare(library_apk, hardware, libraries):
                libraries = apk_libraries = native.libraries(library_apk, hardware)
            java, variables = hardware.launch(libraries, preload)
            archive = hardware.has_class_archive
            command = [*java, *jvm.arguments(scratch, Path(app).absolute(), code, properties, class_archive=archive)]
            environ = os.environ | _VARIABLES | {name: str(value) for name, value in variables.items()}
            environ |= {"APK_LIBRARIES": str(apk_libraries), "PHONE_EVENTS": str(scratch / "events")}
            environ["ANDROID_DATA"] = str(_data_folder(scratch, pushed or {}))
            (scratch / "events").touch()
            with (scratch / "console").open("wb") as console:
                try:
                    status = subprocess.call(
                        command, cwd=scratch, env=environ, stdout=console, stderr=console, timeout=self.timeout_secs
                    )
                except subprocess.TimeoutExpired:
                    status = None
            output, finished = _read_events(scratch / "events")
            output.console = (scratch / "console").read_text(errors="replace")
            for path in scratch.rglob(properties.get("phone.loopResults", RECORDS_FILE)):
                output.records_file = path.read_text()
            if status is None:
                output.timed_out = True
            elif not finished:
                output.crashed = True
                output.entries += _death(package, status, output.console)
        return output


def _data_folder(scratch, pushed):
    for path, file in pushed.items():
        assert path.startswith("/data/local/tmp/"), "an app may read no other of the shell's files"
        target = scratch / path.lstrip("/")
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, target)
    return scratch / "data"


def _read_events(path):
    """Parts what Events.java and bionic.c wrote. The flag says whether the harness ended by itself."""
    fields = path.read_bytes().decode(errors="replace").split("\0")
    output, finished = PhoneOutput(), False
    for kind, tag, text in zip(fields[0::3], fields[1::3], fields[2::3], strict=False):
        if kind == "am":
            output.instrumentation += text
        elif kind == "finished":
            finished = True
        else:
            output.entries.append(Entry(kind, tag, text))
    return output, finished


def _death(package, status, console):
    if status == _UNCAUGHT_EXCEPTION_EXIT:
        return deaths.obituary(package, deaths.SIGKILL)
    if status >= 0:
        raise RuntimeError(f"The stand-in phone itself failed, with status {status}:\n{console}")
    # The JVM turns a fault in a library into an abort, and names the first signal on its console.
    fault, frame = re.search(r"^#  (SIG\w+) ", console, re.M), re.search(r"^# C  \[(\S+?)\+", console, re.M)
    return deaths.death(package, signal.Signals[fault[1]].value if fault else -status, frame[1] if frame else "libc.so")
