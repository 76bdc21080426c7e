"""The adb farm, with the real adb program and stand-in phones."""

import os
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from dgcloud.errors import InfrastructureError, UsageError
from dgcloud.farms.adb.program import Adb
from dgcloud.farms.adb.session import Session
from dgcloud.farms.adb.settings import AdbSettings
from dgcloud.farms.settings import DeviceSet
from dgcloud.schema.apks import APP_PACKAGE, RECORDS_FILE, TEST_PACKAGE, ApkSet
from tests.support.farms.bench import Bench, EchoPhone, apk, text_of
from tests.support.farms.project import Project
from tests.support.models import onnx_model
from tests.support.phone.assets import PLAN_ASSET
from tests.support.phone.scripted import ScriptedPhone
from tests.support.rehearsal.adbd import AdbRehearsal, wait_until
from tests.support.rehearsal.adbd_android import RECORDS_PATH

EVERY_PHONE = DeviceSet(farm="adb")
PLAY_STORE = "com.android.vending"


@pytest.fixture
def rehearsal():
    with AdbRehearsal(EchoPhone()) as attached:
        yield attached


@pytest.fixture
def new_bench(rehearsal, tmp_path_factory):
    benches = []

    def make(devices=1, **options):
        bench = Bench(rehearsal, tmp_path_factory.mktemp("a folder"), devices, **options)
        bench.apks = ApkSet(app=bench.apks.app, test=apk(bench.apks.test.path, PLAN_ASSET.encode() * 20_000))
        benches.append(bench)
        return bench

    yield make
    for bench in benches:
        if (bench.folder / "logs").exists():
            bench.cancel()


def finish(bench):
    bench.start()
    wait_until(lambda: bench.poll().phase == "ended")
    return bench.collect()


def hold(bench):
    """Starts the job, and returns while every phone is in the middle of it."""
    bench.rehearsal.stuck = True
    bench.start()
    wait_until(lambda: all(phone.running for phone in bench.rehearsal.phones))


def test_every_attached_phone_is_described(rehearsal, new_bench):
    farm = new_bench(2).farm
    pixel, emulator = rehearsal.phones
    emulator.properties |= {"ro.boot.qemu": 1, "ro.product.cpu.abilist": "x86_64"}
    found = {device.id: device for device in farm.resolve(EVERY_PHONE)}
    assert {serial: (device.name, device.sdk, device.abis, device.virtual) for serial, device in found.items()} == {
        pixel.serial: ("Pixel 8", 34, ["arm64-v8a", "armeabi-v7a"], False),
        emulator.serial: ("Pixel 9", 35, ["x86_64"], True),
    }
    assert "emulator" in found[emulator.serial].warnings[0]


def test_a_phone_that_cannot_be_used_is_explained_and_never_dropped(rehearsal, new_bench):
    bench = new_bench(2)
    good, offline, locked = *rehearsal.phones, rehearsal.attach(authorised=False)
    offline.unplug()
    wait_until(lambda: "offline" in rehearsal.adb("devices"))
    reasons = {device.id: device.unavailable for device in bench.farm.catalogue()}
    assert reasons[good.serial] is None
    assert "offline" in reasons[offline.serial] and "USB debugging" in reasons[locked.serial]
    with pytest.raises(InfrastructureError) as refused:
        bench.farm.resolve(EVERY_PHONE)
    assert offline.serial in refused.value.cause and locked.serial in refused.value.cause
    assert [device.id for device in bench.farm.resolve(DeviceSet(farm="adb", devices=[good.serial]))] == [good.serial]


def test_an_absent_phone_is_never_replaced_by_another(rehearsal, new_bench):
    farm = new_bench(0).farm
    with pytest.raises(InfrastructureError, match="No phone is attached"):
        farm.resolve(EVERY_PHONE)
    serial = rehearsal.attach().serial
    with pytest.raises(UsageError, match=f"Did you mean '{serial}'"):
        farm.resolve(DeviceSet(farm="adb", devices=[serial + "0"]))


