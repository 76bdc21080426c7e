"""The whole path: real APKs, a real keyring, real HTTP, and the uploaded harness really executed."""

import json
import zipfile

import pytest

from tests.support import needs
from tests.support.apk.secret_service import secret_service
from tests.support.e2e.every_runtime import QUICK, write_suite
from tests.support.models import onnx_model
from tests.support.phone.choice import art_or_robolectric
from tests.support.phone.libraries import runtime_tables
from tests.support.phone.replay import ReplayPhone
from tests.support.rehearsal.appcenter import AppCenterRehearsal

pytestmark = pytest.mark.android
NO_SDK = {"ANDROID_HOME": "", "ANDROID_SDK_ROOT": ""}
# A machine that is busy with other tests cannot show that two times are equal.
ANY_LATENCY = "[gate]\ntolerance_percent = 1e4\nlimit_percent = 1e5\nhistory_limit_percent = 1e5\n"
NOISY_CHECKS = ("tail", "first_inference", "load_growth")


@pytest.fixture(autouse=True)
def tools():
    needs.programs("gcc", "apksigner")


def configure(project, farm, entries, devices=1):
    (project / "dgcloud.toml").write_text("\n".join([entries, QUICK, farm.config_toml(devices), runtime_tables()]))


def test_a_mixed_suite_is_one_command_and_every_output_equals_pythons(cli_process, project):
    needs.modules("torch", "ai_edge_litert")
    with secret_service() as keyring, AppCenterRehearsal(ReplayPhone(art_or_robolectric()), verify=True) as farm:
        write_suite(project, ["onnx", "litert", "pytorch"], f"{farm.config_toml(2)}\n{runtime_tables()}")
        env = keyring | NO_SDK | {"DGCLOUD_APPCENTER_ENDPOINT": farm.url}
        assert cli_process("keystore", "create", env=env).returncode == 0
        assert cli_process("auth", "login", "appcenter", env=env, input=farm.token).returncode == 0
        done = cli_process("submit", "--devices", "pixel-set", "--json", "--verbose", env=env)

    assert done.returncode == 0, done.stderr
    assert "throwaway" not in done.stderr
    results = json.loads(done.stdout)["results"]
    cells = [(runtime, device) for device in farm.device_ids(2) for runtime in ("onnx", "litert", "pytorch")]
    assert [(result["conditions"]["runtime"], result["device"]) for result in results] == cells
    for result in results:
        assert (result["conditions"]["harness"], result["latency_ms"]["count"]) == ("android", 20)
        assert result["accuracy"]["reference"] == "host"
        assert result["accuracy"]["max_abs_error"] < 1e-5
    written = [done.stdout.encode(), done.stderr.encode()]
    written += [path.read_bytes() for path in project.rglob("*") if path.is_file()]
    assert not any(secret.encode() in content for secret in farm.secrets for content in written)


def test_a_killed_process_loses_only_the_case_that_it_was_in(cli_process, project):
    onnx_model(project / "model.onnx")
    entries = "".join(f'[[models]]\nname = "m{n}"\nfile = "model.onnx"\n' for n in range(3))
    # Long enough that the kill lands inside the case.
    entries = entries.replace('name = "m1"', 'name = "m1"\ntiming.min_secs = 30')
    with AppCenterRehearsal(art_or_robolectric(kill_in_case=1)) as farm:
        configure(project, farm, entries)
        done = cli_process("submit", "--devices", "pixel-set", "--json", env=farm.environ)

    assert done.returncode == 4, done.stderr
    results = json.loads(done.stdout)["results"]
    assert [result["status"] for result in results] == ["ok", "failed", "ok"]
    assert "memory" in results[1]["error"]
    assert [job.arguments["cases"] for job in farm.jobs] == ["0-2", "2"]
    assert len(farm.uploads) == 2


