"""A project whose pixel-set is on a rehearsal farm, driven through the product's own runs."""

import shutil
from dataclasses import dataclass, replace

from dgcloud.clock import Clock
from dgcloud.errors import DgcloudError
from dgcloud.runs import control
from dgcloud.runs.services import Services
from dgcloud.runs.submit import Submission, submit
from dgcloud.schema.bundle import Bundle
from dgcloud.schema.exit_codes import exit_code
from dgcloud.schema.results import Results
from dgcloud.store.runs import Store
from dgcloud.suite.planning import make_plans
from dgcloud.suite.request import SuiteRequest
from tests.support.phone.libraries import runtime_tables
from tests.support.runs.fakes import quick_services


def with_real_apks():
    """A project's options for the product's own APKs, and a short benchmark."""
    timing = "[timing]\nnum_runs = 20\nmin_secs = 0\nwarmup_min_secs = 0\n"
    return {"packager": Services().packager, "tables": timing + runtime_tables()}


@dataclass
class Ending:
    code: int
    results: Results | None
    text: str


class PlanOnce:
    """Plans for real the first time, and copies that plan afterwards."""

    def __init__(self, folder):
        self._folder, self._planned = folder, None

    def __call__(self, suite, folder, **options):
        self._planned = self._planned or make_plans(suite, self._folder, **options)
        shutil.copytree(self._folder, folder, dirs_exist_ok=True)
        return replace(self._planned, bundles=[Bundle.open(folder / old.folder.name) for old in self._planned.bundles])


class Project:
    def __init__(self, folder, rehearsal, model, *, models=1, devices=2, tables="", **services):
        self.folder, self.rehearsal = folder, rehearsal
        folder.mkdir(parents=True, exist_ok=True)
        entries = "".join(f"[[models]]\nname = 'm{number}'\nfile = '{model}'\n" for number in range(models))
        (folder / "dgcloud.toml").write_text(f"{entries}\n{rehearsal.config_toml(devices)}\n{tables}", "utf-8")
        if rehearsal.farm == "adb":  # Its jobs are real processes, which a fake clock would outrun.
            services["clock"] = Clock()
        self.services = quick_services(folder / "apks", **{"environ": rehearsal.environ} | services)
        self.store = Store.at(folder)
        self._said = []

    def submit(self, **options):
        submission = Submission(SuiteRequest(cwd=self.folder), ["pixel-set"], **options)
        return self._ending(lambda: submit(submission, self.services))

    def resume(self):
        return self._ending(lambda: control.resume(self.store, None, self.services))

    def status(self):
        return control.status(self.store, None, self.services)

    def cancel(self):
        return control.cancel(self.store, None, self.services)

    def leaks(self, *more):
        """The farm's secrets that are in anything said or stored, or in `more`."""
        files = [path.read_bytes().decode("latin-1") for path in self.folder.rglob("*") if path.is_file()]
        everything = "\n".join([*self._said, *self.services.progress.lines, *files, *more])
        return [secret for secret in self.rehearsal.secrets if secret in everything]

    def _ending(self, work):
        try:
            answer = work()
        except DgcloudError as error:
            ending = Ending(error.exit_code, None, str(error))
        else:
            results = answer if isinstance(answer, Results) else None
            ending = Ending(exit_code(results) if results else 0, results, answer.model_dump_json())
        self._said.append(ending.text)
        return ending
