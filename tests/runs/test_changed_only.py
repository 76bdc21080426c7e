"""`--changed-only`: what is left out, what never is, and what the run then says."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest

from dgcloud import api
from dgcloud.errors import IncompleteError
from dgcloud.progress import Progress
from dgcloud.runs.pinning import accept_runs
from dgcloud.runs.submit import Submission, dry_run, submit
from dgcloud.schema.acceptance import Signature
from dgcloud.suite.arrays import Arrays
from dgcloud.suite.request import SuiteRequest
from tests.support import needs
from tests.support.models import onnx_model
from tests.support.runs.fakes import Heard

CONFIG = """
[[models]]
file = "a.onnx"
scenarios = ["cpu_1thread", "mine"]
dataset = { inputs.x.file = "data/*.npy", labels = "labels.txt" }
outputs.y.file = "golden.npy"

[[models]]
file = "b/b.onnx"
inputs.x.constant = 1
sweep.rows = [1, 2]

[scenarios.mine]
num_threads = 2

[runtimes.onnx]
libraries = ["helper.aar"]

[devices.set]
farm = "firebase"
devices = ["p1"]

[devices.other]
farm = "firebase"
devices = ["p7"]
"""
A = ["a / cpu_1thread", "a / mine"]
B = ["b {rows=1} / cpu_1thread", "b {rows=2} / cpu_1thread"]


@pytest.fixture
def committed(project, git):
    onnx_model(project / "a.onnx")
    onnx_model(project / "b/b.onnx", rows="rows", external="weights.data")
    (project / "data").mkdir()
    for name in ("data/0.npy", "data/1.npy", "golden.npy"):
        np.save(project / name, np.zeros((1, 16), np.float32))
    for name, text in {"labels.txt": "0\n1\n", "helper.aar": "one build", "dgcloud.toml": CONFIG}.items():
        (project / name).write_text(text)
    git.commit()
    return project


def measured(project, **flags):
    submission = Submission(SuiteRequest(cwd=project, against="main", **flags), ["set"], changed_only=True)
    suite = submission.load(Progress())
    return [f"{model.name} / {scenario.name}" for model in suite.models for scenario in model.scenarios]


def flip_last_byte(path):
    content = path.read_bytes()
    path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))


@pytest.mark.parametrize(
    ("name", "cases"),
    [
        ("a.onnx", A),
        ("data/1.npy", A),
        ("labels.txt", A),
        ("golden.npy", A),
        ("b/weights.data", B),
        ("helper.aar", A + B),
    ],
)
def test_a_file_counts_as_changed_if_one_bit_differs_or_git_lacks_it(committed, git, name, cases):
    flip_last_byte(committed / name)
    assert measured(committed) == cases
    git.commit()
    assert measured(committed) == []
    git("rm", "--cached", name)
    git("commit", "-m", "Forget it")
    assert measured(committed) == cases


@pytest.mark.parametrize(
    ("name", "cases"), [("data/2.npy", A), ("b/genai_config.json", B), ("dgcloud-baseline.json", A + B)]
)
def test_a_file_that_comes_or_goes_is_a_change(committed, git, name, cases):
    (committed / name).write_text('{"acceptances": []}')
    assert measured(committed) == cases
    git.commit()
    assert measured(committed) == []
    (committed / name).unlink()
    assert measured(committed) == cases


@pytest.mark.parametrize(
    ("old", "new", "cases"),
    [
        ("[scenarios.mine]", "# A comment.\n[scenarios.unused]\n[scenarios.mine]", []),
        ('["p7"]', '["p8"]', []),
        ("[runtimes.onnx]", '[runtimes.litert]\nversion = "1.0"\n[runtimes.onnx]', []),
        ("num_threads = 2", "num_threads = 3", ["a / mine"]),
        ('"mine"]', '"mine", "cpu_4threads"]', ["a / cpu_4threads"]),
        ("[1, 2]", "[2, 3]", ["b {rows=3} / cpu_1thread"]),
        ("constant = 1", "constant = 1.0", B),
        ("constant = 1", "constant = 1\ngate.max_median_ms = 5", B),
        ("constant = 1", "constant = 1\ntiming.num_runs = 50", B),
        ('"a.onnx"', '"a.onnx"\natol = 0.1', A),
        ('"a.onnx"', '"a.onnx"\nname = "c"', ["c / cpu_1thread", "c / mine"]),
        ("\n[[models]]", "seed = 1\n[[models]]", A + B),
        ("[scenarios.mine]", "[timing]\nrun_delay = 1\n[scenarios.mine]", A + B),
        ("[scenarios.mine]", "[gate]\nmax_median_ms = 5\n[scenarios.mine]", A + B),
        ("[runtimes.onnx]", '[runtimes.onnx]\nversion = "1.20.0"', A + B),
        ("[runtimes.onnx]", '[runtimes.onnx]\nabis = ["arm64-v8a"]', A + B),
        ('["p1"]', '["p1", "p2"]', A + B),
    ],
)
def test_a_setting_counts_for_the_cases_that_it_bears_on(committed, old, new, cases):
    (committed / "dgcloud.toml").write_text(CONFIG.replace(old, new, 1))
    assert measured(committed) == cases


def test_a_gate_that_is_loosened_to_the_default_is_a_change(committed, git):
    strict = CONFIG + "[gate]\nlimit_percent = 5\n"
    (committed / "dgcloud.toml").write_text(strict)
    git.commit()
    (committed / "dgcloud.toml").write_text(strict.replace("constant = 1", "constant = 1\ngate.limit_percent = 10"))
    assert measured(committed) == B


def test_a_moved_data_file_and_an_idle_default_are_no_change(committed, git):
    git("mv", "golden.npy", "moved.npy")
    (committed / "dgcloud.toml").write_text(CONFIG.replace('"golden.npy"', '"moved.npy"\nmmap = false'))
    assert measured(committed) == []


def test_flags_change_nothing_but_arrays_and_an_unreadable_revision_change_all(committed, git):
    assert measured(committed, scenarios=["cpu_4threads"], timing={"num_runs": 3}) == []
    assert measured(committed, models=[committed / "a.onnx"]) == []
    assert measured(committed, arrays=Arrays(outputs={"y": np.zeros(16)})) == A + B
    (committed / "dgcloud.toml").write_text("nonsense = 1")
    git.commit()
    (committed / "dgcloud.toml").write_text(CONFIG)
    assert measured(committed) == A + B


def test_files_in_git_lfs_are_compared_without_being_fetched(committed, git):
    needs.programs("git-lfs")
    git("lfs", "install", "--local")
    git("lfs", "track", "*.onnx", "*.data", "*.npy")
    git("add", "--renormalize", ".")
    git.commit()
    assert git("show", "main:b/weights.data").startswith("version ")
    (committed / ".git/lfs").rename(committed / ".git/gone")
    assert measured(committed) == []
    flip_last_byte(committed / "b/weights.data")
    assert measured(committed) == B


class Team:
    """Three models on the farm in memory, pinned and committed."""

    def __init__(self, bench, git):
        self.bench, self.config = bench, bench.folder / "dgcloud.toml"
        entries = "".join(f'[[models]]\nfile = "{name}.onnx"\n' for name in "abc")
        self.config.write_text(f'{entries}[devices.set]\nfarm = "firebase"\ndevices = ["p1"]\n')
        for seed, name in enumerate("abc"):
            onnx_model(bench.folder / f"{name}.onnx", seed=seed)
        self.accept(bench.submit())
        git.commit()
        git("switch", "-c", "change")
        git.commit()

    def accept(self, results):
        signature = Signature(accepted_at="2026-01-01T00:00:00+00:00")
        pin, _ = accept_runs(self.bench.store, [results.run_id], signature, Heard())
        return sorted(cell.model for acceptance in pin.acceptances for cell in acceptance.cells)

    def submit(self, **options):
        request = SuiteRequest(cwd=self.bench.folder, against="main")
        return submit(Submission(request, ["set"], gate=True, changed_only=True, **options), self.bench.services)


@pytest.fixture
def team(bench, git):
    return Team(bench, git)


def test_the_rest_are_not_packed_missed_or_unpinned(team, bench):
    onnx_model(bench.folder / "b.onnx", seed=9)
    results = team.submit()
    plan = bench.services.packager.orders[-1].bundle.plan
    assert [workload.name for workload in plan.workloads + plan.baselines] == ["b", "b"]
    assert [(result.model, result.baseline.state) for result in results.results] == [("b", "paired")]
    assert api.exit_code(results) == 0 and results.selection.narrowed
    assert "Left out as unchanged since main: a / cpu_1thread, c / cpu_1thread." in results.gate.notes
    assert "Measuring b: b.onnx or a file beside it changed since main." in bench.services.progress
    assert team.accept(results) == ["a", "b", "c"]


def test_a_shape_that_no_measured_model_takes_is_named(team, bench):
    onnx_model(bench.folder / "b.onnx", seed=9)
    request = SuiteRequest(cwd=bench.folder, against="main", shapes=["pixls=1,16"])
    dry_run(Submission(request, ["set"], changed_only=True), bench.services)
    assert "no model has an input 'pixls'" in bench.services.progress


def test_a_renamed_model_is_measured_and_keeps_its_pin(team):
    team.config.write_text(team.config.read_text().replace('"b.onnx"', '"b.onnx"\nname = "renamed"'))
    results = team.submit()
    assert results.left_out is None and results.gate.outcome == "pass"


def test_with_no_change_no_farm_is_opened_and_the_run_passes(team, bench):
    bench.farm = None
    results = team.submit()
    assert api.exit_code(results) == api.exit_code(api.gate(api.load())) == 0
    for form in ("text", "markdown", "html"):
        assert "Nothing has changed since main" in api.report(results, form)
        assert "c / cpu_1thread" in api.report(results, form)
    junit = ElementTree.fromstring(api.report(results, "junit"))
    assert [junit.get(count) for count in ("tests", "skipped", "failures", "errors")] == ["3", "3", "0", "0"]
    assert len(api.report(results, "csv").splitlines()) == 1
    assert api.gate(results, baselines=[bench.store.run_ids()[0]]).outcome == "incomplete"
    with pytest.raises(IncompleteError, match="nothing had changed"):
        team.accept(results)
    assert team.submit(detach=True).state == "finished"


def test_from_the_command_line(committed, cli, git):
    git("switch", "-c", "change")
    git.commit()
    refused = cli("submit", "--changed-only")
    assert refused.returncode == 2 and "--against" in refused.stderr
    done = cli("submit", "--against", "main", "--changed-only", "--json", "--shape", "x=1,16")
    assert done.returncode == 0
    assert json.loads(done.stdout)["selection"]["left_out"] == {"revision": "main", "cases": A + B}
    assert "Left out as unchanged" in cli("submit", "--against", "main", "--changed-only", "--dry-run").stdout
    assert cli("submit", "--against", "nowhere", "--changed-only").returncode == 2
