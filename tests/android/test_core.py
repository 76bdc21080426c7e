"""The Java core, taken from a built APK, with a scripted runtime and phone: what no real one does on demand."""

import pytest

from dgcloud.gate.early_end import plan_early_end
from dgcloud.logs.cells import to_result
from dgcloud.logs.framing import parts_in, unpack
from dgcloud.schema.bundle import Bundle
from dgcloud.schema.frames import FeatureFacts, MemberName, Pace
from dgcloud.schema.plan import Case, Frames, Scenario, Stage
from dgcloud.schema.policy import GateSettings
from dgcloud.schema.stored_tensors import Tensor
from dgcloud.schema.timing import Pairing, TailCheck, Timing
from dgcloud.schema.workloads import ModelFile, Step, Walk, Workload
from tests.support import needs
from tests.support.android import bench
from tests.support.host.plans import hand_written_plan
from tests.support.phone import dex
from tests.support.phone.sustained import scripted_windows
from tests.support.phone.workshop import run

pytestmark = pytest.mark.android

RUNS = 10_000_000
HEAP_MB = 24
"""One long for each inference would need 80."""

SCRIPTS = {
    "ten_million": {"num_runs": RUNS},
    "reuses_pages": {},
    "hoards": {},
    "hoards_outputs": {},
    "unlinked": {},
    "flat_charging": {"charge_max_secs": 0.2},
    "cools": {},
    "covered": {},
    "stays_covered": {"cool_down_max_secs": 1.5},
    "stays_hot": {"cool_down_max_secs": 3},
    "hides_its_heat": {},
    "own_steps": {},
    "capped": {},
    "leaves_work_running": {},
    "flat_unplugged": {},
    "long_pause": {"run_delay_secs": 3600, "max_secs": 0.2},
    "baseline_falls_back": {},
    "paired_falls_back": {},
    "paired_both_fall_back": {},
    "paired_tail": {},
    "paired_leak": {},
    "paired_libraries": {"num_runs": 6000},
    "paired_out_of_time": {"run_delay_secs": 0.01, "max_secs": 0.05},
    "half_a_minute": {"min_secs": 30.5, "run_delay_secs": 0.01, "hang_secs": 10},
    **{f"scattered_{percent}_{sd}": {} for percent in (0, 1, 3) for sd in range(9)},
}
FEATURES = {
    "frames_in_steps": (600, 30),
    "frames_stall": (60, 30),
    "frames_for_an_hour": (3600, None),
    "frames_apart": (6, 30),
    "frames_rails_30s": (60, 30),
    "frames_rails_20s": (600, 30),
    "frames_rails_stuck": (60, 30),
    "frames_without_rails": (60, 30),
    "frames_whose_launch_hangs": (6, 30),
    "frames_capped": (6, 30),
}
EARLY_END = plan_early_end(GateSettings())
PAIRING = Pairing(orders=["ABBA", "BAAB"] * 10, early_end=EARLY_END, tail_check=TailCheck())


