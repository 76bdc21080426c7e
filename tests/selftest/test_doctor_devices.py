"""`dgcloud doctor --devices`."""

import json
import zipfile

import pytest

from dgcloud import api
from dgcloud.runs import services
from dgcloud.schema.records import Memory
from dgcloud.selftest.suite import LOADERS_MODEL, MODELS_FOLDER
from tests.support import needs
from tests.support.phone.choice import art_or_robolectric
from tests.support.phone.libraries import runtime_tables
from tests.support.phone.scripted import ScriptedPhone
from tests.support.rehearsal.firebase import FirebaseRehearsal
from tests.support.runs.fakes import MemoryFarm, quick_services

MIB = 1 << 20
GPU, LARGE, SMALL, LOADERS = 2, 5, 6, 7
"""Cases of the plan."""


def statuses(done):
    return {check["check"]: check["status"] for check in json.loads(done.stdout)["checks"]}


def test_the_models_that_ship_are_what_their_script_makes(tmp_path):
    needs.modules("ai_edge_litert")
    from tests.support.selftest.make_models import make_models

    make_models(tmp_path)
    made, shipped = ({file.name: file.read_bytes() for file in each.iterdir()} for each in (tmp_path, MODELS_FOLDER))
    assert made == shipped


def latencies(second_loader_ms):
    def latency_ms(device, model, side):
        if side == "baseline":
            return 5
        return second_loader_ms if model == LOADERS_MODEL else 38

    return latency_ms


def peak(size_mib, reset=True):
    return {"memory": Memory(peak_bytes=size_mib * MIB, peak_reset=reset)}


@pytest.fixture
def farm(project, monkeypatch):
    """A farm in memory whose phone is sound, for a test to spoil. This computer has no LiteRT."""
    phone = ScriptedPhone(latencies(second_loader_ms=5))
    phone.cell_changes = {LARGE: peak(97), SMALL: peak(33)}
    farm = MemoryFarm(phone)
    quick = quick_services(project / "apks", open_farm=lambda name, context: farm)
    for module in (services, api):
        monkeypatch.setattr(module, "Services", lambda *progress: quick)
    monkeypatch.setattr("dgcloud.suite.models.inspection.is_installed", lambda runtime: False)
    (project / "dgcloud.toml").write_text('[devices.set]\nfarm = "firebase"\ndevices = ["p1"]')
    return farm


def test_a_sound_device_passes_in_one_job_that_is_in_no_history(cli, farm):
    done = cli("doctor", "--devices", "set")
    assert (done.returncode, len(farm.jobs)) == (0, 1)
    assert "9 cells in 1 job: about" in done.stderr
    assert "8 times the work took 7." in done.stdout
    assert "There are no runs" in cli("report").stderr


@pytest.mark.parametrize(
    ("changes", "check"),
    [
        ({SMALL: peak(0)}, "memory"),
        ({SMALL: peak(32, reset=False)}, "memory"),
        ({0: {"accuracy": {"passed": False, "reference": "golden", "problem": "off"}}}, "accuracy"),
        ({GPU: {"accuracy": {"passed": False, "reference": "golden", "problem": "off"}}}, "gpu_default"),
        ({GPU: {"output_wait_ns": 50_000_000}}, "gpu_default"),
        ({GPU: {"status": "failed", "error": "It crashed."}}, "gpu_default"),
        ({LOADERS: {"status": "failed", "error": "dlopen failed"}}, "loaders"),
    ],
)
def test_each_fault_is_a_problem_of_its_own_check(cli, farm, changes, check):
    farm.phone.cell_changes |= changes
    done = cli("doctor", "--devices", "set", "--json")
    assert done.returncode == 3
    assert [name for name, status in statuses(done).items() if status == "problem"] == [check]


@pytest.mark.parametrize(
    ("second_loader_ms", "status"),
    [(5.05, "ok"), (5.15, "note"), (5.3, "problem"), (4.7, "problem")],
)
def test_a_library_that_clearly_differs_from_itself_is_a_problem(cli, farm, second_loader_ms, status):
    farm.phone.latency_ms = latencies(second_loader_ms)
    assert statuses(cli("doctor", "--devices", "set", "--json"))["loaders"] == status


@pytest.mark.parametrize(
    ("watts", "heavy_factor", "status"), [(None, 1, "note"), (6, 1, "ok"), (6, 0.2, "problem"), (0.01, 1, "note")]
)
def test_more_work_must_read_as_more_energy_on_a_phone_with_rails(cli, farm, watts, heavy_factor, status):
    farm.phone.working_watts, farm.phone.watts_factor = watts, {"candidate": heavy_factor}
    assert statuses(cli("doctor", "--devices", "set", "--json"))["energy"] == status


