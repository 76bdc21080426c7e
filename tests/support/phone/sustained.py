"""A scripted phone's features. The host's frame loop runs them, on a clock that only the script moves."""

from dgcloud.host.features import opening_record
from dgcloud.host.measure.frame_loop import run_frames
from dgcloud.schema.records import Backend, Memory, SustainedRun, WindowRecord
from tests.support.host.plans import SteppingTimer
from tests.support.phone.rails import rail_readings

RESIDENT_BYTES = 80_000_000


def scripted_windows(costs_ms, pace, slowness):
    """`slowness` gives the factor on every cost, from the seconds since the first frame."""
    timer = SteppingTimer()

    def member(cost_ms):
        def infer():
            took_ns = round(cost_ms * 1e6 * slowness(timer.ns / 1e9))
            timer.ns += took_ns
            return took_ns

        return infer

    return list(run_frames([member(cost_ms) for cost_ms in costs_ms], pace, timer))


def feature_records(phone, plan, case, device):
    """From the case's begin record to its cell. The thermal status stays nominal, and the clock's ceiling falls."""
    opening = opening_record(case)
    written, cell = [opening], opening.cell.model_copy(deep=True, update={"status": "ok"})
    if case.frames.needs_rails and phone.working_watts is None:
        return [opening, cell.model_copy(update={"status": "unsupported", "error": "The device has no power rails"})]
    cell.launches = phone.launches(device, case, plan.versions(case))
    for role, stages in (("baseline", case.frames.baseline), ("candidate", case.frames.stages)):
        sides = plan.stage_sides(stages)
        if not sides:
            continue

        def slowness(secs, sides=sides):
            return phone.slowness_after(secs, sides)

        windows = scripted_windows(
            [phone.time_ms(device, case, role, side) for side in sides], case.frames.pace, slowness
        )
        for window in windows:
            window.thermal_status, window.rss_bytes = 0, RESIDENT_BYTES
            window.clock_ceilings = [1, 1 / slowness(window.end_ms / 1000 - 0.1)]
            written.append(WindowRecord(case=case.index, is_baseline=role == "baseline", window=window))
        run = SustainedRun(
            load_ns=16_000_000,
            first_ns=8_000_000,
            backends=[Backend(requested=side.scenario.backend, observed=side.scenario.backend) for side in sides],
            memory=Memory(loaded_bytes=5_000_000, peak_bytes=9_000_000),
            started_warm=phone.starts_warm,
            window_count=len(windows),
        )
        if case.frames.energy:
            run.rail_readings = []
        if case.frames.energy and phone.working_watts is not None:
            busy_secs = sum(sum(window.sums_ns) for window in windows) / 1e9
            joules = busy_secs * phone.working_watts * phone.watts_factor.get(role, 1)
            run.rail_readings = rail_readings(windows[-1].end_ms / 1000, joules)
        setattr(cell.feature, role, run)
    return [*written, cell]