def test_phones_run_at_once_and_are_left_clean(rehearsal, new_bench):
    bench = new_bench(2)
    hold(bench)
    assert bench.poll().phase == "running"
    bench.new_process()
    rehearsal.stuck = False
    executions = finish(bench)
    assert len(rehearsal.executions) == 2
    for phone, execution in zip(rehearsal.phones, executions, strict=True):
        assert (execution.device_id, execution.outcome) == (phone.serial, "passed")
        assert [path.name for path in execution.files] == ["logcat.txt", "instrumentation.txt", RECORDS_FILE]
        for path in execution.files:
            assert f"{phone.model.name} ran" in path.read_text(encoding="utf-8")
            assert ":" not in path.relative_to(bench.job.folder).as_posix()
        assert phone.awake and not phone.installed


def test_arguments_reach_the_harness_as_text(rehearsal, new_bench):
    bench, hostile = new_bench(), "a b; reboot 'c' \"d\" $(id) `id` * é"
    bench.change_job(arguments={"run": hostile})
    finish(bench)
    assert rehearsal.jobs[0].arguments["run"] == hostile


@pytest.mark.parametrize("can_clear_log", [True, False])
def test_nothing_of_an_earlier_run_is_collected(rehearsal, new_bench, can_clear_log):
    bench = new_bench(settings={"uninstall": False})
    (phone,) = rehearsal.phones
    phone.can_clear_log, phone.files[RECORDS_PATH] = can_clear_log, b"an earlier run"
    phone.log.append("12-01 09:00:00.000  1  1 I DGCLOUD : an earlier run\n")
    rehearsal.phone = None
    (execution,) = finish(bench)
    assert "an earlier run" not in text_of(execution) and "dgcloud-adb" in text_of(execution)
    assert set(phone.installed) == {APP_PACKAGE, TEST_PACKAGE}


def test_a_leftover_with_another_key_is_replaced_and_a_full_phone_spoils_only_itself(rehearsal, new_bench):
    bench = new_bench(2)
    rehearsal.phones[0].foreign = {APP_PACKAGE, TEST_PACKAGE}
    rehearsal.phones[1].refusal = "INSTALL_FAILED_INSUFFICIENT_STORAGE"
    replaced, full = finish(bench)
    assert (replaced.outcome, full.outcome) == ("passed", "infrastructure")
    assert "INSTALL_FAILED_INSUFFICIENT_STORAGE" in full.detail and "Free some storage" in full.detail


@pytest.mark.parametrize(
    ("trouble", "remedy", "tries"),
    [
        ({"full": True}, "Free some storage", 1),
        ({"refusal": "INSTALL_FAILED_NO_MATCHING_ABIS: Failed to extract native libraries"}, "`abis`", 1),
        ({"refusal": "INSTALL_FAILED_INTERNAL_ERROR: Session relinquished"}, "repeats the attempt", 3),
    ],
)
def test_a_refusal_that_only_the_user_can_mend_gets_one_try(rehearsal, project, trouble, remedy, tries):
    phone = rehearsal.attach()
    vars(phone).update(trouble)
    model = onnx_model(project / "model.onnx")
    ending = Project(project, rehearsal, model, devices=1).submit()
    assert ending.code == 3 and remedy in ending.results.results[0].error
    assert len([words for words in phone.commands if "install" in words]) == tries


def test_a_phone_that_refuses_costs_the_others_no_follow_up(rehearsal, project):
    rehearsal.phone = ScriptedPhone()
    rehearsal.attach().full = True
    rehearsal.broken["Pixel 9"] = 1
    ending = Project(project, rehearsal, onnx_model(project / "model.onnx")).submit()
    assert [(result.status, len(result.attempts)) for result in ending.results.results] == [("missing", 1), ("ok", 2)]


def attach_again(rehearsal, phone):
    """A second connection to the same phone."""
    twin = rehearsal.attach(phone.model)
    twin.properties, twin.boot_id = phone.properties, phone.boot_id
    return twin


def test_a_phone_on_both_cable_and_wifi_is_one_device(rehearsal, new_bench):
    bench = new_bench(0)
    wifi = rehearsal.attach()
    cable = attach_again(rehearsal, wifi)
    cable.properties["ro.serialno"] = cable.serial  # On USB, adb knows a phone by its own serial number.
    both = DeviceSet(farm="adb", devices=[wifi.serial, cable.serial])
    for devices in (bench.farm.catalogue(), bench.farm.resolve(EVERY_PHONE), bench.farm.resolve(both)):
        assert [device.id for device in devices] == [cable.serial]
        assert wifi.serial in devices[0].warnings[0]
    assert [device.id for device in bench.farm.resolve(DeviceSet(farm="adb", devices=[wifi.serial]))] == [wifi.serial]


