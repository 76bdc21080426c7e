"""Drives one adapter through the port, as a run would, with no project around it."""

import tomllib
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from dgcloud.farms.port import FarmContext, Job, open_farm
from dgcloud.farms.settings import DeviceSet, FarmSettings
from dgcloud.progress import Progress
from dgcloud.schema.apks import Apk, ApkSet
from tests.support.clocks import FakeClock
from tests.support.phone.assets import sha256
from tests.support.phone.output import Entry, PhoneOutput


class Notes(dict):
    """A ticket."""

    def save(self, **notes):
        self.update(notes)


@dataclass
class Heard(Progress):
    warnings: list = field(default_factory=list)
    sent_bytes: dict = field(default_factory=dict)

    def warning(self, text):
        self.warnings.append(text)

    @contextmanager
    def transfer(self, label, total_bytes):
        yield self.sent_bytes.setdefault(label, []).append


class EchoPhone:
    """Says who it is and what it was given, which is all that an adapter's tests need of a log."""

    crashed = False

    def instrument(self, app, test, arguments, device, pushed=None):
        line = f"{device} ran {test.stem[:8]} with {sorted(arguments.items())}"
        return PhoneOutput([Entry("I", "Echo", line)], f"INSTRUMENTATION_STATUS: {line}\n", line, self.crashed)

    def game_loop(self, app, loop, device, pushed=None):
        return PhoneOutput([Entry("I", "Echo", f"{device} ran loop {loop}")], "", f"loop {loop}", self.crashed)


def apk(path, content):
    path.write_bytes(content)
    return Apk(path=path, size_bytes=len(content), sha256=sha256(path))


class Bench:
    def __init__(self, rehearsal, folder, devices=2, settings=None, device_set=None):
        tables = tomllib.loads(rehearsal.config_toml(devices))
        tables["farms"][rehearsal.farm] |= settings or {}
        self.rehearsal, self.folder = rehearsal, folder
        self.device_set = DeviceSet(**(tables["devices"]["pixel-set"] | (device_set or {})))
        self.clock, self.heard, self.ticket, self.environ = FakeClock(), Heard(), Notes(), dict(rehearsal.environ)
        self._context = FarmContext(FarmSettings(**tables["farms"]), self.environ, self.clock, self.heard)
        self._opened, self._job = [], None
        app, test = apk(folder / "app.apk", b"app" * 100), apk(folder / "test.apk", b"test" * 200_000)
        self.apks = ApkSet(app=app, test=test)

    @property
    def farm(self):
        return self._opened[-1] if self._opened else self.new_process()

    def new_process(self):
        self._opened.append(open_farm(self.rehearsal.farm, self._context))
        return self.farm

    def close(self):
        for farm in self._opened:
            farm.close()

    @property
    def job(self):
        self._job = self._job or Job(
            token="20261225-120000-abcd-j1",
            devices=self.farm.resolve(self.device_set),
            device_set=self.device_set,
            arguments={"run": "20261225-120000-abcd-j1", "cases": "0-3_7"},
            loops=[1, 2],
            timeout_secs=600,
            queue_secs=900,
            runtime="onnx",
            bundle_folder=self.folder,
            apks=self.apks if not self.farm.traits.game_loop else ApkSet(app=self.apks.test, test=None),
            folder=self.folder / "logs" / "j1",
        )
        return self._job

    def change_job(self, **changes):
        self._job = replace(self.job, **changes)

    def next_job(self, **changes):
        token, self.ticket = "20261225-120000-abcd-j10", Notes()
        self.change_job(token=token, arguments={"run": token}, folder=self.folder / "logs" / "j10", **changes)

    def start(self):
        return self.farm.start(self.job, self.ticket)

    def poll(self):
        return self.farm.poll(self.job, self.ticket)

    def wait(self):
        return next(state for state in (self.poll() for _ in range(20)) if state.phase == "ended")

    def collect(self):
        return self.farm.collect(self.job, self.ticket)

    def cancel(self):
        self.farm.cancel(self.job, self.ticket)

    def run(self):
        self.start()
        self.wait()
        return self.collect()

    def answer(self, route, *responses, after=False, forever=False):
        """The route's next requests get these responses; with `after`, once they have taken effect."""
        waiting, earlier = list(responses), self.rehearsal.intercept

        def intercept(request, proceed):
            if request.route != route or not waiting:
                return earlier(request, proceed)
            response = waiting[0] if forever else waiting.pop(0)
            if after:
                proceed()
            return response

        self.rehearsal.intercept = intercept

    def edit(self, route, change):
        """Lets `change` alter the body of each of the route's successful replies."""
        earlier = self.rehearsal.intercept

        def intercept(request, proceed):
            response = earlier(request, proceed)
            if request.route == route and response.status == 200:
                change(response.body)
            return response

        self.rehearsal.intercept = intercept

    def mend(self):
        self.rehearsal.intercept = lambda request, proceed: proceed()


def text_of(execution):
    return "\n".join(path.read_text(encoding="utf-8") for path in execution.files)
