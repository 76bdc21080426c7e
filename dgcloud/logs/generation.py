"""The figures of a generation, from the times that the harness recorded."""

from collections.abc import Sequence
from statistics import fmean, median

from dgcloud.logs.figures import NS_PER_MS
from dgcloud.schema.frames import NS_PER_SEC
from dgcloud.schema.generation import STRETCHES, DepthPoint, GenerationRecord, GenerationResult, Pass
from dgcloud.schema.metrics import DECODE, DEEPEST_TOKEN, ENCODER, FIRST_TOKEN, PREFILL


def generation_result(record: GenerationRecord) -> GenerationResult:
    start = record.depth + record.prompt_tokens
    points = []
    for place, times_ns in enumerate(zip(*(each.stretches_ns for each in record.passes), strict=True)):
        own_steps = _steps_in(place, record.passes[0])
        speed = len(own_steps) * NS_PER_SEC / max(1, median(times_ns))
        points.append(DepthPoint(depth=start + fmean(own_steps), tokens_per_sec=speed))
    return GenerationResult(**dict(record), speed_by_depth=points)


def generation_metrics(record: GenerationRecord, token_ms: float) -> dict[str, float]:
    """Medians over the generations. `token_ms` is the cell's median, which no cap on the passes touches."""
    if not record.passes or token_ms <= 0:
        return {}
    metrics = {name: median(times_ms) for name, times_ms in part_times_ms(record.passes).items()}
    metrics |= {
        PREFILL.name: record.prompt_tokens * NS_PER_SEC / max(1, median(each.prefill_ns for each in record.passes)),
        DECODE.name: 1000 / token_ms,
    }
    if encodes_ns := [each.encode_ns for each in record.passes if each.encode_ns is not None]:
        metrics[ENCODER.name] = median(encodes_ns) / NS_PER_MS
    return metrics


def part_times_ms(passes: Sequence[Pass]) -> dict[str, list[float]]:
    """By metric, each generation's times other than its mean for a token. Short generations have no depth."""
    if not passes:
        return {}
    times_ms = {FIRST_TOKEN.name: [each.first_token_ns / NS_PER_MS for each in passes]}
    if len(passes[0].stretches_ns) == STRETCHES:
        times_ms[DEEPEST_TOKEN.name] = [_deepest_token_ns(each) / NS_PER_MS for each in passes]
    return times_ms


def _deepest_token_ns(times: Pass) -> int:
    """The mean over the last quarter of the stretches."""
    stretches = len(times.stretches_ns)
    first = stretches - max(1, stretches // 4)
    count = sum(len(_steps_in(place, times)) for place in range(first, stretches))
    return sum(times.stretches_ns[first:]) // max(1, count)


def _steps_in(place: int, times: Pass) -> range:
    steps, stretches = times.steps, len(times.stretches_ns)
    return range(-(-place * steps // stretches), -(-(place + 1) * steps // stretches))
