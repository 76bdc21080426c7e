"""The last release, installed from git, beside today's code."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests import needs
from tests.apk.secret_service import secret_service
from tests.e2e.every_runtime import QUICK
from tests.e2e.test_stored import kept
from tests.models import onnx_model
from tests.phone.libraries import runtime_tables
from tests.phone.robolectric import RealPhone
from tests.rehearsal.appcenter import AppCenterRehearsal

RELEASE = "561b654"
# Wide enough for a busy test machine, and far below the slow-downs that are planted.
WIDE = "[gate]\ntolerance_percent = 150\nlimit_percent = 300\nhistory_limit_percent = 300\nmemory_noise_mb = 500\n"


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """The variables with which Python finds the release in place of today's code."""
    needs.programs("git")
    folder = tmp_path_factory.mktemp("release")
    archive = folder / "release.zip"
    if subprocess.run(["git", "archive", "-o", archive, RELEASE], cwd=needs.ROOT, capture_output=True).returncode:
        pytest.skip(f"needs a clone that has the commit {RELEASE}")
    options = ["--quiet", "--no-index", "--no-deps", "--no-build-isolation", "--target", folder / "installed"]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, archive], check=True, capture_output=True)
    return {"PYTHONPATH": str(folder / "installed")}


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
    assert release["PYTHONPATH"] in printed("-c", "import dgcloud; print(dgcloud.__file__)", env=release)
    script = shutil.copy(Path(__file__).with_name("interface.py"), project)
    then, now = (set(printed(script, env=env).splitlines()) for env in (release, {}))
    assert {
        "dgcloud submit --against required=False",
        "dgcloud submit --devices repeatable",
        "api.Result.label",
    } <= then
    assert then - now == set()


@pytest.mark.parametrize("name", ["dgcloud.schema.json", "results.schema.json"])
def test_its_configuration_keys_and_json_keys_all_remain(release, name):
    shown = subprocess.run(["git", "show", f"{RELEASE}:docs/{name}"], cwd=needs.ROOT, capture_output=True, check=True)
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
    stored = [json.loads(cli_process("submit", "--json", env=release).stdout) for _ in range(5)]
    assert "work" not in stored[0]["results"][0]
    assert cli_process("baseline", "accept", "--last", 5, env=release).returncode == 0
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

    # With the runs gone, the pin cannot say what work it holds. It is still compared.
    shutil.rmtree(project / ".dgcloud")
    configure(rows=64)
    onnx_model(project / "net.onnx", width=128, rows="rows", layers=200)
    code, verdict = gate("submit", "--gate")
    assert code != 0
    assert verdict["cells"][0]["change"]["percent"] > 300
    assert "not recorded for all of the pinned baseline" in " ".join(verdict["notes"])


def slower_than_its_baseline(project, tables=""):
    onnx_model(project / "old.onnx", rows=64, width=128, layers=2)
    onnx_model(project / "net.onnx", rows=64, width=128, layers=60)
    entry = '[[models]]\nfile = "net.onnx"\nbaseline = "old.onnx"\ntiming.paired_blocks = 6\n'
    (project / "dgcloud.toml").write_text("\n".join([entry, QUICK, WIDE, tables]))


def assert_blamed_after_three_jobs(done):
    assert done.returncode == 1, done.stdout + done.stderr
    results = json.loads(done.stdout)
    assert results["gate"]["cells"][0]["change"]["jobs"] == 3
    assert results["results"][0]["work"]["inputs"]["x"]["shape"] == [64, 128]
    # The release compared only the first step, and did not count; today's harness does.
    assert [pairs["compared_steps"] for pairs in results["results"][0]["pairs"]] == [None, 1, 1]


def test_a_job_that_it_detached_on_the_host_is_resumed_and_confirmed(release, cli_process, project):
    slower_than_its_baseline(project)
    assert cli_process("submit", "--gate", "--detach", env=release).returncode == 0
    assert_blamed_after_three_jobs(cli_process("resume", "--json"))


@pytest.mark.android
def test_its_key_and_token_finish_a_job_that_it_detached_on_a_farm(release, cli_process, project):
    needs.programs("gcc", "apksigner")
    with secret_service() as keyring, AppCenterRehearsal(RealPhone(), verify=True) as farm:
        slower_than_its_baseline(project, f"{farm.config_toml(1)}\n{runtime_tables()}")
        today = keyring | {"DGCLOUD_APPCENTER_ENDPOINT": farm.url}
        then = today | release
        assert cli_process("keystore", "create", env=then).returncode == 0
        assert cli_process("auth", "login", "appcenter", env=then, input=farm.token).returncode == 0
        keys = [json.loads(cli_process("keystore", "show", "--json", env=env).stdout) for env in (then, today)]
        assert kept(*keys)
        done = cli_process("submit", "--devices", "pixel-set", "--gate", "--detach", env=then)
        assert done.returncode == 0, done.stderr

        # As on another CI runner: the APKs are gone, so today's harness is packed with the release's plan.
        (journal,) = project.glob(".dgcloud/runs/*/journal.json")
        shutil.rmtree(Path(json.loads(journal.read_bytes())["targets"][0]["apks"]["onnx"]["test"]["path"]).parent)
        done = cli_process("resume", "--json", env=today)
        assert_blamed_after_three_jobs(done)
        assert "throwaway" not in done.stderr
        assert len(farm.jobs) == 3
