"""What the phones that really execute an APK share: a process for each execution, and what it leaves behind."""

import os
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from dgcloud.schema.apks import APP_PACKAGE, LOOP_PACKAGE, RECORDS_FILE
from tests.support.phone import deaths, native, separate
from tests.support.phone.hardware import Native, hardware_for
from tests.support.phone.output import APP_PID, DEFAULT_DEVICE, Entry, PhoneOutput

_UNCAUGHT_EXCEPTION_EXIT = 10
_VARIABLES = {
    # Android's allocator unmaps large blocks when they are freed. glibc's keeps them, and so hides a model's size.
    "MALLOC_MMAP_THRESHOLD_": "65536",
    "ORT_DISABLE_TELEMETRY": "1",  # The desktop build has it, and a test must stay off the network.
}


@dataclass(frozen=True)
class Process:
    """What a VM is to start."""

    app: Path
    test: Path | None
    """None for a game loop."""
    hardware: Native
    scratch: Path
    libraries: Path
    preload: Path
    properties: dict


@dataclass(frozen=True)
class ExecutingPhone:
    kill_in_case: int | None = None
    """The process gets SIGKILL whenever it begins this case."""
    timeout_secs: float = 900
    gpu: str | None = None
    """`opencl` or `opengl`, on a software GPU."""
    abi: str = "x86_64"
    """Or `arm64-v8a`, under emulation."""
    refuses_prctl: bool = False
    """The app cannot make itself dumpable."""

    sdk = None

    def launch(self, process):
        """The command that starts the process, and its variables."""
        raise NotImplementedError

    def fault(self, console, ending_signal):
        """The signal of a crash, and the library in which it happened, from what the VM printed."""
        raise NotImplementedError

    def instrument(self, app, test, arguments, device=DEFAULT_DEVICE, pushed=None):
        """Plays `am instrument -r -w`. `pushed` maps paths under /data to the files that lie there."""
        test = Path(test).absolute()
        properties = {"phone.test": test} | {f"argument.{key}": arguments[key] for key in arguments}
        output = self._execute(APP_PACKAGE, app, test, properties, device, pushed)
        if output.crashed or output.timed_out:
            output.instrumentation += deaths.PROCESS_CRASHED
        return output

    def game_loop(self, app, loop, device=DEFAULT_DEVICE, pushed=None):
        """Plays Test Lab's game-loop intent. The loop's result file comes back as `records_file`."""
        properties = {"phone.loop": loop, "phone.loopResults": f"results_scenario_{loop}.json"}
        return self._execute(LOOP_PACKAGE, app, None, properties, device, pushed)

    def _execute(self, package, app, test, properties, device, pushed):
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
            if not separate.prepare(test or app, hardware, libraries):
                libraries = apk_libraries = native.libraries(test or app, hardware)
            process = Process(Path(app).absolute(), test, hardware, scratch, libraries, preload, properties)
            command, variables = self.launch(process)
            variables |= {
                "ANDROID_DATA": _data_folder(scratch, pushed or {}),
                "APK_LIBRARIES": apk_libraries,
                "PHONE_EVENTS": scratch / "events",
                "PHONE_SDK": self.sdk,
            }
            environ = os.environ | _VARIABLES | {name: str(value) for name, value in variables.items()}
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
                output.entries += self._death(package, status, output.console)
        return output

    def _death(self, package, status, console):
        if status == _UNCAUGHT_EXCEPTION_EXIT:
            return deaths.obituary(package, deaths.SIGKILL)
        if status >= 0:
            raise RuntimeError(f"The stand-in phone itself failed, with status {status}:\n{console}")
        return deaths.death(package, *self.fault(console, -status))


def _data_folder(scratch, pushed):
    for path, file in pushed.items():
        assert path.startswith("/data/local/tmp/"), "an app may read no other of the shell's files"
        target = scratch / path.lstrip("/")
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, target)
    (scratch / "data").mkdir(exist_ok=True)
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
