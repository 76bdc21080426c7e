"""What is particular to AWS Device Farm. test_port.py, test_contract.py and test_faults.py hold the rest."""

import io
import json
import os
import re
import threading
import zipfile

import httpx
import pytest

from dgcloud.errors import InfrastructureError, UsageError
from dgcloud.farms.aws import host_script, results
from dgcloud.farms.port import Refused
from dgcloud.runs.run import case_ranges
from dgcloud.schema.apks import APP_PACKAGE, TEST_PACKAGE
from tests.support.farms.bench import EchoPhone, text_of
from tests.support.farms.project import Project
from tests.support.models import onnx_model
from tests.support.needs import ROOT
from tests.support.phone.scripted import ScriptedPhone
from tests.support.rehearsal import aws_host, aws_protocol
from tests.support.rehearsal.adbd import AdbRehearsal
from tests.support.rehearsal.aws import ARN, PROJECT, AwsRehearsal, error
from tests.support.rehearsal.server import Response


@pytest.fixture
def bench(open_bench):
    return open_bench("aws")


@pytest.fixture
def open_project(project, open_rehearsal):
    def open_one(phone=None, **options):
        farm = open_rehearsal("aws", phone or ScriptedPhone())
        return Project(project, farm, onnx_model(project / "model.onnx"), **options)

    return open_one


def edit_config(project, old, new):
    path = project.folder / "dgcloud.toml"
    path.write_text(path.read_text().replace(old, new))


def real_client(farm, **changes):
    from botocore.config import Config
    from botocore.session import Session

    options = {"aws_access_key_id": farm.key_id, "aws_secret_access_key": farm.token, "region_name": "us-west-2"}
    once = Config(retries={"total_max_attempts": 1})
    return Session().create_client("devicefarm", endpoint_url=farm.url, config=once, **options | changes)


def test_botocores_own_client_can_drive_the_stand_in(bench):
    farm, client = bench.rehearsal, real_client(bench.rehearsal)
    devices = client.get_paginator("list_devices").paginate().build_full_result()["devices"]
    assert [device["platform"] for device in devices] == ["IOS"] + ["ANDROID"] * 5

    def upload(name, kind, path):
        created = client.create_upload(projectArn=PROJECT, name=name, type=kind)["upload"]
        httpx.put(created["url"], content=path.read_bytes()).raise_for_status()
        statuses = [client.get_upload(arn=created["arn"])["upload"]["status"] for _ in range(2)]
        assert statuses == ["PROCESSING", "SUCCEEDED"]
        return created["arn"]

    variables = [{"name": name, "value": value} for name, value in host_script.variables(bench.job, 60).items()]
    run = client.schedule_run(
        projectArn=PROJECT,
        name="by-botocore",
        appArn=upload("app.apk", "ANDROID_APP", bench.apks.app.path),
        test={
            "type": "INSTRUMENTATION",
            "testPackageArn": upload("test.apk", "INSTRUMENTATION_TEST_PACKAGE", bench.apks.test.path),
            "testSpecArn": upload("spec.yml", "INSTRUMENTATION_TEST_SPEC", host_script.script_file().path),
        },
        deviceSelectionConfiguration={
            "filters": [{"attribute": "ARN", "operator": "IN", "values": [devices[1]["arn"]]}],
            "maxDevices": 1,
        },
        configuration={"environmentVariables": variables},
        executionConfiguration={"jobTimeoutMinutes": 5},
    )["run"]
    assert [client.get_run(arn=run["arn"])["run"]["status"] for _ in range(3)] == ["SCHEDULING", "RUNNING", "COMPLETED"]
    (job,) = client.list_jobs(arn=run["arn"])["jobs"]
    listed = client.get_paginator("list_artifacts").paginate(arn=job["arn"], type="FILE").build_full_result()
    urls = {artifact["type"]: artifact["url"] for artifact in listed["artifacts"]}
    assert (job["result"], "Pixel 8 ran" in httpx.get(urls["TESTSPEC_OUTPUT"]).text) == ("PASSED", True)

    with pytest.raises(client.exceptions.NotFoundException):
        client.get_project(arn=f"{ARN}:project:none")
    for wrong in ({"aws_secret_access_key": "another"}, {"region_name": "us-east-1"}):
        with pytest.raises(Exception, match="InvalidSignatureException"):
            real_client(farm, **wrong).list_projects()


