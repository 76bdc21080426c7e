"""What a pair's two models give for the same samples."""

import operator
from collections.abc import Mapping, Sequence

from dgcloud.host.engines.port import Output
from dgcloud.host.measure.agreement import Agreements, real_values
from dgcloud.host.measure.comparison import array_at, locate
from dgcloud.host.measure.evaluators import Ranks, as_real
from dgcloud.host.measure.generating import GeneratingRunner, compare_generations, first_logits_type
from dgcloud.host.measure.output_types import OutputTypes
from dgcloud.host.measure.quality import compare_on_passage
from dgcloud.host.measure.runner import Runner
from dgcloud.host.measure.text_checks import compare_texts
from dgcloud.host.measure.variety import Variety
from dgcloud.schema.plan import Baseline
from dgcloud.schema.records import Pairs
from dgcloud.schema.tensors import Array
from dgcloud.schema.workloads import Evaluator, Quantisation, Workload


def compare_outputs(
    pairs: Pairs, baseline: Runner, candidate: Runner, shared: Workload | None, planned: Baseline
) -> None:
    """Fills in all that `pairs` says of outputs. With no `shared` samples, the baseline is only observed."""
    if isinstance(baseline, GeneratingRunner) and isinstance(candidate, GeneratingRunner):
        if baseline.generation.text:
            compare_texts(pairs, baseline.pieces(), candidate.pieces() if shared else None)
        elif shared:
            compare_generations(pairs, baseline, candidate)
        else:
            pairs.baseline_outputs = first_logits_type(baseline)
        compare_on_passage(pairs, baseline, candidate)
    elif shared:
        _compare_answers(pairs, baseline.with_workload(shared), candidate, planned)
    else:
        _observe_answers(pairs, baseline)


def _observe_answers(pairs: Pairs, baseline: Runner) -> None:
    variety, types = Variety(), OutputTypes()
    for number, answer in enumerate(baseline.answers(variety)):
        if number == 0:
            types.add(answer.outputs)
    pairs.baseline_varies, pairs.baseline_outputs = variety.varies, types.by_name


def _compare_answers(pairs: Pairs, baseline: Runner, candidate: Runner, planned: Baseline) -> None:
    steps = len(candidate.workload.steps())
    variety, types, agreements = Variety(), OutputTypes(), Agreements(steps)
    evaluator = candidate.workload.evaluator
    scores = _Scores(evaluator, planned) if evaluator else None
    for before, after in zip(baseline.answers(variety), candidate.answers(), strict=True):
        types.add(before.outputs)
        wanted = real_values(before.outputs, planned.baseline_scales)
        agreements.add(real_values(after.outputs, planned.candidate_scales), wanted)
        if scores and after.step.label is not None:
            scores.add(before.outputs, after.outputs, after.step.label)
    pairs.compared_steps, pairs.output_difference = steps, agreements.results()
    pairs.baseline_varies, pairs.baseline_outputs = variety.varies, types.by_name
    if scores:
        scores.add_to(pairs)


class _Scores:
    """Both sides' ranks for the candidate's labels."""

    def __init__(self, evaluator: Evaluator, planned: Baseline) -> None:
        self._position, self._planned = evaluator.output, planned
        self._before, self._after = Ranks(evaluator.threshold), Ranks(evaluator.threshold)

    def add(self, before: Sequence[Output], after: Sequence[Output], label: int) -> None:
        given = _real_at(after, self._position, self._planned.candidate_scales)
        wanted = _real_at(before, self._baseline_position(before, after), self._planned.baseline_scales)
        # With another number of classes, a label means something else.
        has_same_classes = given is not None and wanted is not None and max(2, given.size) == max(2, wanted.size)
        self._before.add(wanted if has_same_classes else None, label)
        self._after.add(given, label)

    def add_to(self, pairs: Pairs) -> None:
        right_before, right_after = self._before.right_samples(), self._after.right_samples()
        if right_before:
            pairs.baseline_top1 = sum(right_before) / len(right_before)
        if right_before and right_after:
            pairs.disputed_samples = sum(map(operator.ne, right_before, right_after))

    def _baseline_position(self, before: Sequence[Output], after: Sequence[Output]) -> int:
        name = after[self._position].name if self._position < len(after) else ""
        return locate(before, name, self._position) if name else self._position


def _real_at(outputs: Sequence[Output], position: int, scales: Mapping[str, Quantisation]) -> Array | None:
    array = array_at(outputs, position)
    return None if array is None else as_real(array, scales.get(outputs[position].name))
