"""The accuracy pass: every output of every step, and the evaluator."""

from collections.abc import Iterable, Sequence

from dgcloud.host.measure.comparison import Comparison, array_at, locate
from dgcloud.host.measure.evaluators import Evaluation, Observation, evaluate
from dgcloud.host.measure.output_types import OutputTypes
from dgcloud.host.measure.runner import Answer, Runner
from dgcloud.host.measure.variety import Variety
from dgcloud.schema.records import Accuracy
from dgcloud.schema.work import OutputType
from dgcloud.schema.workloads import Expected, Tolerance, Undecided


def check_accuracy(runner: Runner) -> tuple[Accuracy, dict[str, OutputType]]:
    """Also gives the types of the outputs."""
    workload = runner.workload
    comparisons: dict[int, Comparison] = {}
    observations: list[list[Observation]] = [[] for _ in workload.sequences]
    several_steps = sum(map(len, workload.sequences)) > 1
    variety = Variety()
    types = OutputTypes()
    for number, answer in enumerate(runner.answers(variety), 1):
        types.add(answer.outputs)
        scored = _compare(runner, answer, comparisons, f" in step {number}" if several_steps else "")
        if workload.evaluator:
            observations[answer.sequence].append(scored)

    evaluation = evaluate(workload.evaluator, observations) if workload.evaluator else Evaluation({}, None)
    in_order = [comparisons[position] for position in sorted(comparisons)]
    outputs = [comparison.result() for comparison in in_order]
    problem = next((output.problem for output in outputs if output.problem), evaluation.problem)
    sound = all(comparison.sound for comparison in comparisons.values())
    accuracy = Accuracy(
        passed=problem is None,
        max_abs_error=_largest(output.max_abs_error for output in outputs) if sound else None,
        mse=_largest(output.mse for output in outputs) if sound else None,
        reference=workload.reference,
        enforced=workload.accuracy_enforced,
        outputs=outputs,
        metrics=evaluation.metrics,
        samples=evaluation.samples,
        problem=problem,
        undecided=None if problem else _undecided(in_order),
        varies=variety.varies,
    )
    return accuracy, types.by_name


def _undecided(comparisons: Sequence[Comparison]) -> Undecided | None:
    """Where most of the compared values prove little: the reason of the first such output."""
    undecided = [comparison for comparison in comparisons if comparison.result().undecided]
    undecided_values = sum(comparison.count for comparison in undecided)
    values = sum(comparison.count for comparison in comparisons)
    return undecided[0].result().undecided if 2 * undecided_values > values else None


def _compare(runner: Runner, answer: Answer, comparisons: dict[int, Comparison], where: str) -> Observation:
    """Adds one step to `comparisons`, which are by position, and returns what an evaluator reads."""
    evaluator = runner.workload.evaluator
    scored_position = evaluator.output if evaluator else 0
    scored = Observation(array_at(answer.outputs, scored_position), label=answer.step.label)
    unchecked = dict(enumerate(answer.outputs))
    for expected in answer.step.expected:
        position = locate(answer.outputs, expected.tensor.name, expected.position)
        wanted = runner.array(expected.tensor)
        comparison = comparisons.setdefault(position, Comparison(expected.tensor.name))
        comparison.compare(array_at(answer.outputs, position), wanted, _tolerance(runner, expected, position), where)
        unchecked.pop(position, None)
        if position == scored_position:
            scored = scored._replace(expected=wanted)
    for position, output in unchecked.items():
        comparisons.setdefault(position, Comparison(output.name)).check_alone(output.array, where)
    return scored


def _tolerance(runner: Runner, expected: Expected, position: int) -> Tolerance | None:
    evaluator = runner.workload.evaluator
    if evaluator and position == evaluator.output and evaluator.kind != "top_k":
        return None
    scenario = runner.engine.scenario
    if scenario.fp16_ignored and not expected.fp16_written:
        return expected.tolerance
    return expected.fp16_tolerance if scenario.allow_fp16 else expected.tolerance


def _largest(figures: Iterable[float | None]) -> float | None:
    return max((figure for figure in figures if figure is not None), default=None)
