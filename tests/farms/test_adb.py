"""The adb farm, with the real adb program and stand-in phones."""

import os
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from dgcloud.errors import InfrastructureError, UsageError
from dgcloud.farms.settings import DeviceSet
from dgcloud.schema.apks import APP_PACKAGE, RECORDS_FILE, TEST_PACKAGE, ApkSet
from tests.farms.bench import Bench, EchoPhone, apk, text_of
from tests.phone.assets import PLAN_ASSET
from tests.rehearsal.adbd import AdbRehearsal, wait_until
from tests.rehearsal.adbd_android import RECORDS_PATH

EVERY_PHONE = DeviceSet(farm="adb")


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


def _works_in(process, folder):
    with suppress(psutil.Error):
        return any(Path(word).is_relative_to(folder) for word in process.cmdline())
    return False


def test_without_adb_the_advice_says_what_to_install(cli, project, monkeypatch):
    for name in ("PATH", "HOME", "USERPROFILE", "ANDROID_HOME", "ANDROID_SDK_ROOT"):
        monkeypatch.setitem(os.environ, name, str(project))
    done = cli("devices", "--farm", "adb")
    assert done.returncode == 3 and "platform-tools" in done.stderr