def test_a_changed_model_starts_no_gradle_and_the_same_model_is_not_uploaded_again(cli_process, project):
    with AppCenterRehearsal() as farm:
        configure(project, farm, '[[models]]\nfile = "model.onnx"\n')
        uploads, logs = [], []
        for seed in (1, 2, 2):
            onnx_model(project / "model.onnx", seed=seed)
            done = cli_process("submit", "--devices", "pixel-set", "--detach", "--verbose", env=farm.environ)
            assert done.returncode == 0, done.stderr
            uploads.append(len(farm.uploads))
            logs.append(done.stderr)
    assert uploads == [2, 3, 3]
    assert "gradle" not in (logs[1] + logs[2]).lower()


def test_against_main_measures_whatever_a_branch_changed(cli_process, project, git):
    def entry(file, rows=32):
        return f'[[models]]\nfile = "{file}"\ninputs.x.shape = [{rows}, 256]\ngate.max_size_mb = 100\n'

    def gate():
        done = cli_process(
            "submit", "--devices", "pixel-set", "--gate", "--against", "main", "--json", env=farm.environ
        )
        results = json.loads(done.stdout)
        return done.returncode, results["results"][0], results["gate"]["cells"][0]

    shape = {"width": 256, "rows": "rows"}
    with AppCenterRehearsal(art_or_robolectric()) as farm:
        onnx_model(project / "net.onnx", layers=4, **shape)
        configure(project, farm, entry("net.onnx"))
        git.commit()

        git("switch", "-c", "renamed")
        git("rm", "net.onnx")
        onnx_model(project / "net-v2.onnx", layers=16, **shape)
        configure(project, farm, entry("net-v2.onnx"))
        git.commit()
        code, result, judged = gate()
        assert (code, result["conditions"]["harness"], result["baseline"]["model"]) == (1, "android", "net")
        assert judged["change"]["percent"] > 100

        git("switch", "-c", "enlarged", "main")
        configure(project, farm, entry("net.onnx", rows=128))
        git.commit()
        code, result, judged = gate()
        assert (code, result["work"]["outputs"]["y"]["shape"]) == (1, [128, 256])
        assert "input 'x' float32 [32, 256] -> float32 [128, 256]" in judged["checks"][0]["message"]

        git("switch", "-c", "retrained", "main")
        onnx_model(project / "net.onnx", layers=4, seed=1, **shape)
        configure(project, farm, ANY_LATENCY + entry("net.onnx"))
        git.commit()
        _, result, judged = gate()
        assert result["baseline"]["state"] == "paired"
        outcomes = {check["name"]: check["outcome"] for check in judged["checks"] if check["name"] not in NOISY_CHECKS}
        assert set(outcomes.values()) == {"pass"}, judged
        assert result["agreement"]["cosine"] < 0.5


def test_a_sweep_packs_its_model_once_and_the_harness_runs_every_size(cli_process, project):
    model = onnx_model(project / "model.onnx", rows="rows")
    with AppCenterRehearsal(art_or_robolectric()) as farm:
        configure(project, farm, '[[models]]\nfile = "model.onnx"\nitems = "rows"\n')
        done = cli_process("submit", "--devices", "pixel-set", "--sweep", "rows=2,64", "--json", env=farm.environ)

    assert done.returncode == 0, done.stderr
    for rows, result in zip((2, 64), json.loads(done.stdout)["results"], strict=True):
        assert result["sweep"] == {"model": "model", "sizes": {"rows": rows}}
        assert result["work"]["outputs"]["y"]["shape"] == [rows, 16]
        assert (result["accuracy"]["reference"], result["accuracy"]["passed"]) == ("host", True)
        assert result["metrics"]["items_per_sec"] == pytest.approx(1000 * rows / result["latency_ms"]["mean"])

    assert cli_process("build", "--sweep", "rows=2,64", "--out", "apks").returncode == 0
    with zipfile.ZipFile(project / "apks" / "onnx-androidTest.apk") as apk:
        assets = [apk.read(name) for name in apk.namelist() if name.startswith("assets/")]
    assert assets.count(model.read_bytes()) == 1
    assert any(b"model {rows=64}" in asset for asset in assets)
