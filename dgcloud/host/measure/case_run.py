"""Measures one case, in a child process of its own, in the order that docs/measuring.md gives."""

import gc
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path

from dgcloud.host import machine
from dgcloud.host.engines import engine_class
from dgcloud.host.errors import ModelError, Unsupported
from dgcloud.host.measure.accuracy_pass import check_accuracy
from dgcloud.host.measure.assignment import Assignment, Measured
from dgcloud.host.measure.footprint import measure_footprint
from dgcloud.host.measure.generating import GeneratingRunner, check_generation
from dgcloud.host.measure.memory import MemoryGauge
from dgcloud.host.measure.paired_run import measure_pairs, observe_baseline
from dgcloud.host.measure.quality import score_passage
from dgcloud.host.measure.runner import Runner
from dgcloud.host.measure.series import Samples, Timeline
from dgcloud.host.measure.text_checks import TEXT_OUTPUTS, check_text
from dgcloud.host.measure.timing import StopRule, Timer
from dgcloud.host.process.forks import WaitingFork
from dgcloud.runtimes import Runtime
from dgcloud.schema.generation import MAX_PASSES, GenerationRecord, Pass
from dgcloud.schema.records import Accuracy, CellRecord, Compilation, Memory, Operator, Window
from dgcloud.schema.timing import LeakCheck, Timing

_Beside = Callable[[CellRecord], AbstractContextManager[object]]
"""Other work to do while the outputs are checked, given the cell's figures so far. Nothing is timed meanwhile."""

_PROFILED_RUNS = 10
_LARGEST_DOUBLED_BYTES = 256 << 20
"""A model with a higher peak gets no second load just to save time, because memory might run out."""


def runtime_version(runtime: Runtime) -> str | None:
    return engine_class(runtime).version or None


def measure_with_footprints(assignment: Assignment, scratch: Path) -> Measured:
    """Also gives each side's memory, where a copy of this process could take it while the outputs were checked.

    The copies are made first, because they must never have loaded a model.
    """
    sides = range(len(assignment.sides))
    footprints: list[Memory | None] = [None for _ in sides]
    with ExitStack() as stack:
        forks = [stack.enter_context(closing(WaitingFork(partial(footprint, assignment, scratch, n)))) for n in sides]

        @contextmanager
        def taking_footprints(cell: CellRecord) -> Iterator[None]:
            has_room = cell.memory and (cell.memory.peak_bytes or 0) <= _LARGEST_DOUBLED_BYTES
            started = forks if has_room else []
            for fork in started:
                fork.start(assignment.leak_check_after(cell))
            yield
            for side, fork in enumerate(started):
                footprints[side] = fork.answer()

        return Measured(measure(assignment, scratch, beside_checks=taking_footprints), footprints)


def measure(
    assignment: Assignment,
    scratch: Path,
    timer: Timer = Timer(),  # noqa: B008 - frozen
    beside_checks: _Beside = nullcontext,
) -> CellRecord:
    """Raises `ModelError` where the case fails, or its baseline is unsupported."""
    case = assignment.case
    pairing = case.pairing if len(assignment.sides) > 1 else None
    try:
        runner = _runner(assignment, len(assignment.sides) - 1, scratch, timer)
        cell = _measure_alone(assignment, runner, beside_checks)
    except Unsupported as error:
        cell = assignment.failed_cell(error)
        if pairing:
            with suppress(ModelError):  # If the baseline does not run either, no back end was lost.
                cell.pairs = observe_baseline(assignment, _runner(assignment, 0, scratch, timer))
        return cell
    if pairing and cell.calls:
        baseline = _runner(assignment, 0, scratch, timer)
        cell.pairs = measure_pairs(assignment, pairing, baseline, runner, cell.calls.samples_ns)
        if assignment.confirming or case.profile:
            with suppress(Exception):  # A profile only explains a verdict, so its failure must not cost one.
                cell.pairs.baseline_profile = _profile(baseline, case.timing)
                cell.pairs.candidate_profile = _profile(runner, case.timing)
    return cell


def footprint(assignment: Assignment, scratch: Path, side: int, leak_check: LeakCheck | None) -> Memory:
    """The memory of one side. It must be the only thing that its process does."""
    return measure_footprint(_runner(assignment, side, scratch, Timer()), assignment.case.timing.max_secs, leak_check)


