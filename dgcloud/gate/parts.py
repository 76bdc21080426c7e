"""A generation's cell is judged by its mean time for a token. Two other times are judged as cells of their own.

A slow-down of prefill, or one that shows only at depth, would vanish in that mean.
"""

from collections.abc import Callable, Iterator, Sequence

from dgcloud.logs.figures import NS_PER_MS, latency_of
from dgcloud.logs.generation import deepest_token_ns
from dgcloud.schema.cells import CellKey
from dgcloud.schema.generation import STRETCHES, Pass
from dgcloud.schema.metrics import FIRST_TOKEN, PREFILL
from dgcloud.schema.records import Block, Pairs
from dgcloud.schema.results import Attempt, Result, Results

FIRST_TOKEN_PART = "first token"
DEEPEST_PART = "deepest tokens"
PARTS = (FIRST_TOKEN_PART, DEEPEST_PART)
"""As a cell's `metric`."""

_FIRST_TOKEN_FIGURES = (FIRST_TOKEN.name, PREFILL.name)
_TimeOf = Callable[[Pass], int]


def with_parts(results: Results) -> Results:
    """The parts come after all the cells. They are never stored."""
    cells = [result for result in results.results if not is_part(result)]
    parts = [part for result in cells for part in parts_of(result)]
    return results.model_copy(update={"results": [*cells, *parts]}) if parts else results


def is_part(result: Result) -> bool:
    return result.metric in PARTS and result.work is not None and result.work.generates


def whole_key(result: Result) -> CellKey:
    """What a cell and its parts share."""
    return result.key._replace(metric=None) if is_part(result) else result.key


def answers_for(result: Result, figure: str) -> bool:
    """Whether a figure's budget is judged on this row. Each is judged on one row of a generation."""
    if is_part(result):
        return result.metric == FIRST_TOKEN_PART and figure in _FIRST_TOKEN_FIGURES
    return figure not in _FIRST_TOKEN_FIGURES or not _passes(result)


def parts_of(result: Result) -> Iterator[Result]:
    passes = _passes(result)
    if not passes:
        return
    for name, time_of in times_of(passes[0]).items():
        part = _part(result, name, time_of)
        part.metrics = {figure: value for figure, value in result.metrics.items() if answers_for(part, figure)}
        yield part


def times_of(example: Pass) -> dict[str, _TimeOf]:
    """The parts that generations of this length have."""
    times: dict[str, _TimeOf] = {FIRST_TOKEN_PART: lambda times: times.first_token_ns}
    if len(example.stretches_ns) == STRETCHES:
        times[DEEPEST_PART] = deepest_token_ns
    return times


def _passes(result: Result) -> list[Pass]:
    return result.generation.passes if result.status == "ok" and result.generation else []


def _part(result: Result, name: str, time_of: _TimeOf) -> Result:
    samples_ms = [time_of(times) / NS_PER_MS for times in _passes(result)]
    return Result(
        **result.names() | {"metric": name},
        status="ok",
        latency_ms=latency_of(samples_ms),
        samples_ms=samples_ms,
        conditions=result.conditions,
        flags=result.flags,
        work=result.work,
        baseline=result.baseline,
        source=result.source,
        pairs=[_part_of_pairs(pairs, time_of) for pairs in result.pairs],
        attempts=[
            Attempt(job=attempt.job, status="ok", median_ms=attempt.part_medians_ms[name])
            for attempt in result.attempts
            if name in attempt.part_medians_ms
        ],
    )


def _part_of_pairs(pairs: Pairs, time_of: _TimeOf) -> Pairs:
    blocks = part_blocks(pairs.blocks, time_of)
    return pairs.model_copy(update={"blocks": blocks, "baseline_memory": None, "candidate_memory": None})


def part_blocks(blocks: Sequence[Block], time_of: _TimeOf) -> list[Block]:
    return [
        Block(
            order=block.order,
            baseline_ns=[[time_of(times)] for times in block.baseline_passes],
            candidate_ns=[[time_of(times)] for times in block.candidate_passes],
        )
        for block in blocks
    ]
