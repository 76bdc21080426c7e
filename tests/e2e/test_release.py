"""Each release, installed from git, beside today's code."""

import itertools
import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pytest

from dgcloud.farms.worker import Worker
from tests.e2e.test_stored import kept
from tests.support import needs
from tests.support.apk.secret_service import secret_service
from tests.support.e2e.every_runtime import QUICK
from tests.support.models import onnx_graph, onnx_model
from tests.support.phone.choice import art_or_robolectric
from tests.support.phone.libraries import runtime_tables
from tests.support.rehearsal.appcenter import AppCenterRehearsal

RELEASES = ("561b654", "d048c99")
# Wide enough for a busy test machine, and far below the slow-downs that are planted.
WIDE = "[gate]\ntolerance_percent = 150\nlimit_percent = 300\nhistory_limit_percent = 300\nmemory_noise_mb = 500\n"


@dataclass(frozen=True)
class Release:
    commit: str
    env: dict
    """The variables with which Python finds it in place of today's code."""

    @property
    def records_work(self):
        return self.commit != "561b654"


@pytest.fixture(scope="module", params=RELEASES)
def release(request, tmp_path_factory):
    needs.programs("git")
    commit, folder = request.param, tmp_path_factory.mktemp("release")
    archive = folder / "release.zip"
    if subprocess.run(["git", "archive", "-o", archive, commit], cwd=needs.ROOT, capture_output=True).returncode:
        pytest.skip(f"needs a clone that has the commit {commit}")
    options = ["--quiet", "--no-index", "--no-deps", "--no-build-isolation", "--target", folder / "installed"]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, archive], check=True, capture_output=True)
    return Release(commit, {"PYTHONPATH": str(folder / "installed")})


def printed(*arguments, env):
    done = subprocess.run([sys.executable, *arguments], env=os.environ | env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def leaves(schema, definitions, path=""):
    """Every key of a JSON Schema, and every value of a choice, by its path."""
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]] | schema
    yield from (f"{path} = {choice}" for choice in schema.get("enum", ()))
    if isinstance(schema.get("default"), int | float | str):
        yield f"{path} is {schema['default']} by default"
    for key, inner in schema.get("properties", {}).items():
        yield f"{path}.{key}"
        yield from leaves(inner, definitions, f"{path}.{key}")
    for inner in (schema.get("items"), schema.get("additionalProperties"), *schema.get("anyOf", ())):
        if isinstance(inner, dict):
            yield from leaves(inner, definitions, path)


def test_its_flags_and_python_names_all_remain(release, project):
    assert release.env["PYTHONPATH"] in printed("-c", "import dgcloud; print(dgcloud.__file__)", env=release.env)
    script = shutil.copy(needs.SUPPORT / "e2e/interface.py", project)
    then, now = (set(printed(script, env=env).splitlines()) for env in (release.env, {}))
    assert {
        "dgcloud submit --against required=False",
        "dgcloud submit --devices repeatable",
        "api.Result.label",
    } <= then
    assert then - now == set()


@pytest.mark.parametrize("name", ["dgcloud.schema.json", "results.schema.json"])
def test_its_configuration_keys_and_json_keys_all_remain(release, name):
    command = ["git", "show", f"{release.commit}:docs/{name}"]
    shown = subprocess.run(command, cwd=needs.ROOT, capture_output=True, check=True)
    schemas = json.loads(shown.stdout), json.loads((needs.ROOT / "docs" / name).read_bytes())
    then, now = (set(leaves(schema, schema["$defs"])) for schema in schemas)
    assert len(then) > 100
    assert then - now == set()


