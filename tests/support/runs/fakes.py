"""A farm in memory and a packager without Java, for tests of what a run does with whatever a farm gives it."""

import contextlib
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from dgcloud.farms.catalogue import pick
from dgcloud.farms.port import Execution, JobState, Started, Traits
from dgcloud.progress import Progress
from dgcloud.runs.services import Services
from dgcloud.schema.devices import Device
from tests.support.clocks import FakeClock
from tests.support.phone.assets import plain_apks
from tests.support.phone.scripted import ScriptedPhone


@dataclass
class PlainPackager:
    """Zips with the plan and nothing else, which is all that a ScriptedPhone reads."""

    folder: Path
    orders: list = field(default_factory=list)

    def __call__(self, progress, environ):
        return contextlib.nullcontext(self)

    def anticipate(self, models):
        pass

    def package(self, orders):
        self.orders += orders
        self.folder.mkdir(parents=True, exist_ok=True)
        return [plain_apks(order.bundle, Path(tempfile.mkdtemp(dir=self.folder)), order.game_loop) for order in orders]


class Heard(Progress):
    def __init__(self):
        self.lines = []
        self.step = self.notice = self.warning = self.lines.append

    def __contains__(self, text):
        return any(text in line for line in self.lines)


def quick_services(folder, **changes):
    """No Java and no waiting. `folder` takes the zips."""
    return Services(**{"progress": Heard(), "clock": FakeClock(), "packager": PlainPackager(folder)} | changes)


def phones(count, **facts):
    return [
        Device(id=f"p{n}", name=f"Phone {n}", **{"sdk": 34, "usd_per_hour": 5.0} | facts) for n in range(1, count + 1)
    ]


@dataclass
class MemoryFarm:
    phone: ScriptedPhone = field(default_factory=ScriptedPhone)
    devices: list = field(default_factory=lambda: phones(8))
    traits: Traits = field(default_factory=lambda: Traits(poll_secs=10, max_job_secs=2700, usd_per_hour=5.0))
    phases: list = field(default_factory=lambda: ["queued", "running", "ended"])
    """What each job's polls answer in turn, the last for ever. An exception is raised."""
    start_errors: list = field(default_factory=list)
    outcomes: dict = field(default_factory=dict)
    """(job number, device) -> the farm's word; `infrastructure` also means that nothing ran."""
    rejected: dict = field(default_factory=dict)
    late_collections: int = 0
    nameless: bool = False

    jobs: dict = field(default_factory=dict)
    polls: dict = field(default_factory=dict)
    cancelled: list = field(default_factory=list)
    outputs: dict = field(default_factory=dict)

    def catalogue(self):
        return self.devices

    def resolve(self, device_set):
        return pick(device_set, self.catalogue())

    def start(self, job, ticket):
        if not ticket.get("id"):
            self.jobs[str(len(self.jobs) + 1)] = job
            ticket.save(id=str(len(self.jobs)))
        if self.start_errors and (error := self.start_errors.pop(0)):
            raise error
        return Started(ticket.get("id"), f"https://farm.invalid/{ticket.get('id')}", rejected=self.rejected)

    def poll(self, job, ticket):
        count = self.polls[job.token] = self.polls.get(job.token, 0) + 1
        answer = "ended" if job.token in self.cancelled else self.phases[min(count, len(self.phases)) - 1]
        if isinstance(answer, BaseException):
            raise answer
        return answer if isinstance(answer, JobState) else JobState(answer)

    def collect(self, job, ticket):
        self.late_collections -= 1
        if self.late_collections >= 0:
            return [Execution(device.id, [], "passed", pending=True) for device in job.devices]
        if job.token in self.cancelled:
            return [Execution(device.id, [], "cancelled") for device in job.devices]
        return [self._execution(job, int(ticket.get("id")), d) for d in job.devices if d.id not in self.rejected]

    def _execution(self, job, number, device):
        outcome = self.outcomes.get((number, device.id), "passed")
        if outcome == "infrastructure":
            return Execution(device.id, [], outcome, "the phone went offline")
        if (number, device.id) not in self.outputs:
            output = self.phone.instrument(job.apks.app.path, job.apks.test.path, job.arguments, device.id)
            self.outputs[number, device.id] = output.logcat()
        job.folder.mkdir(parents=True, exist_ok=True)
        (job.folder / f"{device.id}.log").write_text(self.outputs[number, device.id], encoding="utf-8")
        return Execution(None if self.nameless else device.id, [job.folder / f"{device.id}.log"], outcome)

    def cancel(self, job, ticket):
        self.cancelled.append(job.token)

    def close(self):
        pass
