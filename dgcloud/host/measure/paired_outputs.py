"""What a pair's two models give for the same samples."""

from collections.abc import Sequence

from dgcloud.host.measure.agreement import Agreements, real_values
from dgcloud.host.measure.comparison import array_at
from dgcloud.host.measure.evaluators import is_right
from dgcloud.host.measure.generating import GeneratingSubject, compare_generations, first_logits_type
from dgcloud.host.measure.output_types import OutputTypes
from dgcloud.host.measure.subject import Subject
from dgcloud.host.measure.variety import Variety
from dgcloud.schema.plan import Baseline, Workload
from dgcloud.schema.records import Pairs


def compare_outputs(
    pairs: Pairs, baseline: Subject, candidate: Subject, shared: Workload | None, planned: Baseline
) -> None:
    """Fills in all that `pairs` says of outputs. With no `shared` samples, the baseline is only observed."""
    if isinstance(baseline, GeneratingSubject) and isinstance(candidate, GeneratingSubject):
        if shared:
            compare_generations(pairs, baseline, candidate)
        else:
            pairs.baseline_outputs = first_logits_type(baseline)
    elif shared:
        _compare_answers(pairs, baseline.with_workload(shared), candidate, planned)
    else:
        _observe_answers(pairs, baseline)


def _observe_answers(pairs: Pairs, baseline: Subject) -> None:
    variety, types = Variety(), OutputTypes()
    for number, answer in enumerate(baseline.answers(variety)):
        if number == 0:
            types.add(answer.outputs)
    pairs.baseline_varies, pairs.baseline_outputs = variety.varies, types.by_name


def _compare_answers(pairs: Pairs, baseline: Subject, candidate: Subject, planned: Baseline) -> None:
    steps = len(candidate.workload.steps())
    variety, types, agreements = Variety(), OutputTypes(), Agreements(steps)
    right_before, right_after = [], []
    for before, after in zip(baseline.answers(variety), candidate.answers(), strict=True):
        types.add(before.outputs)
        wanted = real_values(before.outputs, planned.baseline_scales)
        agreements.add(real_values(after.outputs, planned.candidate_scales), wanted)
        if (label := after.step.label) is not None:
            right_before.append(is_right(array_at(before.outputs, 0), label))
            right_after.append(is_right(array_at(after.outputs, 0), label))
    pairs.compared_steps, pairs.output_difference = steps, agreements.results()
    pairs.baseline_varies, pairs.baseline_outputs = variety.varies, types.by_name
    _add_scores(pairs, right_before, right_after)


def _add_scores(pairs: Pairs, right_before: Sequence[bool | None], right_after: Sequence[bool | None]) -> None:
    if not right_before or None in right_before:
        return
    pairs.baseline_top1 = right_before.count(True) / len(right_before)
    if None not in right_after:
        pairs.disputed_samples = sum(before != after for before, after in zip(right_before, right_after, strict=True))
