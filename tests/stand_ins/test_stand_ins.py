"""The stand-in phones say what they were asked to, as dgcloud's own log reader sees it."""

import pytest

from dgcloud import api
from dgcloud.logs.device_log import CRASH_KINDS, read_device_log
from dgcloud.schema.bundle import Bundle
from dgcloud.schema.plan import Case, Scenario
from dgcloud.schema.timing import Pairing, Timing
from dgcloud.schema.workloads import ModelFile, Step, Workload
from tests.support.host.plans import hand_written_plan
from tests.support.models import onnx_model
from tests.support.phone.assets import plain_apks
from tests.support.phone.output import MAX_PAYLOAD_BYTES, Entry, PhoneOutput
from tests.support.phone.replay import ReplayPhone
from tests.support.phone.scripted import ScriptedPhone


@pytest.fixture
def apks(tmp_path):
    """Three paired cases, the last in a game loop of its own, with records of several parts."""
    blob = Bundle.blobs_in(tmp_path).add_bytes(b"model")
    model = ModelFile(blob=blob, file_name="model.onnx", identity_sha256=blob.sha256, size_bytes=5)
    same = {"model": "m", "timing": Timing(num_runs=2000), "pairing": Pairing(orders=["ABBA", "BAAB"])}
    cases = [Case(index=index, scenario=Scenario(name=f"s{index}"), loop=1 + index // 2, **same) for index in range(3)]
    plan = hand_written_plan(
        "onnx", [Workload(name="m", file=model, sequences=[[Step(inputs=[])]])], cases, baseline=model
    )
    found = plain_apks(Bundle.save(tmp_path, plan), tmp_path)
    return found.app.path, found.test.path


@pytest.fixture
def read(tmp_path_factory):
    def read_copies(*texts):
        folder = tmp_path_factory.mktemp("logs")
        for number, text in enumerate(texts):
            (folder / f"{number}.txt").write_text(text, encoding="utf-8")
        return read_device_log(sorted(folder.iterdir()))

    return read_copies


def copies(output):
    return output.logcat(), output.logcat("testlab"), output.instrumentation, output.records_file


def test_each_copy_alone_has_the_chosen_cases_and_no_problem(apks, read):
    phone = ScriptedPhone(lambda device, model, side: {"baseline": 2, "candidate": 3}[side], noise=0)
    for text in copies(phone.instrument(*apks, {"run": "r1", "cases": "0_2-2"}, "Pixel 9")):
        log = read(text)
        (run,) = log.executions
        assert (run.run, run.start.device.model, list(run.cells), run.ended) == ("r1", "Pixel 9", [0, 2], True)
        block = run.cells[2].pairs.blocks[0]
        assert (block.baseline_ns[0][0], block.candidate_ns[0][0]) == (2e6, 3e6)
        assert not log.problems and not run.damaged
    assert list(read(phone.game_loop(apks[1], 2).records_file).executions[0].cells) == [2]


@pytest.mark.parametrize("always", [False, True])
def test_a_crash_comes_once_or_always(apks, read, always):
    phone = ScriptedPhone(crash_in_case=1, crash_always=always)
    log = read(phone.instrument(*apks, {}).logcat())
    assert (list(log.executions[0].cells), log.executions[0].begun) == ([0], [0, 1])
    assert any(problem.kind in CRASH_KINDS and "SIGSEGV" in problem.message for problem in log.problems)
    assert phone.instrument(*apks, {}).crashed == always


def test_a_lost_chunk_is_lost_from_every_copy(apks, read):
    (run,) = read(*copies(ScriptedPhone(lose_chunk=True).instrument(*apks, {}))).executions
    assert run.damaged and list(run.cells) == [1, 2]


def test_a_replay_executes_once_and_belongs_to_each_run(apks, read, monkeypatch, tmp_path):
    monkeypatch.setenv("DGCLOUD_CACHE", str(tmp_path / "cache"))
    phones, runs = [ScriptedPhone(), ScriptedPhone()], []
    for number, phone in enumerate(phones):
        for text in copies(ReplayPhone(phone).instrument(*apks, {"run": f"r{number}"}, f"Phone {number}")):
            (run,) = read(text).executions
            assert (run.run, run.start.device.model, run.damaged) == (f"r{number}", f"Phone {number}", [])
        runs.append(run)
    assert [phone.executions for phone in phones] == [1, 0]
    assert runs[0].cells == runs[1].cells and runs[0].execution != runs[1].execution


def test_logcat_cuts_a_long_entry():
    logcat = PhoneOutput([Entry("I", "Tag", "x" * 5000)]).logcat()
    (line,) = [line for line in logcat.splitlines() if " Tag " in line]
    assert line.count("x") == MAX_PAYLOAD_BYTES - len("Tag") - 3


def test_the_cpu_clock_reaches_the_process_that_measures_and_leaves_out_its_waits(cpu_clock, project):
    timing = {"num_runs": 2, "min_secs": 0, "warmup_runs": 0, "warmup_min_secs": 0, "run_delay": 0.3}
    (result,) = api.submit(onnx_model(project / "net.onnx"), timing=timing, project=project).results
    assert 0 < result.timeline[-1].end_secs < 0.3
