"""Measures one case, in a child process of its own, in the order that docs/measuring.md gives."""

import gc
import shutil
import time
from contextlib import suppress
from pathlib import Path

from dgcloud.host import machine
from dgcloud.host.engines import engine_class
from dgcloud.host.measure.accuracy_pass import check_accuracy
from dgcloud.host.measure.assignment import Assignment
from dgcloud.host.measure.generating import GeneratingSubject, check_generation
from dgcloud.host.measure.memory import MemoryGauge
from dgcloud.host.measure.paired_run import measure_pairs
from dgcloud.host.measure.series import Samples, Timeline
from dgcloud.host.measure.subject import Subject
from dgcloud.host.measure.timing import StopRule, Timer
from dgcloud.runtimes import Runtime
from dgcloud.schema.generation import MAX_PASSES, GenerationRecord, Pass
from dgcloud.schema.plan import Timing
from dgcloud.schema.records import CellRecord, Compilation, Memory, Operator, Window

_PROFILED_RUNS = 10


def runtime_version(runtime: Runtime) -> str:
    return engine_class(runtime).version


def measure(assignment: Assignment, scratch: Path, timer: Timer = Timer()) -> CellRecord:  # noqa: B008 - frozen
    """Raises `ModelError` where the case fails or is unsupported."""
    case = assignment.case
    subject = _subject(assignment, len(assignment.sides) - 1, scratch, timer)
    cell = assignment.cell("ok")
    cell.runtime_version = subject.engine.version
    passes = _time_first_load(subject, case.timing, cell)
    cell.load_ns += _time_loads(subject, StopRule(case.timing.load_runs - 1, case.timing.max_secs))
    if isinstance(subject, GeneratingSubject):
        cell.accuracy, token_ids, outputs = check_generation(subject)
        lengths = {"depth": len(subject.generation.filler), "prompt_tokens": len(subject.generation.prompt)}
        cell.generation = GenerationRecord(token_ids=token_ids, passes=passes[:MAX_PASSES], **lengths)
    else:
        cell.accuracy, outputs = check_accuracy(subject)
    cell.work = assignment.candidate.work().model_copy(update={"outputs": outputs})
    if case.timing.compile_runs:
        cell.compilation = _time_compilation(subject, StopRule(case.timing.compile_runs, case.timing.max_secs))
    profiled = StopRule(_PROFILED_RUNS, case.timing.max_secs)
    if case.profile:
        cell.profile = _profile(subject, profiled)
    if case.pairing and len(assignment.sides) > 1:
        baseline = _subject(assignment, 0, scratch, timer)
        cell.pairs = measure_pairs(assignment, case.pairing, baseline, subject)
        if assignment.confirming or case.profile:
            with suppress(Exception):  # A profile only explains a verdict, so its failure must not cost one.
                cell.pairs.baseline_profile = _profile(baseline, profiled)
                cell.pairs.candidate_profile = _profile(subject, profiled)
    return cell


def footprint(assignment: Assignment, scratch: Path, side: int, runs: int) -> Memory:
    """The memory of one side of a pair. The two compare only if each is the first thing that its process does."""
    subject = _subject(assignment, side, scratch, Timer())
    gauge = _start_gauge()
    with subject.load() as loaded:
        gauge.note_loaded()
        for _ in range(max(runs, len(subject.timed_steps))):
            loaded.time_next()
        return gauge.growth()


def _subject(assignment: Assignment, index: int, scratch: Path, timer: Timer) -> Subject:
    side = assignment.sides[index]
    engine = engine_class(side.runtime)(side.scenario)
    is_baseline = index < len(assignment.sides) - 1
    kind = GeneratingSubject if side.workload.generation else Subject
    return kind(engine, side.workload, assignment.blobs, scratch, timer, baseline=is_baseline)


def _start_gauge() -> MemoryGauge:
    # pydantic builds a model's validator on first use, which would count as the model's memory.
    Window(end_ms=0, count=0, mean_ns=0)
    gc.collect()
    return MemoryGauge()


def _time_first_load(subject: Subject, timing: Timing, cell: CellRecord) -> list[Pass]:
    """Also gives the timed generations, of a model that generates."""
    warm_up = StopRule(timing.warmup_runs, timing.max_secs, timing.warmup_min_secs, timing.run_delay_secs)
    timed = StopRule(max(1, timing.num_runs), timing.max_secs, timing.min_secs, timing.run_delay_secs)
    timer, gauge = subject.timer, _start_gauge()
    samples, timeline = Samples(timing.max_samples), Timeline(gauge.read_bytes)
    with subject.load() as loaded:
        gauge.note_loaded()
        cell.load_ns, cell.backend = [loaded.load_ns], loaded.backend()

        cell.warmup_count = 0
        for _ in warm_up.turns(timer):
            loaded.time_next()
            cell.warmup_count += 1
        gauge.read_bytes()

        loaded.rewind()
        start_ns, cpu_start_secs = timer.now_ns(), time.process_time()
        for _ in timed.turns(timer):
            duration_ns = loaded.time_next()
            timeline.add(duration_ns, timer.now_ns() - start_ns)
            samples.add(duration_ns)
        cpu_ms = 1000 * (time.process_time() - cpu_start_secs)
        frequencies_mhz = machine.cpu_frequencies_mhz()
        cell.timeline, cell.memory = timeline.windows(), gauge.growth()
    cell.first_ns, cell.calls = loaded.first_ns, samples.series()
    cell.surroundings = machine.surroundings()
    cell.surroundings.cpu_ms_per_inference = cpu_ms / cell.calls.count
    cell.surroundings.cpu_frequencies_mhz = frequencies_mhz
    return loaded.passes[cell.warmup_count :]


def _time_loads(
    subject: Subject, rule: StopRule, cache_folder: Path | None = None, *, empty: bool = False
) -> list[int]:
    loads_ns = []
    for _ in rule.turns(subject.timer):
        if cache_folder and empty:
            shutil.rmtree(cache_folder, ignore_errors=True)
            cache_folder.mkdir()
        with subject.load(cache_folder=cache_folder) as loaded:
            loads_ns.append(loaded.load_ns)
    return loads_ns


def _time_compilation(subject: Subject, rule: StopRule) -> Compilation:
    compilation, folder = Compilation(without_cache_ns=_time_loads(subject, rule)), subject.scratch / "cache"
    saving_ns = _time_loads(subject, rule, folder, empty=True)
    if size_bytes := sum(file.stat().st_size for file in folder.iterdir()):
        compilation.save_to_cache_ns, compilation.cache_size_bytes = saving_ns, size_bytes
        compilation.from_cache_ns = _time_loads(subject, rule, folder)
    return compilation


def _profile(subject: Subject, rule: StopRule) -> list[Operator]:
    with subject.load(profile_folder=subject.scratch) as loaded:
        operators = loaded.model.profile(
            loaded.time_next, lambda: [loaded.time_next() for _ in rule.turns(subject.timer)]
        )
    return sorted(operators, key=lambda operator: -operator.total_ns)
