"""What a run says while it goes on, and of what it used."""

import itertools
import re
from dataclasses import replace

import pytest

from dgcloud import api
from dgcloud.apk.toolchain.build_progress import build_outlook
from dgcloud.farms.port import JobState
from dgcloud.host.features import opening_record
from dgcloud.logs.duration import harness_secs
from dgcloud.logs.framing import frame
from dgcloud.schema.bundle import Bundle
from dgcloud.schema.records import BeginRecord
from dgcloud.suite.models import preflight
from tests.support.probes import NearProbe


@pytest.fixture(autouse=True)
def _in_this_process(tmp_path_factory, monkeypatch):
    monkeypatch.setattr(preflight, "Probe", lambda *_: NearProbe(tmp_path_factory.mktemp("probe")))


def retimed(bench, change):
    """Passes each device's log through `change` before the run reads it."""
    execute = bench.farm._execution

    def changed(job, number, device):
        execution = execute(job, number, device)
        for path in execution.files:
            path.write_text(change(device.id, path.read_text()))
        return execution

    bench.farm._execution = changed


def test_a_run_reports_the_minutes_that_each_phones_log_shows(bench):
    def slow_on_p2(device, log):
        first_record, rest = re.split(r"(?<=;\n)", log, maxsplit=1)
        return first_record + (rest.replace(" 10:00:", " 10:07:") if device == "p2" else rest)

    bench.configure(devices=3)
    bench.farm.outcomes[1, "p3"] = "infrastructure"
    retimed(bench, slow_on_p2)
    results = bench.submit()
    assert results.usage.model_dump() == {"jobs": 2, "device_minutes": 10, "usd": 0.8333, "estimated_minutes": 0}
    for form in ("text", "markdown", "html"):
        assert "Used 10 paid device minutes in 2 jobs" in api.report(results, form, project=bench.folder)
    assert bench.resume().usage == results.usage


def test_a_log_without_times_counts_as_its_estimate_and_says_so(bench):
    retimed(bench, lambda device, log: re.sub(r"\d\d:\d\d:\d\d\.\d+", "", log))
    results = bench.submit()
    assert results.usage.estimated_minutes == results.usage.device_minutes == bench.dry_run().cost.device_minutes
    assert "which are estimated" in api.report(results, "text", project=bench.folder)


def test_a_free_farm_costs_nothing(bench):
    bench.farm.traits = replace(bench.farm.traits, paid=False)
    results = bench.submit()
    assert (results.usage.jobs, results.usage.device_minutes, results.usage.usd) == (1, 0, 0)
    assert "Used" not in api.report(results, "text", project=bench.folder)


@pytest.mark.parametrize(
    ("times", "has_ended", "secs"),
    [
        (["10:00:00.000", "10:01:30.500", "10:09:00.000"], True, 90.5),
        (["10:00:00.000", "10:01:30.500", "10:09:00.000"], False, 540),
        (["23:59:50.000", "00:00:10.000", "00:00:11.000"], True, 20),
        (["10:00:00.000", "09:59:00.000", "09:59:01.000"], True, None),
    ],
    ids=["whole", "hung", "past midnight", "clock set back"],
)
def test_the_harnesss_time_is_read_from_the_log(times, has_ended, secs):
    messages = ["DGCLOUD1 plan run a", "DGCLOUD1 plan run b", "another app"]
    log = "12-01 08:00:00.000 I x: DGCLOUD1 other run\n"
    log += "".join(f"12-01 {time} I x: {message}\n" for time, message in zip(times, messages, strict=True))
    assert harness_secs(log.encode(), "plan", has_ended=has_ended) == secs


def shown_rows(bench):
    rows = []
    bench.services.progress.devices = rows.extend
    bench.submit()
    return rows


def test_a_cloud_jobs_progress_follows_its_estimate_from_each_devices_own_start(bench):
    bench.configure(models=2)
    only_p1 = JobState("running", {"p1": "running", "p2": "pending"})
    bench.farm.phases = ["queued", *[only_p1] * 12, *["running"] * 12, "ended"]
    rows = shown_rows(bench)
    assert not any(row.outlook for row in rows if row.state != "running")
    on_p1, on_p2 = ([row.text for row in rows if row.device == each and row.outlook] for each in ("p1", "p2"))
    for texts in (on_p1, on_p2):
        assert re.fullmatch(r"running, by the estimate m0 / cpu_1thread \(1 of 2\), \d% done, about .* left", texts[0])
    assert any("m1 / cpu_1thread (2 of 2)" in text for text in on_p1)
    assert "past its estimate" in on_p1[-1]


def test_a_local_jobs_progress_follows_its_log_and_its_own_pace(bench):
    bench.configure(models=4, devices=1)
    bench.farm.traits = replace(bench.farm.traits, poll_secs=1)
    log, polls = bench.folder / "live.log", []

    def poll(job, ticket):
        """Each case takes 10 s. Another run's record comes between."""
        case, within = divmod(len(polls), 10)
        polls.append(case)
        records = {0: (case, job.token), 5: (3, "other")}
        if within in records:
            case_begun, run = records[within]
            lines = frame(BeginRecord(case=case_begun), plan_hash="p", run=run, execution="e", sequence=1)
            with log.open("a") as file:
                print(*lines, file=file)
        return JobState("running" if case < 4 else "ended", live_logs={"p1": log})

    bench.farm.poll = poll
    rows = [row for row in shown_rows(bench) if row.case]
    assert list(dict.fromkeys(row.case for row in rows)) == [f"m{n} / cpu_1thread ({n + 1} of 4)" for n in range(4)]
    assert rows[20].text == "running m2 / cpu_1thread (3 of 4), 50% done, about 20 s left"


def test_a_features_progress_follows_the_clock_however_quick_its_models_were(bench):
    bench.configure(models=1, devices=1, tables='[[features]]\nname = "f"\nmodels = ["m0"]\nsecs = 1200')
    bench.farm.traits = replace(bench.farm.traits, poll_secs=1)
    log, polls = bench.folder / "live.log", itertools.count()

    def poll(job, ticket):
        """The model takes 1 s."""
        secs = next(polls)
        if secs < 2:
            case = Bundle.open(next(bench.folder.glob(".dgcloud/runs/*/plans/onnx"))).plan.cases[secs]
            record = opening_record(case) if case.frames else BeginRecord(case=0)
            with log.open("a") as file:
                print(*frame(record, plan_hash="p", run=job.token, execution="e", sequence=secs), file=file)
        return JobState("running" if secs < 610 else "ended", live_logs={"p1": log})

    bench.farm.poll = poll
    last = [row for row in shown_rows(bench) if row.case][-1]
    assert last.text == "running f / cpu_1thread (2 of 2), 51% done, about 10 min left"


def test_a_build_shows_its_task_and_never_claims_to_be_done():
    def output(tasks):
        return "".join(f"> Task :bench:step{number} UP-TO-DATE\nnoise\n" for number in range(tasks))

    modules = ["app", "bench"]
    assert build_outlook("Starting a Gradle Daemon\n", modules, 5) == "starting, 0% done, about 2 min left"
    assert build_outlook(output(60), modules, 60) == ":bench:step59, 50% done, about 60 s left"
    assert "95% done" in build_outlook(output(1000), modules, 60)
