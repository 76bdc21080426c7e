"""A phone that needs no Java: it reads the plan from an APK, and reports the times and faults that a test asks for."""

import math
import random
import threading
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

from dgcloud.logs.framing import frame
from dgcloud.schema import records
from dgcloud.schema.apks import APP_PACKAGE, LOOP_PACKAGE, TEST_CLASS
from dgcloud.schema.launches import Launches, LaunchTimes
from dgcloud.schema.naming import matched_names
from dgcloud.schema.work import OutputType
from tests.support.phone import deaths
from tests.support.phone.assets import chosen_cases, plain_arguments, read_plan
from tests.support.phone.output import DEFAULT_DEVICE, RECORD_TAG, Entry, PhoneOutput, result, status
from tests.support.phone.sustained import feature_records

_TEST = {"class": TEST_CLASS, "current": 1, "id": "AndroidJUnitRunner", "numtests": 1, "test": "benchmark"}
_MIB = 1 << 20


@dataclass(frozen=True)
class Call:
    device: str
    run: str
    cases: list[int]


@dataclass
class ScriptedPhone:
    """Safe to share between threads. Its fields may be changed between executions."""

    latency_ms: float | Callable[[str, str, str], float] = 5.0
    """One figure, or a function of (device, model, "baseline" or "candidate")."""
    noise: float = 0.01
    """The spread of the samples, as a fraction of the latency."""
    seed: int = 0
    os_build: str = "google/shiba/shiba:14/AP2A.240805.005/12025142:user/release-keys"

    slowness_after: Callable[[float, list], float] = lambda secs, sides: 1
    """In a feature, the factor on every time: from the seconds since its first frame, and its stages."""
    starts_warm: bool = False
    working_watts: float | None = None
    """What an inference draws above idle. None is a phone without power rails."""
    watts_factor: Mapping[str, float] = field(default_factory=dict)
    """By "baseline" or "candidate"."""
    launch_factor: Callable[[list], float] = lambda sides: 1
    """The factor on one round of launches. A first one takes 20 inferences' time, and a later one 10."""
    last_window: int | None = None
    """A feature's log ends after so many windows, with or without `crash_in_case`."""

    crash_in_case: int | None = None
    crash_always: bool = False
    """Otherwise only the first time that each device reaches the case."""
    empty_log: bool = False
    lose_chunk: bool = False
    """The last part of the first cell's record is missing from every copy."""
    foreign_run: str | None = None
    """The records carry this token, in place of the job's."""
    cell_changes: Mapping[int, Mapping[str, object]] = field(default_factory=dict)
    """Case index -> fields of its CellRecord, such as {"status": "failed", "error": "..."}."""
    faulty_devices: Collection[str] | None = None
    """The devices to which the five faults above apply. The default is all."""

    calls: list[Call] = field(default_factory=list, init=False, repr=False)
    _crashes: Counter = field(default_factory=Counter, init=False, repr=False)
    _lock: threading.Lock = field(default_factory=threading.Lock, init=False, repr=False)

    @property
    def executions(self):
        return len(self.calls)

    def instrument(self, app, test, arguments, device=DEFAULT_DEVICE, pushed=None):
        arguments = plain_arguments(arguments)
        plan, plan_hash = read_plan(test)
        cases = chosen_cases(plan, arguments.get("cases"))
        output = self._execute("android", plan, plan_hash, cases, arguments.get("run", "-"), device)
        sent = "".join(status(2, dgcloud=line) for line in output.records_file.splitlines())
        passed = status(0, **_TEST, stream=".") + result(-1, stream="\n\nTime: 1.204\n\nOK (1 test)\n\n")
        ending = deaths.PROCESS_CRASHED if output.crashed else passed
        output.instrumentation = status(1, **_TEST, stream=f"\n{TEST_CLASS}:") + sent + ending
        return output

    def game_loop(self, app, loop, device=DEFAULT_DEVICE, pushed=None):
        plan, plan_hash = read_plan(app)
        cases = [case for case in plan.cases if case.loop == loop]
        return self._execute("game-loop", plan, plan_hash, cases, "-", device)

    def _execute(self, harness, plan, plan_hash, cases, run, device):
        faulty = self.faulty_devices is None or device in self.faulty_devices
        indexes = [case.index for case in cases]
        with self._lock:
            # Seeded by the device's own count, so that the order in which threads arrive changes nothing.
            dice = random.Random(f"{self.seed} {device} {sum(call.device == device for call in self.calls)}")
            self.calls.append(Call(device, run, indexes))
            crashes = faulty and self.crash_in_case in indexes and (self.crash_always or not self._crashes[device])
            self._crashes[device] += crashes
        if faulty and self.empty_log:
            return PhoneOutput()

        written = [_start(harness, plan, cases, device, self.os_build)]
        for case in cases:
            if case.frames:
                own = feature_records(self, plan, case, device)
                if self.last_window is not None:
                    written += own[: 1 + self.last_window]
                    break
                written += own
                continue
            written.append(records.BeginRecord(case=case.index))
            if crashes and case.index == self.crash_in_case:
                break
            cell = self._cell(plan.sides(case), case, device, dice)
            changes = self.cell_changes.get(case.index, {}) if faulty else {}
            written.append(records.CellRecord.model_validate(cell.model_dump() | dict(changes)))
        else:
            written.append(records.EndRecord())

        header = {"plan_hash": plan_hash, "execution": f"{random.SystemRandom().getrandbits(32):08x}"}
        header["run"] = (faulty and self.foreign_run) or run
        framed = [frame(record, sequence=number, **header) for number, record in enumerate(written)]
        if faulty and self.lose_chunk:
            next(parts for parts, record in zip(framed, written, strict=True) if record.type == "cell").pop()
        lines = [line for parts in framed for line in parts]
        entries = [Entry("I", RECORD_TAG, line) for line in lines]
        if crashes:
            entries += deaths.death(APP_PACKAGE if harness == "android" else LOOP_PACKAGE, deaths.SIGSEGV)
        return PhoneOutput(entries, records_file="".join(f"{line}\n" for line in lines), crashed=crashes)

    def time_ms(self, device, case, role, side):
        return self.latency_ms(device, case.model, role) if callable(self.latency_ms) else self.latency_ms

    def launches(self, device, case, versions):
        """`versions` are as `Plan.versions` gives them."""
        if not case.launches:
            return None
        times = {}
        for role, sides in zip(("candidate", "baseline"), versions, strict=False):
            usual_ns = 1e6 * sum(self.time_ms(device, case, role, side) for side in sides)
            later_ns = [round(10 * usual_ns * self.launch_factor(sides)) for _ in range(case.launches)]
            times[role] = LaunchTimes(first_ns=[2 * ns for ns in later_ns], later_ns=later_ns, cache_size_bytes=_MIB)
        return Launches(**times)

    def varies(self, side):
        """Whether a side's outputs depend on its inputs."""
        return True

    def first_ms(self, device, case, role, side):
        """The first inference after a load."""
        return 2 * self.time_ms(device, case, role, side)

    def outputs(self, side):
        """A side's outputs, as `Work.outputs` gives them."""
        if side.workload.generation and side.workload.generation.text:
            return {"text": OutputType(dtype="string", shape=[])}
        if side.workload.generation:
            return {"logits": OutputType(dtype="float32", shape=[200])}
        return {"y": OutputType(dtype="float32", shape=[1, 16])}

    def text(self, side):
        """What a side without logits writes."""
        return "the same"

    def output_difference(self, baseline, candidate):
        """The two sides give equal values, for each output that the candidate still has."""
        before = self.outputs(baseline)
        matched = matched_names(list(before), list(self.outputs(candidate)))
        return [
            output_error(name, _steps(candidate.workload))
            if name in matched
            else records.OutputError(name=name, passed=False, problem="the model has no such output")
            for name in before
        ]

    def _cell(self, sides, case, device, dice):
        baseline, workload = sides[0].workload.file, sides[-1].workload

        def times_ns(side, count, factor=1):
            ms = self.time_ms(device, case, side, sides[0 if side == "baseline" else -1])
            return [round(ms * factor * 1e6 * dice.lognormvariate(0, self.noise)) for _ in range(count)]

        def first_ms(role):
            ms = self.first_ms(device, case, role, sides[0 if role == "baseline" else -1])
            return ms * dice.lognormvariate(0, self.noise)

        backend = records.Backend(requested=case.scenario.backend, observed=case.scenario.backend)
        memory = records.Memory(
            loaded_bytes=workload.file.size_bytes + _MIB, peak_bytes=workload.file.size_bytes + 4 * _MIB
        )
        samples_ns = times_ns("candidate", max(1, min(case.timing.num_runs, case.timing.max_samples)))
        pairs = None
        if len(sides) > 1:
            slot = case.pairing.samples_per_slot
            blocks = [
                records.Block(
                    order=order,
                    baseline_ns=[times_ns("baseline", slot) for _ in "AA"],
                    candidate_ns=[times_ns("candidate", slot) for _ in "BB"],
                )
                for order in case.pairing.orders
            ]
            pairs = records.Pairs(
                blocks=blocks,
                baseline_sha256=baseline.identity_sha256,
                baseline_size_bytes=baseline.size_bytes,
                baseline_backend=backend,
                baseline_load_ns=times_ns("baseline", len(blocks), factor=4),
                candidate_load_ns=times_ns("candidate", len(blocks), factor=4),
                baseline_memory=memory,
                candidate_memory=memory,
                baseline_varies=self.varies(sides[0]),
                baseline_outputs=self.outputs(sides[0]),
                compared_steps=0,
                changes=case.baseline and case.baseline.changes,
            )
            if sides[0].shared_workload and "text" in pairs.baseline_outputs:
                if self.text(sides[0]) == self.text(sides[1]):
                    pairs.compared_steps = _steps(workload)
                    pairs.output_difference = [records.OutputError(name="text", passed=True)]
            elif sides[0].shared_workload:
                pairs.compared_steps, pairs.output_difference = _steps(workload), self.output_difference(*sides)
            for block in [] if workload.generation else blocks:
                first = records.Slots(baseline=[[first_ms("baseline")]], candidate=[[first_ms("candidate")]])
                block.metrics["first_ms"] = first
        return records.CellRecord(
            case=case.index,
            model=case.model,
            scenario=case.scenario.name,
            model_sha256=workload.file.identity_sha256,
            model_size_bytes=workload.file.size_bytes,
            expected_ms=workload.expected_ms,
            status="ok",
            backend=backend,
            load_ns=times_ns("candidate", case.timing.load_runs, factor=4),
            first_ns=round(1e6 * first_ms("candidate")),
            warmup_count=case.timing.warmup_runs,
            calls=_series(samples_ns),
            memory=memory,
            surroundings=records.Surroundings(
                thermal_status_start=0, thermal_status_max=0, battery_percent=100, charging=True, foreground=True
            ),
            accuracy=_accuracy(workload).model_copy(update={"varies": self.varies(sides[-1])}),
            pairs=pairs,
            launches=self.launches(device, case, [[side] for side in reversed(sides)]),
            work=case.work.model_copy(update={"outputs": self.outputs(sides[-1])}),
        )