@pytest.fixture(scope="module")
def run_core(tmp_path_factory):
    folder = tmp_path_factory.mktemp("core")

    def model(content):
        blob = Bundle.blobs_in(folder).add_bytes(content)
        return ModelFile(blob=blob, file_name="model", identity_sha256=blob.sha256, size_bytes=blob.size_bytes)

    brief = {"num_runs": 3, "min_secs": 0, "warmup_runs": 0, "warmup_min_secs": 0}
    cases = [
        Case(
            index=index,
            model="m",
            scenario=Scenario(name=name, backend="gpu"),
            timing=Timing(**brief | timing),
            pairing=PAIRING if name.startswith(("baseline", "paired", "scattered")) else None,
        )
        for index, (name, timing) in enumerate(SCRIPTS.items())
    ]
    workload = Workload(name="m", file=model(b"new"), sequences=[[Step(inputs=[])]])
    tensor = Tensor(name="x", dtype="uint8", shape=[1], blob=Bundle.blobs_in(folder).add_bytes(b"1"))
    steps = [Step(inputs=[tensor] * count) for count in range(100)]
    stepped = workload.model_copy(update={"name": "stepped", "sequences": [steps[:5], steps[5:97], steps[97:]]})
    stepped.walk = Walk(sequences=[0, 2])
    scenario = Scenario(name="stepped", backend="gpu")
    timing = Timing(**brief | {"num_runs": 33, "whole_walks": True, "max_samples": 20})
    pairing = Pairing(orders=["ABBA", "BAAB"], samples_per_slot=4)
    cases.append(Case(index=len(cases), model="stepped", scenario=scenario, timing=timing, pairing=pairing))
    for name, rounds_secs in {"three_rounds": 3600, "rounds_out_of_time": 0}.items():
        rounds = Pairing(orders=["ABBA"], max_rounds=3, rounds_secs=rounds_secs)
        cases.append(cases[0].model_copy(update={"index": len(cases), "timing": Timing(**brief), "pairing": rounds}))
        cases[-1].scenario = Scenario(name=name, backend="gpu")
    for name, (secs, fps) in FEATURES.items():
        stage = Stage(workload=workload, scenario=Scenario(name=name))
        facts = FeatureFacts(secs=secs, fps=fps, members=[MemberName(model="m", scenario=name)])
        frames = Frames(
            stages=[stage], pace=Pace.of(secs, fps), rest_secs=0, identity_sha256="", size_bytes=0, facts=facts
        )
        if name == "frames_apart":
            frames.baseline = [stage.model_copy(update={"workload": workload.model_copy(update={"file": model(b"")})})]
        frames.energy = "rails" in name
        timing = Timing(**brief, cool_down_max_secs=0.1)
        cases.append(Case(index=len(cases), model="f", scenario=stage.scenario, timing=timing, frames=frames))
        if "launch" in name:
            cases[-1].launches, timing.hang_secs = 3, 2
    plan = hand_written_plan("onnx", [workload, stepped], cases, baseline=model(b""))
    (two_libraries,) = [case for case in plan.cases if case.scenario.name == "paired_libraries"]
    two_libraries.library, two_libraries.baseline.library = 1, 2
    classes = dex.classes(bench.package(Bundle.save(folder, plan)).test.path)
    run("javac", "-proc:none", "-cp", classes, "-d", folder, needs.SUPPORT / "android/ScriptedCore.java")

    def run_core(name=None, profile="none"):
        chosen = "_".join(str(case.index) for case in cases if name in (None, case.scenario.name))
        java = ("java", f"-Xmx{HEAP_MB}m", "-XX:+UseSerialGC", "-cp", f"{classes}:{folder}")
        return run(*java, "ScriptedCore", folder, chosen, profile)

    return run_core


@pytest.fixture(scope="module")
def printed(run_core):
    return run_core()


@pytest.fixture(scope="module")
def cell(printed, tmp_path_factory):
    records = bench.read_records(printed, tmp_path_factory.mktemp("log"))
    return {cell.scenario: cell for cell in records.cells.values()}