def test_a_clock_that_misses_the_work_and_a_lost_log_are_problems(cli, farm):
    farm.phone.latency_ms = 1
    checks = statuses(cli("doctor", "--devices", "set", "--json"))
    assert (checks["timing"], checks["gpu_default"], checks["logs"]) == ("problem", "note", "ok")
    farm.phone.empty_log = True
    assert statuses(cli("doctor", "--devices", "set", "--json"))["logs"] == "problem"


def test_nothing_is_sent_on_a_dry_run_over_budget_or_without_a_yes(cli, farm, project, monkeypatch):
    assert "Nothing was built or sent" in cli("doctor", "--devices", "set", "--dry-run").stdout
    monkeypatch.setattr("dgcloud.cli.asking.confirmed", lambda question: False)
    assert cli("doctor", "--devices", "set").returncode == 2
    with (project / "dgcloud.toml").open("a") as config:
        config.write("\n[budget]\nmax_device_minutes = 0")
    assert "over budget" in cli("doctor", "--devices", "set").stderr
    assert not farm.jobs


@pytest.fixture
def cut_off(cli, farm, project, monkeypatch):
    """The id of a self-test whose job is on the farm, and whose process has gone."""

    class Killed(BaseException):
        """Unlike a signal, it leaves the job running."""

    def killed(job, ticket):
        raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(farm, "poll", killed)
        cli("doctor", "--devices", "set")
    (run,) = (project / ".dgcloud/doctor/.dgcloud/runs").glob("2*")
    return run.name


@pytest.mark.parametrize("named", [True, False])
def test_resuming_it_makes_the_checks_and_the_bundle(cli, farm, project, request, named):
    farm.phone.cell_changes[SMALL] = peak(0)
    run_id = request.getfixturevalue("cut_off")
    run = [run_id] if named else []
    assert cli("status", *run).returncode == 0
    done = cli("resume", *run, "--json")
    assert (done.returncode, statuses(done)["memory"], len(farm.jobs)) == (3, "problem", 1)
    assert (project / ".dgcloud/doctor/dgcloud-doctor.zip").exists()
    assert "There are no runs" in cli("status").stderr


def test_a_script_finds_it_too(farm, cut_off, project):
    assert api.status(project=project).run_id == cut_off
    assert api.resume(cut_off[:-3], project=project).complete
    assert (api.cancel(cut_off, project=project).state, len(farm.jobs)) == ("finished", 1)


def test_another_is_refused_until_it_is_finished_or_cancelled(cli, farm, cut_off):
    refused = cli("doctor", "--devices", "set")
    assert (refused.returncode, len(farm.jobs)) == (2, 1)
    assert f"dgcloud resume {cut_off}" in refused.stderr
    assert cut_off in cli("cancel").stdout
    assert (cli("doctor", "--devices", "set").returncode, len(farm.jobs)) == (0, 2)


@pytest.mark.android
def test_the_real_apk_holds_on_a_gpu_and_its_bundle_has_no_secret(cli_process, project):
    with FirebaseRehearsal(art_or_robolectric(gpu="opencl")) as farm:
        (project / "dgcloud.toml").write_text(f"{farm.config_toml(1)}\n{runtime_tables()}")
        done = cli_process("doctor", "--devices", "pixel-set", "--json", env=farm.environ)

    checks = statuses(done)
    assert checks.pop("npu") == checks.pop("gpu_fp16") == checks.pop("energy") == "note"
    assert checks.pop("clocks") != "problem"  # A virtual machine has no clock ceilings to read.
    code = 3 if checks.pop("loaders") == "problem" else 0  # A busy computer cannot be held to 2%.
    assert (done.returncode, set(checks.values()), len(farm.jobs)) == (code, {"ok"}, 1), done.stdout
    with zipfile.ZipFile(json.loads(done.stdout)["bundle"]) as bundle:
        content = b"".join(map(bundle.read, bundle.namelist()))
        *plain, loaders, _ = json.loads(bundle.read("results.json"))["results"]
    assert not any(result["library"] for result in plain)
    assert loaders["library"]["mapped_files"] and loaders["pairs"][0]["baseline_library"]["mapped_files"]
    assert b"DGCLOUD1" in content
    assert not any(secret.encode() in content for secret in (*farm.secrets, str(project)))