def output_error(name, steps=1, *, snr_db=math.inf):
    """An entry of `output_difference`. The candidate adds noise that has nothing to do with the baseline's values."""
    noise = 10 ** (-snr_db / 10)
    sums = records.OutputSums(
        baseline_squares=1,
        candidate_squares=1 + noise,
        products=1,
        error_squares=noise,
        rows=steps,
        matching_rows=steps,
    )
    if steps > 1:
        sums.centred_baseline_squares, sums.centred_candidate_squares, sums.centred_products = 1, 1 + noise, 1
    return records.OutputError(name=name, passed=True, max_abs_error=math.sqrt(noise), mse=noise, sums=sums)


def _steps(workload):
    return workload.generation.new_tokens if workload.generation else len(workload.steps())


def _start(harness, plan, cases, device, os_build):
    return records.StartRecord(
        harness=harness,
        harness_version="scripted",
        runtime=plan.runtime,
        runtime_version="scripted",
        device=records.DeviceFacts(
            manufacturer="Google",
            model=device,
            os_version="14",
            os_build=os_build,
            sdk=34,
            abi="arm64-v8a",
            cpu_count=8,
            emulator=False,
            debuggable=False,
        ),
        cases=[records.CaseName(index=case.index, model=case.model, scenario=case.scenario.name) for case in cases],
    )


def _series(samples_ns):
    return records.Series(
        count=len(samples_ns),
        sum_ns=sum(samples_ns),
        sum_squares_ns2=sum(float(sample) ** 2 for sample in samples_ns),
        min_ns=min(samples_ns),
        max_ns=max(samples_ns),
        samples_ns=samples_ns,
    )


def _accuracy(workload):
    error = 0.0 if workload.reference else None
    return records.Accuracy(
        passed=True, max_abs_error=error, mse=error, reference=workload.reference, enforced=workload.accuracy_enforced
    )
