"""Guesses the sizes that a model leaves open, the likeliest first."""

import math
import re
from collections.abc import Iterator, Sequence

from dgcloud.host.signature import TensorSpec
from dgcloud.suite.data import shapes
from dgcloud.suite.data.shapes import Pattern
from dgcloud.suite.models.graphs.graph import Graph

Shapes = dict[str, list[int]]
"""By input."""

# Sides of photos, lengths of text, a window and a second of sound, and a batch that nothing marks as one.
_OTHER_SIZES = (256, 64, 384, 512, 32, 16, 16_000, 1)
_MAX_VALUES = 1 << 24
_MAX_TABLES = 2
_MAX_POSITIONS = 4096  # A longer table is a vocabulary.
_LENGTH_NAME = re.compile(r"(?:(?P<of>.+)_)?len(?:gth)?s?")
_KEEPS_SHAPE = frozenset({"Identity", "Cast", "QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear"})


def guesses(specs: Sequence[TensorSpec], graph: Graph | None) -> Iterator[Shapes]:
    """Yields a shape for every input, each time another. Every input must have a known rank."""
    patterns: dict[str, Pattern] = {spec.name: spec.shape or [] for spec in specs}
    if graph:
        patterns = _with_sizes_of_weights(patterns, graph)
    all_patterns = list(patterns.values())
    first = shapes.examples(all_patterns)
    sizes = [*_table_sizes(graph), *_OTHER_SIZES] if graph else _OTHER_SIZES
    # ExecuTorch bounds every dimension of a dynamic input, so the first may be no batch.
    at_bounds = [[shapes.largest(size) or size for size in pattern] for pattern in all_patterns]
    candidates = [
        first,
        shapes.examples(at_bounds),
        *(shapes.examples([_with_colours(pattern, axis) for pattern in all_patterns]) for axis in (1, 3)),
        *(shapes.examples(all_patterns, size) for size in sizes),
        *(shapes.examples([_without_batch(pattern, size) for pattern in all_patterns], size) for size in sizes),
    ]
    tried = []
    for guess in candidates:
        if guess not in tried and (guess is first or all(math.prod(shape) <= _MAX_VALUES for shape in guess)):
            tried.append(guess)
            yield dict(zip(patterns, guess, strict=True))


def _with_colours(pattern: Pattern, axis: int) -> Pattern:
    """Gives three channels to a picture that is open in all but its batch."""
    is_open = len(pattern) == 4 and all(shapes.largest(size) is None for size in pattern[1:])
    return [*pattern[:axis], 3, *pattern[axis + 1 :]] if is_open else pattern


def _without_batch(pattern: Pattern, size: int) -> Pattern:
    """Takes the only dimension of an input for a length, unless it is named a batch."""
    is_open = len(pattern) == 1 and shapes.largest(pattern[0]) is None
    return [size] if is_open and "batch" not in str(pattern[0]).lower() else pattern


def stated_length(spec: TensorSpec, specs: Sequence[TensorSpec], guess: Shapes) -> int | None:
    """Returns the value for an input that states another's length, as `speech_lengths` does for `speech`."""
    named = _LENGTH_NAME.fullmatch(spec.name)
    if not named or spec.dtype not in ("int32", "int64"):
        return None
    patterns = shapes.with_batches_of_one([each.shape or [] for each in specs])
    lengths = {
        length
        for each, pattern in zip(specs, patterns, strict=True)
        if each is not spec and named["of"] in (None, each.name)
        for size, length in zip(pattern, guess[each.name], strict=True)
        if not isinstance(size, int)
    }
    return lengths.pop() if len(lengths) == 1 else None


def _with_sizes_of_weights(patterns: dict[str, Pattern], graph: Graph) -> dict[str, Pattern]:
    """Closes the dimension that a first layer's weights settle, such as Whisper's number of mel bins."""
    sources: dict[str, str] = {}
    settled = {name: list(pattern) for name, pattern in patterns.items()}
    for node in graph.nodes:
        inputs = [sources.get(name, name) for name in node.inputs]
        if node.operator in _KEEPS_SHAPE:
            sources[node.outputs[0]] = inputs[0]
        if len(inputs) < 2 or inputs[0] not in settled or inputs[1] not in graph.constants:
            continue
        pattern, weights = settled[inputs[0]], graph.constants[inputs[1]].shape
        if node.operator in ("Conv", "ConvInteger") and len(pattern) == len(weights) > 2:
            axis, size = 1, weights[1] * (node.integers.get("group") or 1)
        elif node.operator in ("MatMul", "MatMulInteger") and pattern and len(weights) == 2:
            axis, size = -1, weights[0]
        elif node.operator == "Gemm" and pattern and len(weights) == 2 and not node.integers.get("transA"):
            axis, size = -1, weights[1 if node.integers.get("transB") else 0]
        else:
            continue
        if not isinstance(pattern[axis], int):
            pattern[axis] = size
    closed = {
        name: size
        for key, pattern in patterns.items()
        for name, size in zip(pattern, settled[key], strict=True)
        if isinstance(name, str) and isinstance(size, int)
    }
    return {name: shapes.with_sizes(pattern, closed) for name, pattern in settled.items()}


def _table_sizes(graph: Graph) -> list[int]:
    """Guesses lengths from the model's tables.

    A table of positions has a row for each frame, or for every second one after a stride, as in Whisper.
    """
    lengths = []
    for node in graph.nodes:
        if node.operator in ("Add", "Gather", "Slice", "DequantizeLinear"):
            for name in filter(graph.constants.__contains__, node.inputs):
                sizes = [size for size in graph.constants[name].shape if size > 1]
                if len(sizes) == 2 and sizes[0] <= _MAX_POSITIONS:
                    lengths.append(sizes[0])
    return [length * stride for length in list(dict.fromkeys(lengths))[:_MAX_TABLES] for stride in (1, 2)]
