import itertools
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from dgcloud.errors import UsageError
from dgcloud.progress import Progress
from dgcloud.schema.tensors import decode
from dgcloud.suite.loading import load_suite
from dgcloud.suite.models import preflight
from dgcloud.suite.planning import make_plans
from dgcloud.suite.request import SuiteRequest
from tests.support.probes import NearProbe


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setattr(preflight, "cache_folder", lambda: folder)
    return folder


@pytest.fixture(autouse=True)
def near_probe(request, tmp_path_factory, monkeypatch):
    """A test that asks for `child_probe` keeps the real one."""
    if "child_probe" not in request.fixturenames:
        monkeypatch.setattr(preflight, "Probe", lambda *_: NearProbe(tmp_path_factory.mktemp("probe")))


@pytest.fixture
def child_probe():
    pass


@dataclass
class Said(Progress):
    notices: list = field(default_factory=list)
    warnings: list = field(default_factory=list)
    statuses: list = field(default_factory=list)

    def status(self, text):
        self.statuses.append(text)

    def notice(self, text):
        self.notices.append(text)

    def warning(self, text):
        self.warnings.append(text)


class Made:
    """What planning gave, with short cuts to the first plan's first model."""

    def __init__(self, planned, said):
        self.planned, self.notices, self.warnings = planned, "\n".join(said.notices), "\n".join(said.warnings)
        self.statuses = said.statuses

    @property
    def bundle(self):
        return self.planned.bundles[0]

    @property
    def workload(self):
        return self.bundle.plan.workloads[0]

    @property
    def facts(self):
        return next(iter(self.planned.facts.values()))

    @property
    def baseline(self):
        """The first case's baseline side."""
        plan = self.bundle.plan
        baseline, _ = plan.sides(plan.cases[0])
        return baseline

    @property
    def step(self):
        return self.workload.sequences[0][0]

    def array(self, tensor):
        return decode(tensor.dtype, tensor.shape, self.bundle.blobs.path(tensor.blob).read_bytes())

    def input(self, position=0):
        return self.array(self.step.inputs[position])


@pytest.fixture
def plan(project):
    """Plans in the project folder. `toml` becomes dgcloud.toml, and other keywords are flags."""
    numbers = itertools.count()

    def call(*models, toml=None, for_phones=True, **flags):
        if toml is not None:
            (project / "dgcloud.toml").write_text(toml, encoding="utf-8")
        suite, said = load_suite(SuiteRequest(cwd=project, models=list(map(Path, models)), **flags)), Said()
        folder = project / "plans" / str(next(numbers))
        return Made(make_plans(suite, folder, for_phones=for_phones, progress=said), said)

    return call


@pytest.fixture
def refusal(plan):
    """The message with which planning is refused."""

    def call(*models, **options):
        with pytest.raises(UsageError) as raised:
            plan(*models, **options)
        assert raised.value.remedy
        return str(raised.value)

    return call


@pytest.fixture
def no_runtimes(monkeypatch):
    for module in ("models.preflight", "models.inspection", "init.reader", "init.trying"):
        monkeypatch.setattr(f"dgcloud.suite.{module}.is_installed", lambda runtime: False)