def test_two_phones_that_left_the_factory_with_one_serial_number_stay_two(rehearsal, new_bench):
    farm = new_bench(2).farm
    for phone in rehearsal.phones:
        phone.properties["ro.serialno"] = "0123456789ABCDEF"
    assert len(farm.resolve(EVERY_PHONE)) == 2


@pytest.mark.parametrize("user", ["0", "10"])
def test_a_phone_that_is_locked_since_its_reboot_is_refused_before_the_build(rehearsal, new_bench, user):
    farm = new_bench().farm
    (phone,) = rehearsal.phones
    phone.user, phone.user_state = user, "RUNNING_LOCKED"
    with pytest.raises(InfrastructureError, match="Unlock it"):
        farm.resolve(EVERY_PHONE)


def test_a_phone_that_reboots_while_its_job_waits_is_not_tried(rehearsal, new_bench):
    bench = new_bench()
    bench.change_job(timeout_secs=5)
    (phone,) = rehearsal.phones
    phone.user_state = "RUNNING_LOCKED"
    (execution,) = finish(bench)
    assert execution.outcome == "infrastructure" and "Unlock it" in execution.detail
    assert "Unlock it" in bench.poll().rejected[phone.serial]
    assert not rehearsal.uploads


def test_a_phone_that_would_show_the_models_to_play_protect_is_refused_before_the_build(rehearsal, new_bench):
    farm = new_bench().farm
    (phone,) = rehearsal.phones
    for verifier, setting, restrictions, remedy in [
        (PLAY_STORE, "null", [], "Verify apps over USB"),
        (PLAY_STORE, "1", [], f"adb -s {phone.serial} shell settings put global verifier_verify_adb_installs 0"),
        (PLAY_STORE, "0", ["ensure_verify_apps"], "administrator"),
    ]:
        phone.verifier, phone.verifies_adb_installs, phone.restrictions = verifier, setting, restrictions
        with pytest.raises(InfrastructureError, match=f"with your models.*{remedy}.*allow_play_protect"):
            farm.resolve(EVERY_PHONE)
    phone.restrictions = []
    assert [device.warnings for device in farm.resolve(EVERY_PHONE)] == [[]]


@pytest.mark.parametrize("allowed", [False, True])
def test_play_protect_gets_the_apks_only_with_consent_even_if_it_came_on_later(rehearsal, new_bench, allowed):
    bench = new_bench(settings={"allow_play_protect": allowed})
    (phone,) = rehearsal.phones
    assert bench.job.devices[0].warnings == []
    phone.verifier = PLAY_STORE
    assert finish(bench)[0].outcome == ("passed" if allowed else "infrastructure")
    assert bool(rehearsal.uploads) is allowed
    assert bool(bench.poll().rejected) is not allowed
    if allowed:
        assert "to Google" in bench.farm.resolve(EVERY_PHONE)[0].warnings[0]


def test_an_install_that_waits_on_a_question_is_not_tried_again(rehearsal, tmp_path, monkeypatch):
    monkeypatch.setattr("dgcloud.farms.adb.installing._BASE_SECS", 0.3)
    phone = rehearsal.attach()
    phone.unanswered = True
    session = Session(Adb("adb", os.environ | rehearsal.variables(), phone.serial), tmp_path, AdbSettings())
    app = apk(tmp_path / "app.apk", b"app").path
    session.run(app, app, [], {}, timeout_secs=60, first_output_secs=60)
    assert "question on its screen" in session.refusal


def test_a_phone_that_cannot_say_whether_it_is_locked_is_used(rehearsal, new_bench):
    bench = new_bench()
    rehearsal.phones[0].user_state = None
    assert finish(bench)[0].outcome == "passed"


def test_a_benchmark_that_prints_nothing_at_first_is_stopped_early(rehearsal, new_bench, monkeypatch):
    monkeypatch.setattr("dgcloud.farms.adb.farm.FIRST_OUTPUT_SECS", 0.5)
    bench = new_bench()
    rehearsal.phones[0].mute = True
    (execution,) = finish(bench)
    assert execution.outcome == "infrastructure" and "printed nothing in its first 0.5 s" in execution.detail
    assert not rehearsal.phones[0].running


class AdbThatAwaitsOutput(Adb):
    """Returns from starting a benchmark only once that has printed, so no limit can run out before."""

    def stream(self, words, path):
        process = super().stream(words, path)
        if "instrument" in words:
            wait_until(path.read_bytes)
        return process


