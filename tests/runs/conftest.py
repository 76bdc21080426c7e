import json

import pytest

from dgcloud.runs import control
from dgcloud.runs.submit import Submission, dry_run, submit
from dgcloud.store.runs import Store
from dgcloud.suite.request import SuiteRequest
from tests.support.models import onnx_model
from tests.support.runs.fakes import MemoryFarm, quick_services
from tests.support.runs.team import Team


class Bench:
    """A project whose `set` is on a farm in memory."""

    def __init__(self, folder):
        self.folder = folder
        self.store = Store.at(folder)
        self.farm = MemoryFarm()
        self.services = quick_services(folder / "apks", open_farm=lambda name, context: self.farm)
        self.configure()

    def configure(self, models=1, devices=2, model_keys="", tables=""):
        onnx_model(self.folder / "model.onnx")
        onnx_model(self.folder / "old.onnx", seed=1)
        entries = "".join(f'[[models]]\nname = "m{n}"\nfile = "model.onnx"\n{model_keys}\n' for n in range(models))
        ids = json.dumps([f"p{n}" for n in range(1, devices + 1)])
        text = f'{entries}\n[devices.set]\nfarm = "firebase"\ndevices = {ids}\n{tables}\n'
        (self.folder / "dgcloud.toml").write_text(text)

    def submit(self, devices=("set",), **options):
        return submit(Submission(SuiteRequest(cwd=self.folder), devices, **options), self.services)

    def dry_run(self):
        return dry_run(Submission(SuiteRequest(cwd=self.folder), ["set"]), self.services)

    def resume(self):
        return control.resume(self.store, None, self.services)

    def status(self):
        return control.status(self.store, None, self.services)

    def cancel(self):
        return control.cancel(self.store, None, self.services)


@pytest.fixture
def bench(project):
    return Bench(project)


@pytest.fixture
def team(project, cli, git):
    return Team(project, cli)