def test_its_runs_and_pin_are_opened_and_judged_by_their_work(release, cli_process, project):
    def configure(rows):
        entry = f'[[models]]\nfile = "net.onnx"\ninputs.x.shape = [{rows}, 128]\n'
        (project / "dgcloud.toml").write_text(entry + QUICK.replace("20", "7") + WIDE)  # Too few to show drift.

    def gate(*arguments):
        done = cli_process(*arguments, "--json")
        document = json.loads(done.stdout)
        return done.returncode, document.get("gate", document)

    onnx_model(project / "net.onnx", width=128, rows="rows")
    configure(rows=64)
    stored = [json.loads(cli_process("submit", "--json", env=release.env).stdout) for _ in range(5)]
    assert ("work" in stored[0]["results"][0]) == release.records_work
    assert cli_process("baseline", "accept", "--last", 5, env=release.env).returncode == 0
    pin = json.loads((project / "dgcloud-baseline.json").read_bytes())

    assert kept(pin, json.loads(cli_process("baseline", "show", "--json").stdout))
    for results in stored:
        opened = json.loads(cli_process("report", results["run_id"], "--json").stdout)
        assert kept(results, opened)
        assert opened["results"][0]["work"]["inputs"]["x"]["shape"] == [64, 128]
    assert gate("gate")[0] == 0

    configure(rows=8)
    code, verdict = gate("submit", "--gate")
    assert code == 5
    assert "input 'x' float32 [64, 128] -> float32 [8, 128]" in verdict["summary"]

    # With the runs gone, the first release's pin cannot say what work it holds. It is still compared.
    shutil.rmtree(project / ".dgcloud")
    configure(rows=64)
    onnx_model(project / "net.onnx", width=128, rows="rows", layers=200)
    code, verdict = gate("submit", "--gate")
    assert code != 0
    assert verdict["cells"][0]["change"]["percent"] > 300
    is_work_unknown = "not recorded for all of the pinned baseline" in " ".join(verdict["notes"])
    assert is_work_unknown != release.records_work


def slower_than_its_baseline(project, tables=""):
    """Its layers share one weight, so that it is no larger."""
    tensor, weights = ("float32", [64, 128]), {"w": np.eye(128, dtype=np.float32)}
    for name, layers in (("old", 1), ("net", 24)):
        names = ["x", *(f"h{layer}" for layer in range(1, layers)), "y"]
        nodes = [("MatMul", [before, "w"], [after]) for before, after in itertools.pairwise(names)]
        onnx_graph(project / f"{name}.onnx", nodes, {"x": tensor}, {"y": tensor}, weights)
    entry = '[[models]]\nfile = "net.onnx"\nbaseline = "old.onnx"\ntiming.paired_blocks = 6\n'
    (project / "dgcloud.toml").write_text("\n".join([entry, QUICK, WIDE, tables]))


def assert_judged_without_a_confirming_job(done):
    assert done.returncode == 5, done.stdout + done.stderr
    results = json.loads(done.stdout)
    change = results["gate"]["cells"][0]["change"]
    assert (change["jobs"], change["percent"] > 300) == (1, True)
    assert results["results"][0]["work"]["inputs"]["x"]["shape"] == [64, 128]
    (warning,) = results["warnings"]
    assert warning.startswith("Did not start the confirming jobs")
    assert "Submit it again" in warning


def test_a_job_that_it_detached_on_the_host_is_collected_and_judged(release, cli_process, project):
    slower_than_its_baseline(project)
    assert cli_process("submit", "--gate", "--detach", env=release.env).returncode == 0
    assert_judged_without_a_confirming_job(cli_process("resume", "--json"))


def test_a_job_that_it_was_starting_on_the_host_is_stopped(release, cli, cli_process, project):
    onnx_model(project / "net.onnx")
    (project / "dgcloud.toml").write_text('[[models]]\nfile = "net.onnx"\n[timing]\nmin_secs = 600\nmax_secs = 600\n')
    for command, code in (("resume", 4), ("cancel", 0)):
        assert cli_process("submit", "--detach", env=release.env).returncode == 0
        path = max(project.glob(".dgcloud/runs/*/journal.json"))
        journal = json.loads(path.read_bytes())
        journal["jobs"][0]["state"] = "starting"  # As after a SIGKILL.
        path.write_text(json.dumps(journal))
        assert cli(command).returncode == code
        assert Worker(path.parent / "logs/j1/worker").ending().outcome == "cancelled"


@pytest.mark.android
def test_its_key_opens_and_its_token_collects_a_job_that_it_detached_on_a_farm(release, cli_process, project):
    needs.programs("gcc", "apksigner")
    with secret_service() as keyring, AppCenterRehearsal(art_or_robolectric(), verify=True) as farm:
        slower_than_its_baseline(project, f"{farm.config_toml(1)}\n{runtime_tables()}")
        today = keyring | {"DGCLOUD_APPCENTER_ENDPOINT": farm.url}
        then = today | release.env
        assert cli_process("keystore", "create", env=then).returncode == 0
        assert cli_process("auth", "login", "appcenter", env=then, input=farm.token).returncode == 0
        keys = [json.loads(cli_process("keystore", "show", "--json", env=env).stdout) for env in (then, today)]
        assert kept(*keys)
        done = cli_process("submit", "--devices", "pixel-set", "--gate", "--detach", env=then)
        assert done.returncode == 0, done.stderr

        assert_judged_without_a_confirming_job(cli_process("resume", "--json", env=today))
        assert len(farm.jobs) == 1