def test_a_benchmark_that_has_printed_gets_its_whole_time(rehearsal, new_bench, tmp_path):
    apks = new_bench().apks
    rehearsal.stuck = True
    adb = AdbThatAwaitsOutput("adb", os.environ | rehearsal.variables(), rehearsal.phones[0].serial)
    session = Session(adb, tmp_path, AdbSettings())
    session.run(apks.app.path, apks.test.path, [], {"run": "j1"}, timeout_secs=0.5, first_output_secs=0.1)
    assert session.ending[0] == "timed_out"


@pytest.mark.parametrize("system", ["ro.miui.ui.version.name", "ro.mi.os.version.name"])
def test_on_xiaomis_systems_the_app_is_allowed_to_open_its_window(rehearsal, new_bench, system):
    bench = new_bench(2)
    for phone in rehearsal.phones:
        phone.properties[system] = "V816"
    rehearsal.phones[1].shell_may_set_ops = False
    allowed, refused = finish(bench)
    assert (allowed.outcome, allowed.detail) == ("passed", None)
    assert refused.outcome == "failed" and "USB debugging (Security settings)" in refused.detail


def test_a_phone_unplugged_in_the_middle_spoils_only_itself(rehearsal, new_bench):
    bench = new_bench(2)
    hold(bench)
    rehearsal.phones[0].unplug()
    rehearsal.adb("disconnect", rehearsal.phones[0].serial)
    rehearsal.stuck = False
    lost, kept = finish(bench)
    assert (lost.outcome, kept.outcome) == ("infrastructure", "passed")
    assert "The phone was lost" in lost.detail


def test_a_benchmark_that_hangs_is_stopped(rehearsal, new_bench):
    bench = new_bench()
    bench.change_job(timeout_secs=1)
    rehearsal.stuck = True
    (execution,) = finish(bench)
    assert (execution.outcome, execution.detail) == ("timed_out", "The benchmark was stopped at its limit of 1 s.")
    assert not rehearsal.phones[0].running


def test_a_phone_takes_one_job_at_a_time_and_cancelling_stops_only_that_job(rehearsal, new_bench):
    first, second, third = new_bench(), new_bench(), new_bench()
    (phone,) = rehearsal.phones
    hold(first)
    for waiting in (second, third):
        waiting.start()
        assert (waiting.poll().phase, waiting.poll().devices) == ("queued", {phone.serial: "waiting for the phone"})
    second.cancel()
    assert phone.running and second.collect()[0].outcome == "cancelled"
    first.cancel()
    wait_until(lambda: len(rehearsal.executions) == 2)
    rehearsal.stuck = False
    assert (first.collect()[0].outcome, finish(third)[0].outcome) == ("cancelled", "passed")


def test_cancelling_from_another_process_stops_and_removes_the_benchmark(rehearsal, new_bench):
    bench = new_bench()
    hold(bench)
    bench.new_process()
    bench.cancel()
    assert not rehearsal.phones[0].running and not rehearsal.phones[0].installed
    assert bench.poll().phase == "ended"


def test_a_dead_worker_is_not_blamed_on_the_model(rehearsal, new_bench):
    bench = new_bench()
    hold(bench)
    (worker,) = [child for child in psutil.Process().children() if _works_in(child, bench.folder)]
    for process in [*worker.children(), worker][::-1]:
        process.kill()
    (execution,) = finish(bench)
    assert execution.outcome == "infrastructure" and not rehearsal.phones[0].running


def test_a_finished_worker_that_left_no_ending_is_no_infrastructure_error(new_bench):
    bench = new_bench()
    finish(bench)
    (ending,) = bench.folder.rglob("session.json")
    ending.unlink()
    assert [execution.outcome for execution in bench.collect()] == ["unknown"]


def _works_in(process, folder):
    with suppress(psutil.Error):
        return any(Path(word).is_relative_to(folder) for word in process.cmdline())
    return False


def test_without_adb_the_advice_says_what_to_install(cli, project, monkeypatch):
    for name in ("PATH", "HOME", "USERPROFILE", "ANDROID_HOME", "ANDROID_SDK_ROOT"):
        monkeypatch.setitem(os.environ, name, str(project))
    done = cli("devices", "--farm", "adb")
    assert done.returncode == 3 and "platform-tools" in done.stderr