def test_ten_million_inferences_are_all_counted_in_flat_memory(cell):
    calls, timeline = cell["ten_million"].calls, cell["ten_million"].timeline
    assert (calls.count, calls.min_ns, calls.max_ns, calls.sum_ns) == (RUNS, 1, RUNS, RUNS * (RUNS + 1) // 2)
    assert calls.sum_squares_ns2 == pytest.approx(RUNS * (RUNS + 1) * (2 * RUNS + 1) / 6)
    assert calls.samples_ns == list(range(1, RUNS + 1, 1024))
    assert timeline[-1].rss_bytes - timeline[0].rss_bytes < 12e6


def test_a_check_that_runs_out_of_memory_fails_the_cell_and_leaves_its_latency(cell):
    result = to_result(cell["hoards_outputs"], None, None)
    assert (result.status, result.accuracy, result.latency_ms.count) == ("failed", None, 3)
    assert result.error.startswith("It was timed, but memory ran out")
    assert to_result(cell["hoards"], None, None).latency_ms is None


def test_memory_that_reuses_resident_pages_still_counts_and_only_for_its_own_case(cell):
    assert cell["reuses_pages"].memory.loaded_bytes == cell["reuses_pages"].memory.peak_bytes == 500e6
    assert cell["cools"].memory.peak_bytes < 50e6


@pytest.mark.parametrize(("script", "error"), [("hoards", "OutOfMemoryError"), ("unlinked", "UnsatisfiedLinkError")])
def test_an_error_of_the_virtual_machine_fails_one_case(cell, script, error):
    assert (cell[script].status, cell[script].calls) == ("failed", None)
    assert error in cell[script].error
    assert cell["cools"].status == "ok"


def test_a_hot_phone_is_waited_for_but_not_for_ever(cell):
    cools, stays_hot = cell["cools"].surroundings, cell["stays_hot"].surroundings
    assert (cools.thermal_status_start, cools.thermal_status_max) == (0, 0) and cools.waited_secs >= 1
    assert (stays_hot.thermal_status_start, stays_hot.thermal_status_max) == (3, 3) and stays_hot.waited_secs >= 1
    assert cell["stays_hot"].timeline[-1].thermal_status == 3


def test_a_job_waits_out_of_one_allowance_and_not_at_all_once_that_did_not_help(cell):
    assert cell["stays_covered"].surroundings.waited_secs < 1.5
    assert cell["hides_its_heat"].surroundings.waited_secs == 0


def flagged(cell, flag):
    return [name for name, record in cell.items() if flag in to_result(record, None, "phone").flags]


def test_a_covered_app_returns_to_the_front_or_is_flagged(cell):
    assert flagged(cell, "background") == ["stays_covered"]
    assert cell["stays_covered"].timeline[-1].foreground is False


def test_a_ceiling_that_fell_in_the_job_is_flagged_and_one_that_started_low_is_not(cell):
    assert flagged(cell, "capped") == ["capped"]
    assert cell["capped"].timeline[-1].clock_ceilings == [0.42, 0.8]


def test_a_flat_battery_is_waited_for_only_while_it_charges(cell):
    assert cell["flat_charging"].surroundings.waited_secs >= 0.2
    unplugged = cell["flat_unplugged"].surroundings
    assert (unplugged.waited_secs, unplugged.battery_percent, unplugged.charging) == (0, 5, False)


def test_max_secs_cuts_a_pause_short(cell):
    assert cell["long_pause"].calls.count == 1


def test_a_baseline_that_falls_back_leaves_the_cell_without_a_time(cell):
    fallen = cell["baseline_falls_back"]
    assert (fallen.status, fallen.calls, fallen.pairs) == ("unsupported", None, None)
    assert fallen.error.startswith("The baseline: ")


def test_pairing_stops_at_max_secs_after_six_blocks_of_freshly_loaded_and_warmed_models(cell):
    blocks = cell["paired_out_of_time"].pairs.blocks
    assert [block.order for block in blocks] == ["ABBA", "BAAB"] * 3
    assert all(block.baseline_ns == block.candidate_ns == [[3, 4, 5], [6, 7, 8]] for block in blocks)


def test_a_fast_models_block_goes_round_its_slots_until_its_rounds_or_its_time_are_spent(cell):
    (block,) = cell["three_rounds"].pairs.blocks
    assert block.baseline_ns == block.candidate_ns
    assert block.baseline_ns == [[3, 4, 5, 9, 10, 11, 15, 16, 17], [6, 7, 8, 12, 13, 14, 18, 19, 20]]
    (block,) = cell["rounds_out_of_time"].pairs.blocks
    assert block.baseline_ns == block.candidate_ns == [[3, 4, 5], [6, 7, 8]]


def test_an_unsupported_candidate_still_shows_the_baselines_back_end(cell):
    lost = cell["paired_falls_back"]
    assert (lost.status, lost.backend.observed) == ("unsupported", "cpu")
    assert (lost.pairs.baseline_backend.observed, lost.pairs.blocks) == ("gpu", [])
    assert (cell["paired_both_fall_back"].status, cell["paired_both_fall_back"].pairs) == ("unsupported", None)


def test_every_loop_takes_whole_walks_from_step_0(cell):
    calls, blocks = cell["stepped"].calls, cell["stepped"].pairs.blocks
    assert (calls.count, calls.stride, calls.samples_ns) == (40, 4, [0, 1, 2, 3, 4, 97, 98, 99] * 2)
    assert all(block.baseline_ns == block.candidate_ns == [[0, 1, 2, 3], [4, 97, 98, 99]] for block in blocks)


def test_a_long_run_is_taken_only_for_a_tail(cell):
    long_run = cell["paired_tail"].pairs.long_run
    assert long_run.baseline_ns == [100] * 100
    assert long_run.candidate_ns == ([1000, 100, 100] * 34)[:100]
    assert cell["paired_leak"].pairs.long_run is None


def test_a_leak_is_measured_where_the_candidate_grew_and_is_not_in_the_peak(cell):
    pairs = cell["paired_leak"].pairs
    assert (pairs.candidate_memory.leak_bytes, pairs.candidate_memory.peak_bytes) == (10e6, 20e6)
    assert pairs.baseline_memory.leak_bytes < 32_000


def test_a_baselines_library_is_warmed_as_much_as_the_candidates(cell):
    first = cell["paired_libraries"].pairs.blocks[0]
    assert first.baseline_ns == first.candidate_ns == [[100] * 3] * 2


def test_a_pairs_memory_covers_the_last_step(cell):
    assert cell["stepped"].pairs.candidate_memory.peak_bytes >= 500e6


def test_blocks_end_just_where_the_hosts_would(cell):
    scattered = [record.pairs.blocks for name, record in cell.items() if name.startswith("scattered")]
    assert list(map(len, scattered)) == [bench.blocks_needed(blocks, EARLY_END) for blocks in scattered]
    assert set(map(len, scattered)) == {6, 10, 14, 20}


def test_a_long_case_sends_heartbeats_and_keeps_its_timeline_bounded(cell, printed):
    calls, timeline = cell["half_a_minute"].calls, cell["half_a_minute"].timeline
    assert "heartbeat m half_a_minute" in printed
    assert len(timeline) <= 240
    assert sum(window.count for window in timeline) == calls.count
    assert sum(window.count * window.mean_ns for window in timeline) == pytest.approx(calls.sum_ns)


def test_a_phone_that_always_reports_status_0_is_judged_by_its_headroom(cell):
    assert cell["hides_its_heat"].surroundings.thermal_status_max == 2
    assert cell["own_steps"].surroundings.thermal_status_max == 1


def test_outputs_that_are_ready_only_after_the_clock_stops_are_flagged(cell):
    assert flagged(cell, "unfinished") == ["leaves_work_running"]


def test_cpu_time_is_that_of_the_timed_loop(cell):
    assert cell["cools"].surroundings.cpu_ms_per_inference == 30 / 3


def test_frames_that_slow_in_steps_give_the_windows_that_the_host_does(cell):
    fields = {"end_ms", "missed", "counts", "sums_ns", "members_ns"}
    expected = scripted_windows([20], Pace.of(600, 30), lambda secs: 1 + secs // 200 / 2)
    windows = cell["frames_in_steps"].feature.candidate.windows
    assert [each.model_dump(include=fields) for each in windows] == [
        each.model_dump(include=fields) for each in expected
    ]
    result = to_result(cell["frames_in_steps"], None, None)
    assert (result.metrics["sustained_slowdown_percent"], result.flags) == (pytest.approx(100, abs=0.1), [])


def test_a_stall_of_thirty_periods_misses_the_frames_between(cell):
    curve = to_result(cell["frames_stall"], None, None).feature.curve
    assert (sum(point.missed for point in curve), sum(point.frames for point in curve)) == (29, 1771)


def test_an_hour_of_frames_fits_a_heap_that_their_times_would_not(cell):
    result = to_result(cell["frames_for_an_hour"], None, None)
    assert 8 * result.latency_ms.count > HEAP_MB << 20
    assert len(result.feature.curve) == 120
    assert result.latency_ms.median == pytest.approx(0.6, rel=0.01)
    assert result.metrics["p99_ms"] == pytest.approx(0.796, rel=0.01)


def test_a_features_versions_have_a_curve_each(cell):
    feature = to_result(cell["frames_apart"], None, None).feature
    assert [{point.median_ms for point in curve} for curve in (feature.baseline_curve, feature.curve)] == [{10}, {20}]


@pytest.mark.parametrize(("profile", "is_baseline_first"), [("none", True), ("pairs", False)])
def test_a_confirming_job_runs_a_features_versions_in_the_other_order(run_core, profile, is_baseline_first):
    parts = [part for line in run_core("frames_apart", profile).splitlines() for part in parts_in(line)]
    records = [unpack(part.payload, "") for part in parts if part.envelope.parts == 1]
    order = [record.is_baseline for record in records if record.type == "window"]
    assert order == [is_baseline_first] * 12 + [not is_baseline_first] * 12


@pytest.mark.parametrize("script", ["frames_rails_30s", "frames_rails_20s"])
def test_energy_is_right_in_spite_of_the_rails_cache_and_noise(cell, script):
    energy = to_result(cell[script], None, None).energy
    assert (energy.refusal, energy.rails) == (None, ["CPU", "Display"])
    assert energy.noise_mj < 2
    assert (energy.above_idle_mj, energy.gross_mj) == pytest.approx((60, 80), abs=energy.noise_mj)
    before, idle_start, *_, work_start, _ = cell[script].feature.candidate.rail_readings
    assert work_start.read_at_ms - idle_start.read_at_ms >= 60_000
    assert work_start.read_at_ms - before.read_at_ms < 92_000


def test_a_stuck_counter_is_given_up_on_and_a_phone_without_rails_reads_none(cell):
    assert "stale" in to_result(cell["frames_rails_stuck"], None, None).energy.refusal
    assert cell["frames_without_rails"].feature.candidate.rail_readings == []


def test_a_launch_that_hangs_is_ended_and_fails_only_its_cell(cell, printed):
    assert cell["frames_whose_launch_hangs"].error.startswith("A launch had no result after 2 s")
    assert (printed.count("ended a launch"), cell["frames_capped"].status) == (1, "ok")


def test_a_feature_that_starts_under_a_fallen_ceiling_is_flagged(cell):
    assert to_result(cell["frames_capped"], None, None).flags == ["warm_start"]
