import psutil
import pytest

from dgcloud.clock import Clock
from dgcloud.errors import UsageError
from dgcloud.farms.host.farm import HostFarm
from dgcloud.farms.port import FarmContext, Job
from dgcloud.farms.settings import DeviceSet, FarmSettings
from dgcloud.logs.device_log import read_device_log
from dgcloud.progress import Progress
from tests.support.host.waiting import is_gone, wait_for
from tests.support.models import onnx_model

ENDLESS = {"min_secs": 100}


@pytest.fixture
def farm():
    return HostFarm(FarmContext(FarmSettings(), {}, Clock(), Progress()))


@pytest.fixture
def start(farm, tmp_path):
    jobs = []

    def start(bundle, **arguments):
        token, device_set = f"run-j{len(jobs) + 1}", DeviceSet(farm="host")
        job = Job(
            token=token,
            devices=farm.resolve(device_set),
            device_set=device_set,
            arguments={"run": token, **arguments},
            loops=[1],
            timeout_secs=120,
            runtime="onnx",
            bundle_folder=bundle.folder,
            apks=None,
            folder=tmp_path / "logs" / token,
        )
        jobs.append(job)
        farm.start(job, None)
        return job

    yield start
    for job in jobs:
        farm.cancel(job, None)


def finish(farm, job):
    wait_for(lambda: farm.poll(job, None).phase == "ended")
    [execution] = farm.collect(job, None)
    return execution


def await_first_case(farm, job):
    wait_for(lambda: any(run.begun for run in read_device_log(farm.collect(job, None)[0].files).executions))


def test_a_job_runs_the_cases_asked_for_under_its_token(farm, start, plans, tmp_path):
    bundle = plans.bundle(*(plans.workload(onnx_model(tmp_path / f"{name}.onnx")) for name in "abc"))
    job = start(bundle, cases="0_2")
    execution = finish(farm, job)
    [run] = read_device_log(execution.files).executions
    assert (execution.device_id, execution.outcome) == ("host", "passed")
    assert (run.run, run.plan_hash, run.ended) == (job.token, bundle.plan_hash, True)
    assert {index: (cell.model, cell.status) for index, cell in run.cells.items()} == {0: ("a", "ok"), 2: ("c", "ok")}
    assert not (job.folder / "scratch").exists()


def test_a_runs_jobs_take_turns_and_can_be_cancelled(farm, start, plans, model):
    bundle = plans.bundle(plans.workload(model), timing=ENDLESS)
    first = start(bundle)
    await_first_case(farm, first)
    second = start(bundle)
    assert (farm.poll(first, None).phase, farm.poll(second, None).phase) == ("running", "queued")
    farm.cancel(first, None)
    assert finish(farm, first).outcome == "cancelled"
    wait_for(lambda: farm.poll(second, None).phase == "running")


def test_a_worker_killed_half_way_has_crashed_and_leaves_no_orphan(farm, start, plans, model):
    job = start(plans.bundle(plans.workload(model), timing=ENDLESS))
    await_first_case(farm, job)
    [worker] = [
        process
        for process in psutil.Process().children()
        if not is_gone(process.pid) and str(job.folder / "worker") in process.cmdline()
    ]
    children = wait_for(worker.children)
    worker.kill()
    execution = finish(farm, job)
    [run] = read_device_log(execution.files).executions
    assert (execution.outcome, run.begun, run.cells, run.ended) == ("crashed", [0], {}, False)
    wait_for(lambda: all(is_gone(child.pid) for child in children))


def test_there_is_no_other_device(farm):
    with pytest.raises(UsageError, match="no device 'pixel'"):
        farm.resolve(DeviceSet(farm="host", devices=["pixel"]))