@pytest.mark.parametrize(
    "change",
    [{"type": "APK"}, {"name": "x" * 257}, {"projectArn": "x" * 40}, {"checksum": "1"}, {"name": 1}],
    ids=str,
)
def test_the_stand_in_refuses_what_the_service_model_does(change):
    request = {"projectArn": PROJECT, "name": "app.apk", "type": "ANDROID_APP"}
    aws_protocol.check_request("CreateUpload", request)
    with pytest.raises(AssertionError):
        aws_protocol.check_request("CreateUpload", request | change)


def test_a_run_has_the_plans_time_out_no_video_and_exactly_the_sets_devices(bench):
    bench.start()
    request = bench.rehearsal.jobs[0].request
    assert request["executionConfiguration"] == {"jobTimeoutMinutes": 15, "videoCapture": False}
    assert request["configuration"]["billingMethod"] == "METERED"
    assert [attempt.model.name for attempt in bench.rehearsal.executions] == ["Pixel 8", "Pixel 9"]
    bench.next_job(timeout_secs=10**6)
    bench.start()
    assert bench.rehearsal.jobs[1].request["executionConfiguration"]["jobTimeoutMinutes"] == 150


def test_unmetered_slots_are_asked_for_and_cost_nothing(open_bench):
    bench = open_bench("aws", settings={"unmetered": True})
    bench.start()
    assert bench.rehearsal.jobs[0].request["configuration"]["billingMethod"] == "UNMETERED"
    assert [device.usd_per_hour for device in bench.job.devices] == [0, 0]


def test_a_long_list_of_cases_arrives_whole_and_one_past_the_limit_is_refused(bench):
    cases = case_ranges(range(0, 2000, 2))
    bench.change_job(arguments={"run": bench.job.token, "cases": cases})
    bench.run()
    assert bench.rehearsal.jobs[0].arguments["cases"] == cases
    bench.next_job()
    bench.change_job(arguments={"run": bench.job.token, "cases": cases * 2})
    with pytest.raises(UsageError, match="too long"):
        bench.start()
    assert len(bench.rehearsal.jobs) == 1


def test_the_test_spec_works_with_the_real_adb(bench):
    with AdbRehearsal(EchoPhone()) as rehearsal:
        phone = rehearsal.attach()
        phone.installed = {APP_PACKAGE: bench.apks.app.path, TEST_PACKAGE: bench.apks.test.path}
        variables = host_script.variables(bench.job, 60) | rehearsal.variables()
        host = aws_host.run_spec(host_script.script_file().path.read_text(), phone.serial, variables)
    archive = zipfile.ZipFile(io.BytesIO(host.archive))
    logs = {os.path.basename(name): archive.read(name).decode() for name in archive.namelist()}  # noqa: PTH119
    assert (host.passed, logs.pop(host_script.STATUS_FILE)) == (True, "0\n")
    assert sorted(logs) == sorted(host_script.LOG_FILES)
    assert all("('cases', '0-3_7')" in text for text in logs.values())


def test_a_hung_benchmark_is_stopped_by_the_script_and_called_timed_out(open_bench):
    bench = open_bench("aws", devices=1)
    bench.change_job(timeout_secs=1)
    bench.start()
    instrument = bench.rehearsal.phone.instrument
    stopped = threading.Event()
    bench.rehearsal.phone.instrument = lambda *given, **named: (stopped.wait(60), instrument(*given, **named))[1]
    bench.wait()
    stopped.set()
    assert [(execution.outcome, execution.pending) for execution in bench.collect()] == [("timed_out", False)]


def test_a_time_out_that_aws_calls_an_error_is_not_taken_for_its_own_fault(bench):
    bench.rehearsal.broken["Pixel 9"] = 1
    bench.edit("list_jobs", lambda body: [job.update(message="The job timed out.") for job in body["jobs"]])
    assert [execution.outcome for execution in bench.run()] == ["passed", "timed_out"]


def test_a_crash_is_reported_once_and_the_other_models_run_in_a_follow_up(open_project):
    project = open_project(ScriptedPhone(crash_in_case=1), models=3, devices=1)
    results = project.submit().results
    assert [result.status for result in results.results] == ["ok", "failed", "ok"]
    assert "SIGSEGV" in results.results[1].error


