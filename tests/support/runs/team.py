"""A team's repository, and a phone that knows what each of its model files costs."""

import hashlib
import itertools
import math
import shlex

from dgcloud import api
from dgcloud.runs.submit import Submission, submit
from dgcloud.suite.request import SuiteRequest
from tests.support.clocks import FakeClock
from tests.support.models import onnx_model
from tests.support.phone.scripted import ScriptedPhone
from tests.support.repository import Repository
from tests.support.runs.fakes import MemoryFarm, quick_services

DAY_SECS = 86_400


class Phone(ScriptedPhone):
    def __init__(self):
        super().__init__()
        self.costs_ms, self.slowness = {}, 1

    def time_ms(self, device, case, role, side):
        (tensor,) = side.workload.sequences[0][0].inputs
        return self.slowness * self.costs_ms[side.workload.file.identity_sha256] * math.prod(tensor.shape) / 16


class Team:
    """Starts on main, with a commit that holds `net` and `other`, at 4 ms each."""

    def __init__(self, folder, cli):
        self.folder, self.cli = folder, cli
        self.git, self.clock, self.phone = Repository(folder), FakeClock(), Phone()
        self._seeds = itertools.count(1)
        self.configure()
        self.retrain(name="net")
        self.retrain(name="other")
        self.git.commit()

    def configure(self, *, names=("net", "other"), keys="", tables=""):
        """`keys` are the first model's."""
        entries = [f'[[models]]\nfile = "{name}.onnx"\n' for name in names]
        entries[0] += f"{keys}\n"
        devices = '[devices.set]\nfarm = "firebase"\ndevices = ["p1"]\n'
        (self.folder / "dgcloud.toml").write_text(f"{''.join(entries)}{devices}{tables}\n")

    def retrain(self, cost_ms=4, *, name="net", **options):
        path = onnx_model(self.folder / f"{name}.onnx", **{"seed": next(self._seeds), "rows": "rows"} | options)
        self.phone.costs_ms[hashlib.sha256(path.read_bytes()).hexdigest()] = cost_ms

    def branch(self, name="change", start="main"):
        self.git("switch", "-c", name, start)

    def merge(self, name="change"):
        self.git("switch", "main")
        self.git("merge", "--no-ff", "-m", f"Merge {name}", name)

    def submit(self, against=None, *, gate=True):
        """Commits, and runs a day later."""
        self.git.commit()
        self.clock.sleep(DAY_SECS)
        request = SuiteRequest(cwd=self.folder, against=against)
        self.last = submit(Submission(request, ["set"], gate=gate), self.services())
        return self.last

    def services(self):
        farm = MemoryFarm(self.phone)
        return quick_services(self.folder / "apks", open_farm=lambda name, context: farm, clock=self.clock)

    def gate(self, against=None):
        """The exit code, on which `submit --gate` and a later `gate` must agree."""
        code = api.exit_code(self.submit(against))
        assert api.exit_code(api.gate(api.load(project=self.folder), project=self.folder)) == code
        return code

    def nights(self, count=6):
        for _ in range(count):
            self.submit(gate=False)

    def accept(self):
        """Runs the command that the last verdict printed."""
        program, *arguments = shlex.split(self.last.gate.accept_command)
        done = self.cli(*arguments)
        assert (program, done.returncode) == ("dgcloud", 0), done.stderr

    def pin(self, *arguments):
        assert self.cli("baseline", "accept", *arguments).returncode == 0
        self.git.commit()

    def cell(self, name="net"):
        return next(cell for cell in self.last.gate.cells if cell.model == name)

    def said(self, form="markdown"):
        return api.report(self.last, form, project=self.folder)
