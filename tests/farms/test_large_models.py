"""Models that travel beside the APK. DGCLOUD_MAX_APK_MIB makes small ones do so."""

import json
import os
import shlex
import zipfile
from contextlib import closing
from dataclasses import replace

import pytest

from dgcloud.apk import beside
from dgcloud.apk.packager import Order, Packager
from dgcloud.errors import UsageError
from dgcloud.progress import Progress
from dgcloud.schema.apks import BESIDE_FOLDER, ApkSet, BesideFile
from tests.support import needs
from tests.support.android import bench as android
from tests.support.android.libraries import android_settings
from tests.support.farms.bench import Bench, EchoPhone, apk
from tests.support.farms.project import Project, with_real_apks
from tests.support.models import onnx_model
from tests.support.phone.assets import PLAN_ASSET
from tests.support.phone.choice import art_or_robolectric
from tests.support.phone.libraries import runtime_tables
from tests.support.phone.replay import ReplayPhone
from tests.support.rehearsal.adbd import AdbRehearsal, wait_until
from tests.support.rehearsal.server import Response

WEIGHTS = "it's $(my) weights; é.bin"


@pytest.fixture
def open_project(project, open_rehearsal):
    def open_one(farm_name, model, phone=None, **options):
        return Project(project, open_rehearsal(farm_name, phone), model, devices=1, environ=os.environ, **options)

    return open_one


def packed_blobs(apk_path):
    with zipfile.ZipFile(apk_path) as archive:
        return {name.rpartition("/")[2] for name in archive.namelist() if name.startswith("assets/dgcloud/blobs/")}


@pytest.mark.android
@pytest.mark.parametrize("farm_name", ["firebase", "game-loop", "device-run", "aws", "adb"])
def test_a_model_and_its_external_data_are_sent_once_and_give_pythons_outputs(
    open_project, project, monkeypatch, farm_name
):
    needs.programs("java", "gcc")
    monkeypatch.setenv(beside.VARIABLE, "0")
    model = onnx_model(project / "model.onnx", external="weights.bin")
    run = open_project(farm_name, model, ReplayPhone(art_or_robolectric()), **with_real_apks())
    farm = run.rehearsal
    ending = run.submit()
    assert ending.code == 0, ending.text
    (result,) = ending.results.results
    assert result.accuracy.passed and result.accuracy.max_abs_error < 1e-5
    assert result.conditions.ram_bytes == 7_940_000_000
    model_hashes = {apk(path, path.read_bytes()).sha256 for path in (model, project / "weights.bin")}
    assert not model_hashes & packed_blobs(farm.jobs[0].test or farm.jobs[0].app)

    sent = farm.phones[0].storage.received if farm_name == "adb" else farm.uploads
    count = len(sent)
    assert run.submit().code == 0
    assert len(sent) == count > 0


@pytest.mark.android
def test_a_file_that_is_absent_short_or_changed_fails_its_own_model_alone(project):
    needs.programs("java", "gcc")
    names = ["whole", "absent", "short", "changed", "packed"]
    for seed, name in enumerate(names):
        onnx_model(project / name / "m.onnx", seed=seed, external=WEIGHTS, width=16 if name == "packed" else 64)
    bundle = android.plan(project, [{"name": name, "file": f"{name}/m.onnx"} for name in names])
    capacity = beside.Capacity(wanted_bytes=20_000)
    with Packager(Progress(), os.environ) as packager:
        (apks,) = packager.package([Order(bundle, android_settings("onnx", "x86_64"), [], capacity=capacity)])
    pushed = {file.phone_path: file.path for file in apks.beside}
    places = {each.name: f"{BESIDE_FOLDER}/{each.file.identity_sha256}/{WEIGHTS}" for each in bundle.plan.workloads}
    assert places["packed"] not in pushed
    del pushed[places["absent"]]
    for name, change in {"short": lambda old: old[:-1], "changed": lambda old: old[:-1] + b"\1"}.items():
        (project / name / "sent").write_bytes(change(pushed[places[name]].read_bytes()))
        pushed[places[name]] = project / name / "sent"

    output = art_or_robolectric().instrument(apks.app.path, apks.test.path, {}, pushed=pushed)
    cells = {cell.model: cell for cell in android.read_records(output.records_file, project).cells.values()}
    assert [cells[name].status for name in names] == ["ok", "failed", "failed", "failed", "ok"], cells["whole"].error
    for name, cause in {"absent": "did not arrive", "short": "bytes in place of", "changed": "is damaged"}.items():
        assert cause in cells[name].error and WEIGHTS in cells[name].error


@pytest.mark.android
def test_build_writes_the_models_and_the_commands_that_push_them(cli, project, monkeypatch):
    onnx_model(project / "model.onnx", external="weights.bin")
    (project / "dgcloud.toml").write_text(runtime_tables())
    builds = []
    for limit in ("", "0"):
        monkeypatch.setenv(beside.VARIABLE, limit)
        (build,) = json.loads(cli("build", "model.onnx", "--out", "out", "--json").stdout)["builds"]
        builds.append(build)
    assert builds[0]["beside"] == [] and builds[0]["test"]["sha256"] != builds[1]["test"]["sha256"]
    (push,) = [shlex.split(command) for command in builds[1]["commands"] if command.startswith("adb push")]
    assert (project / push[2] / "weights.bin").read_bytes() == (project / "weights.bin").read_bytes()