def test_a_500_after_the_start_leaves_one_run_even_if_it_is_listed_late_and_on_a_later_page(bench):
    for number in range(4):
        bench.next_job()
        bench.change_job(token=f"earlier-j{number}")
        bench.start()
    bench.next_job()
    bench.rehearsal.unlisted_turns = 4
    bench.answer("start", Response(500), after=True)
    assert bench.start().farm_job_id == bench.rehearsal.jobs[4].id
    assert len(bench.rehearsal.jobs) == len(bench.rehearsal.calls("start")) == 5


@pytest.mark.parametrize("page", [{}, {"runs": [], "nextToken": "again"}], ids=["no list", "a loop"])
def test_a_list_of_runs_that_cannot_be_trusted_starts_no_second_run(bench, page):
    bench.answer("start", Response(500), after=True)
    bench.answer("list_builds", Response(200, page), forever=True)
    with pytest.raises(InfrastructureError, match="may have started"):
        bench.start()
    assert len(bench.rehearsal.jobs) == 1


def test_a_clash_of_names_leads_to_the_run_that_has_the_name(bench):
    bench.rehearsal.unique_names = True
    first = bench.start()
    bench.ticket.clear()
    assert bench.start() == first
    assert len(bench.rehearsal.jobs) == 1


@pytest.mark.parametrize("route", ["list_uploads", "start", "state"])
@pytest.mark.parametrize("kind", ["ThrottlingException", "LimitExceededException"])
def test_throttling_comes_as_a_400_and_is_waited_out(bench, route, kind):
    bench.answer(route, error(kind, "Rate exceeded"), error(kind, "Rate exceeded"))
    bench.start()
    bench.poll()
    assert len(bench.rehearsal.jobs) == 1
    assert not bench.rehearsal.calls("list_builds")


def test_a_missing_permission_is_named(bench):
    bench.answer("start", error("AccessDeniedException", "not authorized to perform: devicefarm:ScheduleRun"))
    with pytest.raises(Refused, match="devicefarm:ScheduleRun") as raised:
        bench.start()
    assert "IAM policy" in raised.value.remedy


@pytest.mark.parametrize("change", [{"created": 0}, {"status": "FAILED"}, {"status": "INITIALIZED"}], ids=str)
def test_an_old_or_unfinished_upload_is_not_reused(bench, change):
    bench.start()
    for upload in bench.rehearsal.stored.values():
        upload.fields |= change
    bench.next_job()
    bench.start()
    assert len(bench.rehearsal.uploads) == 6


def test_stopping_is_not_the_end_and_waiting_devices_are_queued(bench):
    bench.start()
    bench.rehearsal.stuck = True
    bench.answer("state", Response(200, {"run": {"status": "RUNNING"}}))
    state = bench.poll()
    assert (state.phase, set(state.devices.values())) == ("queued", {"waiting for the device"})
    bench.answer("state", Response(200, {"run": {"status": "STOPPING", "result": "STOPPED"}}))
    assert bench.poll().phase != "ended"


def test_a_run_that_completes_without_jobs_gives_its_reason_and_no_address(bench):
    bench.start()
    run = {"status": "COMPLETED", "result": "ERRORED", "resultCode": "PARSING_FAILED", "parsingResultUrl": "https://s3"}
    bench.answer("state", Response(200, {"run": run}))
    bench.answer("list_jobs", Response(200, {"jobs": []}))
    reason = bench.poll().error
    assert "PARSING_FAILED" in reason and "https://s3" not in reason


def test_another_device_is_never_taken_for_the_one_that_was_asked_for(bench):
    bench.edit("list_jobs", lambda body: body["jobs"][1]["device"].update(arn=f"{ARN}:device:other"))
    assert [(execution.outcome, bool(execution.files)) for execution in bench.run()] == [
        ("passed", True),
        ("skipped", False),
    ]


def test_awss_own_logs_serve_when_the_log_folder_is_lost_or_damaged(bench):
    bench.start()
    bench.wait()
    for host in bench.rehearsal.hosts.values():
        host.archive = host.archive[:-30]
    execution = bench.collect()[0]
    assert execution.pending and "damaged" in execution.detail
    assert text_of(execution).count("Pixel 8 ran") == 2


def test_an_archive_cannot_choose_where_or_how_much_is_written(bench, monkeypatch, tmp_path):
    monkeypatch.setattr(results, "MAX_LOG_BYTES", 1000)
    bench.start()
    bench.wait()
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as zipped:
        zipped.writestr("../../dgcloud-status.txt", "0")
        zipped.writestr("../../other.txt", "x")
        zipped.writestr("dgcloud-logcat.txt", "x" * 1001)
    for host in bench.rehearsal.hosts.values():
        host.archive = archive.getvalue()
    bench.collect()
    written = [path.relative_to(bench.job.folder).parts[1:] for path in tmp_path.rglob("*.txt")]
    assert written == [("dgcloud-status.txt",)] * 2


