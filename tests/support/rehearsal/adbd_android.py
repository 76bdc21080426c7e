"""As much of Android as adb reaches: the shell, the package and activity managers, the log and a few files."""

import shlex
import threading
import time
import traceback
import uuid

from dgcloud.schema.apks import APP_PACKAGE, RECORDS_FILE, RECORDS_FOLDER, TEST_PACKAGE, TEST_RUNNER
from tests.support.phone import deaths
from tests.support.phone.assets import PLAN_ASSET
from tests.support.phone.output import Entry, PhoneOutput, result, status
from tests.support.rehearsal.adbd_storage import Storage
from tests.support.rehearsal.adbd_wire import STDERR, Daemon, serve_sync

RECORDS_PATH = f"{RECORDS_FOLDER}/{RECORDS_FILE}"
_POLL_SECS = 0.01
_NO_SPACE = """
Exception occurred while executing 'install':
android.os.ParcelableException: java.io.IOException: Requested internal only, but not enough space
\tat android.util.ExceptionUtils.wrap(ExceptionUtils.java:34)
"""


class Android:
    """One attached phone. Tests may set `properties`, `can_clear_log`, `boot_id`, and the attributes with notes."""

    def __init__(self, rehearsal, model, *, authorised=True, serial=None):
        """With a `serial` it has no daemon, and is reached only through `run`."""
        self._rehearsal, self.model = rehearsal, model
        banner = f"device::ro.product.model={model.name};ro.product.device={model.codename};features=shell_v2,cmd"
        self._daemon = None if serial else Daemon(banner, self._serve, authorised=authorised)
        self.serial = serial or self._daemon.address
        self.properties = {
            "ro.build.version.sdk": model.sdk,
            "ro.product.cpu.abilist": {"arm64-v8a": "arm64-v8a,armeabi-v7a", "x86_64": "x86_64,x86"}[rehearsal.abi],
            "ro.product.manufacturer": model.maker,
            "ro.product.model": model.name,
            "ro.serialno": f"REHEARSAL{self.serial.rpartition(':')[2]}",
        }
        self.refusal = None
        """What the package manager says to every install."""
        self.foreign = set()
        """Packages that are installed with another key."""
        self.full = False
        """An install is refused before it begins, by an exception and with no code."""
        self.user, self.user_state = "0", "RUNNING_UNLOCKED"
        """RUNNING_LOCKED from a reboot to the first unlock. None where Android lacks the command."""
        self.mute = False
        """The benchmark's process never starts, and `am instrument` waits for it."""
        self.shell_may_set_ops = True
        """On Xiaomi's systems, that takes a developer option of its own."""
        self.verifier = None
        """The package that checks installs. With Google's apps, it is com.android.vending."""
        self.verifies_adb_installs, self.restrictions = "null", []
        """As `settings get` prints it, and what an administrator has set."""
        self.unanswered = False
        """An install waits for ever on a question."""
        self.can_clear_log, self.boot_id = True, str(uuid.uuid4())
        self.may_open_windows = set()
        self.installed, self.files, self.commands, self.log = {}, {}, [], []
        self.storage = Storage(self.files)
        self.awake = False
        self.running = None
        """While the benchmark runs, an event that force-stops it."""

    def unplug(self):
        self._daemon.stop()

    def run(self, line, stream):
        """Runs a line in the phone's shell, and gives its exit status."""
        return self._shell(self._words(line), stream) or 0

    def _serve(self, service, stream):
        kind, _, line = service.partition(":")
        try:
            if kind == "sync":
                serve_sync(stream, self.files, self.storage.receive)
            elif kind == "exec":
                stream.write(self._install(self._words(line), stream).encode())
            else:
                assert kind.startswith("shell,v2"), f"an unknown service: {service}"
                stream.exit(self.run(line, stream))
        except (OSError, EOFError):
            raise
        except Exception:
            self._rehearsal.violations.append(f"{service}: {traceback.format_exc()}")

    def _words(self, line):
        lexer = shlex.shlex(line, punctuation_chars="();<>|&$`")
        lexer.whitespace_split = True
        assert not any(set(token) <= set(lexer.punctuation_chars) for token in lexer), "unquoted shell syntax"
        self.commands.append(words := shlex.split(line))
        if self._daemon:
            self._rehearsal.requests.append(words)
        return words

    def _install(self, words, stream):
        assert words[:3] == ["cmd", "package", "install"], words
        content = stream.read(int(words[words.index("-S") + 1]))
        package = TEST_PACKAGE if PLAN_ASSET.encode() in content else APP_PACKAGE
        while self.unanswered and not stream.closed:
            time.sleep(_POLL_SECS)
        if self.full:
            return _NO_SPACE
        if self.refusal:
            return f"Failure [{self.refusal}]\n"
        if package in self.foreign:
            detail = f"Existing package {package} signatures do not match newer version; ignoring!"
            return f"Failure [INSTALL_FAILED_UPDATE_INCOMPATIBLE: {detail}]\n"
        self.installed[package] = self._rehearsal.keep(content)
        return "Success\n"

    def _shell(self, words, stream):
        match words:
            case ["getprop"]:
                stream.print("".join(f"[{name}]: [{value}]\n" for name, value in self.properties.items()))
            case ["getprop", name]:
                stream.print(f"{self.properties.get(name, '')}\n")
            case ["cat", "/proc/sys/kernel/random/boot_id"]:
                stream.print(f"{self.boot_id}\n")
            case ["cat", "/proc/meminfo"]:
                stream.print("MemTotal:        7754812 kB\nMemFree:          301244 kB\n")
            case ["dumpsys", "package", "verifiers"]:
                stream.print(f"Verifiers:\n  Required: {self.verifier} (uid=10215)\n" if self.verifier else "\n")
            case ["dumpsys", "user"]:
                stream.print("\n      ".join(["Users:\n    Effective restrictions:", *self.restrictions]) + "\n")
            case ["settings", "get", "global", "verifier_verify_adb_installs"]:
                stream.print(f"{self.verifies_adb_installs}\n")
            case ["am", "get-current-user"]:
                stream.print(f"{self.user}\n")
            case ["am", "get-started-user-state", _] if self.user_state is None:
                stream.print("Unknown command: get-started-user-state\n", STDERR)
                return 255
            case ["am", "get-started-user-state", user]:
                stream.print(f"{self.user_state if user == self.user else 'RUNNING_UNLOCKED'}\n")
            case ["appops", "set", package, "10021", "allow"]:
                assert self._is_xiaomi and package in self.installed, "no such operation or package"
                if not self.shell_may_set_ops:
                    stream.print("java.lang.SecurityException: uid 2000 lacks MANAGE_APP_OPS_MODES\n", STDERR)
                    return 255
                self.may_open_windows.add(package)
            case ["cmd", "package", "uninstall", package]:
                self.may_open_windows.discard(package)
                self.foreign.discard(package)
                self.installed.pop(package, None)
                if package == APP_PACKAGE:
                    self.files.pop(RECORDS_PATH, None)
                stream.print("Success\n")
            case ["rm" | "mv" | "mkdir" | "touch" | "chmod" | "find" | "sha256sum", *_]:
                return self.storage.run(words, stream)
            case ["input", "keyevent", "KEYCODE_WAKEUP"]:
                self.awake = True
            case ["wm", "dismiss-keyguard"] | ["logcat", "-G", "16M"]:
                pass
            case ["log", "-t", tag, message]:
                self.log.append(PhoneOutput([Entry("I", tag, message)]).logcat())
            case ["logcat", "-c"] if self.can_clear_log:
                self.log = []
            case ["logcat", "-c"]:
                stream.print("logcat: failed to clear the 'main' log\n", STDERR)
                return 1
            case ["logcat", "-d", "-v", "threadtime"]:
                stream.print("".join(self.log))
            case ["logcat", "-v", "threadtime"]:
                self._follow_log(stream, 0)
            case ["logcat", "-v", "threadtime", "-T", "1"]:
                self._follow_log(stream, len(self.log))
            case ["am", "force-stop", package]:
                if package == APP_PACKAGE and (running := self.running):
                    self.running = None
                    running.set()
            case ["am", "instrument", "-r", "-w", *extras, component]:
                assert set(extras[0::3]) <= {"-e"}, extras
                self._instrument(component, dict(zip(extras[1::3], extras[2::3], strict=True)), stream)
            case _:
                raise AssertionError(f"an unknown command: {words}")
        return 0

    @property
    def _is_xiaomi(self):
        return bool(self.properties.keys() & {"ro.miui.ui.version.name", "ro.mi.os.version.name"})

    def _follow_log(self, stream, sent):
        log = self.log
        while not stream.closed:
            for text in log[sent:]:
                stream.print(text)
                sent += 1
            time.sleep(_POLL_SECS)

    def _instrument(self, component, arguments, stream):
        if component != f"{TEST_PACKAGE}/{TEST_RUNNER}" or len(self.installed) < 2:
            error = f"Unable to find instrumentation info for: ComponentInfo{{{component}}}"
            stream.print(
                status(-1, Error=error, id="ActivityManagerService") + f"INSTRUMENTATION_FAILED: {component}\n"
            )
            return
        assert not self.running, "two benchmarks at once"
        if self._is_xiaomi and APP_PACKAGE not in self.may_open_windows:
            stack = "java.lang.RuntimeException: Could not launch intent within 45000 milliseconds."
            stream.print(status(-2, stack=stack) + result(-1, stream="\nFAILURES!!!\n"))
            return
        self.running = stopped = threading.Event()
        if self.mute or self.user_state == "RUNNING_LOCKED":
            while not (stream.closed or stopped.wait(_POLL_SECS)):
                pass
            return
        # A real runner announces its test at once. Here that arrives only with the rest, which may take minutes.
        stream.print(status(2, dgcloud_heartbeat=0))
        output = self._rehearsal.execute(self, arguments)
        if output is None:
            self.running = None
            stream.print("INSTRUMENTATION_ABORTED: System has crashed.\n")
            return
        # As on a phone, the benchmark outlives the connection that started it.
        while self._rehearsal.stuck and not stopped.wait(_POLL_SECS):
            pass
        if stopped.is_set():
            stream.print(deaths.PROCESS_CRASHED)
            return
        self.log.append(output.logcat())
        if output.records_file:
            self.files[RECORDS_PATH] = output.records_file.encode()
        self.running = None
        stream.print(output.instrumentation)
        if "INSTRUMENTATION_CODE" not in output.instrumentation:  # `am` ends so even where the harness said nothing.
            stream.print(deaths.PROCESS_CRASHED if output.crashed else result(-1, stream="\nOK (1 test)\n"))