def test_only_the_largest_models_leave_and_a_plan_that_fits_stays_whole(project):
    for width in (16, 128, 64):
        onnx_model(project / f"{width}.onnx", width=width)
    plan = android.plan(project, [{"file": f"{width}.onnx"} for width in (16, 128, 64)]).plan
    small, large, middle = (workload.file for workload in plan.workloads)
    total_bytes = sum(blob.size_bytes for blob in plan.blobs())

    def leaving(wanted_bytes, **changes):
        return beside.choose(plan, beside.Capacity(wanted_bytes=wanted_bytes, **changes))

    assert leaving(total_bytes) == leaving(0, beside=None) == []
    assert leaving(total_bytes - 1) == [large]
    assert leaving(0) == [large, middle, small]
    with pytest.raises(UsageError, match="even with the models sent separately"):
        leaving(0, max_apk_bytes=100)


@pytest.mark.parametrize(
    ("farm_name", "size_bytes", "limit"),
    [
        ("appcenter", 5 * 10**8, "400.0 MB for one APK on appcenter"),
        ("browserstack", 3 * 10**9, "1,000.0 MB for one APK on browserstack"),
        ("aws", 5 * 10**9, "3,999.0 MB on aws"),
    ],
)
def test_a_farm_that_cannot_take_a_model_refuses_before_it_is_read(
    open_project, project, monkeypatch, farm_name, size_bytes, limit
):
    model = onnx_model(project / "model.onnx", external="weights.bin")
    os.truncate(project / "weights.bin", size_bytes)
    monkeypatch.setattr("dgcloud.schema.bundle.BlobStore.add_file", lambda *given: pytest.fail("it was copied"))
    run = open_project(farm_name, model)
    ending = run.submit()
    assert (ending.code, run.rehearsal.requests) == (2, [])
    assert limit in ending.text and "model.onnx" in ending.text


def test_a_dry_run_knows_how_many_files_device_run_takes(open_project, project, cli, monkeypatch):
    import onnx

    model = onnx_model(project / "model.onnx", layers=50)
    options = {"save_as_external_data": True, "all_tensors_to_one_file": False, "size_threshold": 0}
    onnx.save(onnx.load(model), model, **options)
    open_project("device-run", model)
    monkeypatch.setenv(beside.VARIABLE, "0")
    done = cli("submit", "--devices", "pixel-set", "--dry-run")
    assert done.returncode == 2
    assert "51 files" in done.stderr and "all_tensors_to_one_file" in done.stderr


@pytest.mark.parametrize("value", ["-1", "1901", "1.5", "9" * 5000])
def test_a_bad_threshold_is_refused(value):
    with pytest.raises(UsageError, match="from 0 to 1900"):
        beside.wanted_bytes({beside.VARIABLE: value})


def model_file(bench, identity, content):
    stored = apk(bench.folder / identity, content)
    return BesideFile(**dict(stored), place=f"{identity}/sub folder/{WEIGHTS}")


@pytest.mark.parametrize("cloud", ["firebase", "device-run", "aws"])
def test_a_cloud_farm_delivers_each_file_whole_through_a_broken_upload(open_bench, cloud):
    bench = open_bench(cloud, devices=1)
    files = [model_file(bench, "a", b"one" * 500_000), model_file(bench, "b", b"two")]
    bench.change_job(apks=bench.apks.model_copy(update={"beside": files}))
    broken = []

    def intercept(request, proceed):
        if len(request.body) >= files[0].size_bytes and not broken:
            broken.append(request)
            return Response(mishap="reset")
        return proceed()

    bench.rehearsal.intercept = intercept
    bench.run()
    assert broken
    assert {path: file.stem for path, file in bench.rehearsal.jobs[0].pushed.items()} == {
        file.phone_path: file.sha256 for file in files
    }
    assert not list(bench.folder.rglob("*.zip"))


class TestOnAdb:
    @pytest.fixture
    def bench(self, tmp_path):
        with AdbRehearsal(EchoPhone()) as rehearsal, closing(Bench(rehearsal, tmp_path, devices=1)) as bench:
            yield bench

    def run(self, bench, *files):
        apks = ApkSet(app=bench.apks.app, test=apk(bench.apks.test.path, PLAN_ASSET.encode()), beside=files)
        bench.job_number = getattr(bench, "job_number", 0) + 1
        job = replace(bench.job, apks=apks, folder=bench.folder / f"j{bench.job_number}")
        bench.farm.start(job, bench.ticket)
        wait_until(lambda: bench.farm.poll(job, bench.ticket).phase == "ended")
        return bench.farm.poll(job, bench.ticket)

    def test_a_damaged_copy_is_replaced_and_only_old_models_of_other_jobs_go(self, bench):
        phone, ours = bench.rehearsal.phones[0], model_file(bench, "ours", b"weights")
        phone.files |= {ours.phone_path: b"weighty", f"{BESIDE_FOLDER}/old/m": b"1", f"{BESIDE_FOLDER}/new/m": b"2"}
        phone.storage.old = {f"{BESIDE_FOLDER}/old", f"{BESIDE_FOLDER}/ours"}
        self.run(bench, ours)
        assert phone.files == {ours.phone_path: b"weights", f"{BESIDE_FOLDER}/new/m": b"2"}

    def test_a_full_phone_gives_up_other_models_and_is_then_refused(self, bench):
        phone, ours = bench.rehearsal.phones[0], model_file(bench, "ours", bytes(600))
        phone.files[f"{BESIDE_FOLDER}/new/m"], phone.storage.room_bytes = bytes(600), 1000
        assert not self.run(bench, ours).rejected
        assert list(phone.files) == [ours.phone_path]
        (reason,) = self.run(bench, ours, model_file(bench, "more", bytes(601))).rejected.values()
        assert "no room" in reason
        assert len(bench.rehearsal.executions) == 1