def test_devices_with_one_name_stay_apart_and_kinds_do_not_mix(bench):
    def change(body):
        if "nextToken" not in body:
            phone = body["devices"][-1]
            body["devices"] += [
                phone | {"arn": f"{ARN}:device:11111111"},
                phone | {"arn": f"{ARN}:device:2", "fleetType": "PRIVATE", "availability": "TEMPORARY_NOT_AVAILABLE"},
                phone | {"arn": f"{ARN}:device:3", "name": "Emulator", "type": "VIRTUAL"},
            ]

    bench.edit("catalogue", change)
    devices = {device.id: device for device in bench.farm.catalogue()}
    assert len(devices) == 8
    assert "Samsung Galaxy S24:14:11111111" in devices and "Samsung Galaxy S24:14" not in devices
    assert devices["Samsung Galaxy S24:14:private"].unavailable
    with pytest.raises(UsageError, match="physical and virtual"):
        bench.farm.resolve(bench.device_set.model_copy(update={"devices": ["Emulator:14", "Google Pixel 8:14"]}))


def test_the_manuals_policy_allows_exactly_what_the_stand_in_offers():
    allowed = re.findall(r'"devicefarm:(\w+)"', (ROOT / "docs/farms/aws.md").read_text(encoding="utf-8"))
    offered = [method.operation for method in vars(AwsRehearsal).values() if hasattr(method, "operation")]
    assert sorted(allowed) == sorted(offered)


def test_the_estimate_counts_the_set_up_and_the_budget_holds_to_it(open_project, cli):
    project = open_project(tables="[budget]\nmax_cost_usd = 2\n")
    done = cli("submit", "--devices", "pixel-set", "--dry-run", "--json")
    assert json.loads(done.stdout)["cost"] == {"device_minutes": 10, "usd": 1.7}
    edit_config(project, "max_cost_usd = 2", "max_cost_usd = 1")
    assert project.submit().code == 2
    assert not project.rehearsal.uploads


def test_devices_past_the_accounts_quota_get_a_run_of_their_own(open_project):
    project = open_project(devices=7)
    edit_config(project, "parallel_devices = 50", "")
    assert project.submit(detach=True).code == 0
    assert [len(job.attempts) for job in project.rehearsal.jobs] == [5, 2]


@pytest.mark.parametrize(
    ("old", "new", "remedy"),
    [
        ('"bench"', '"bnch"', "Did you mean 'bench'?"),
        ('"bench"', f'"{ARN}:project:none"', "list-projects"),
        ("Pixel 8:14", "Pixel 8:41", "Did you mean 'Google Pixel 8:14'?"),
    ],
)
def test_an_unknown_project_or_device_exits_2_before_any_upload(open_project, old, new, remedy):
    project = open_project()
    edit_config(project, old, new)
    ending = project.submit()
    assert (ending.code, project.rehearsal.uploads) == (2, [])
    assert remedy in ending.text


def test_a_name_that_two_projects_have_needs_the_arn(open_project):
    project = open_project()
    project.rehearsal.projects[f"{ARN}:project:twin"] = "bench"
    ending = project.submit()
    assert ending.code == 2 and PROJECT in ending.text
    edit_config(project, '"bench"', f'"{PROJECT}"')
    assert project.submit().code == 0


def test_a_refused_upload_exits_3_with_awss_reasons_and_starts_nothing(open_project):
    project = open_project()
    project.rehearsal.refuses = "INSTRUMENTATION_TEST_PACKAGE"
    ending = project.submit()
    assert (ending.code, project.rehearsal.jobs) == (3, [])
    assert all(text in ending.text for text in ("dgcloud-test.apk", "could not open", "APP_UNZIP_FAILED"))


def test_a_refusal_by_the_storage_shows_no_address(bench):
    bench.answer("upload", Response(403, "<Error><Code>AccessDenied</Code></Error>"), forever=True)
    with pytest.raises(Refused, match="storage refused") as raised:
        bench.start()
    assert "/s3/" not in str(raised.value)
    assert not bench.rehearsal.jobs