def _measure_alone(assignment: Assignment, runner: Runner, beside_checks: _Beside) -> CellRecord:
    timing = assignment.case.timing
    cell = assignment.cell("ok")
    cell.runtime_version = runner.engine.version
    passes = _time_first_load(runner, timing, cell)
    cell.load_ns += _time_loads(runner, StopRule(timing.load_runs - 1, timing.max_secs))
    if isinstance(runner, GeneratingRunner):
        token_ids: list[int] = []
        text = None
        if runner.generation.text:
            workload, outputs = runner.workload, TEXT_OUTPUTS
            cell.accuracy = Accuracy(passed=True, reference=workload.reference, enforced=workload.accuracy_enforced)
            with runner.text_generator() as generator:
                text = check_text(generator, runner.generation, cell.accuracy)
        else:
            cell.accuracy, token_ids, outputs = check_generation(runner)
        lengths = {"depth": len(runner.generation.filler), "prompt_tokens": len(runner.generation.prompt)}
        cell.generation = GenerationRecord(token_ids=token_ids, text=text, passes=passes[:MAX_PASSES], **lengths)
        score_passage(runner, cell)
    else:
        with beside_checks(cell):
            cell.accuracy, outputs = check_accuracy(runner)
    cell.work = assignment.candidate.work().model_copy(update={"outputs": outputs})
    if timing.compile_runs:
        cell.compilation = _time_compilation(runner, StopRule(timing.compile_runs, timing.max_secs))
    if assignment.case.profile:
        cell.profile = _profile(runner, timing)
    return cell


def _runner(assignment: Assignment, index: int, scratch: Path, timer: Timer) -> Runner:
    side = assignment.sides[index]
    engine = engine_class(side.runtime)(side.scenario)
    is_baseline = index < len(assignment.sides) - 1
    kind = GeneratingRunner if side.workload.generation else Runner
    return kind(engine, side.workload, assignment.blobs, scratch, timer, baseline=is_baseline)


def _start_gauge() -> MemoryGauge:
    # pydantic builds a model's validator on first use, which would count as the model's memory.
    Window(end_ms=0, count=0, mean_ns=0)
    gc.collect()
    return MemoryGauge()


def _time_first_load(runner: Runner, timing: Timing, cell: CellRecord) -> list[Pass]:
    """Also gives the timed generations, of a model that generates."""
    warm_up = StopRule(timing.warmup_runs, timing.max_secs, timing.warmup_min_secs, timing.run_delay_secs)
    steps = len(runner.walk())
    multiple_of = steps if timing.whole_walks else 1
    timed = StopRule(max(1, timing.num_runs), timing.max_secs, timing.min_secs, timing.run_delay_secs, multiple_of)
    timer, gauge = runner.timer, _start_gauge()
    samples, timeline = Samples(timing.max_samples, steps), Timeline(gauge.read_bytes)
    with runner.load() as loaded:
        gauge.note_loaded()
        cell.load_ns, cell.backend = [loaded.load_ns], loaded.backend()

        cell.warmup_count = 0
        for _ in warm_up.turns(timer):
            loaded.time_next()
            cell.warmup_count += 1
        warm = gauge.read_use()

        loaded.rewind()
        cpu_start_secs, start_ns = time.process_time(), timer.now_ns()
        for _ in timed.turns(timer, start_ns):
            duration_ns = loaded.time_next()
            timeline.add(duration_ns, timer.now_ns() - start_ns)
            samples.add(duration_ns)
        cpu_ms = 1000 * (time.process_time() - cpu_start_secs)
        frequencies_mhz = machine.cpu_frequencies_mhz()
        cell.timeline, cell.memory = timeline.windows(), gauge.growth()
        loop_growth_bytes = gauge.growth_since_bytes(warm)
    cell.first_ns, cell.calls = loaded.first_ns, samples.series()
    if loop_growth_bytes is not None:
        cell.memory.leak_bytes = loop_growth_bytes / cell.calls.count
    cell.surroundings = machine.surroundings()
    if not loaded.restarts:
        cell.surroundings.cpu_ms_per_inference = cpu_ms / cell.calls.count
    cell.surroundings.cpu_frequencies_mhz = frequencies_mhz
    return loaded.passes[cell.warmup_count :]


def _time_loads(runner: Runner, rule: StopRule, cache_folder: Path | None = None, *, empty: bool = False) -> list[int]:
    loads_ns = []
    for _ in rule.turns(runner.timer):
        if cache_folder and empty:
            shutil.rmtree(cache_folder, ignore_errors=True)
            cache_folder.mkdir()
        with runner.load(cache_folder=cache_folder) as loaded:
            loads_ns.append(loaded.load_ns)
    return loads_ns


def _time_compilation(runner: Runner, rule: StopRule) -> Compilation:
    compilation, folder = Compilation(without_cache_ns=_time_loads(runner, rule)), runner.scratch / "cache"
    saving_ns = _time_loads(runner, rule, folder, empty=True)
    if size_bytes := sum(file.stat().st_size for file in folder.iterdir()):
        compilation.save_to_cache_ns, compilation.cache_size_bytes = saving_ns, size_bytes
        compilation.from_cache_ns = _time_loads(runner, rule, folder)
    return compilation


def _profile(runner: Runner, timing: Timing) -> list[Operator]:
    rule = StopRule(_PROFILED_RUNS, timing.max_secs)
    with runner.load(profile_folder=runner.scratch) as loaded:
        operators = loaded.model.profile(
            loaded.time_next, lambda: [loaded.time_next() for _ in rule.turns(runner.timer)]
        )
    return sorted(operators, key=lambda operator: -operator.total_ns)
