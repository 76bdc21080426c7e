"""Finds an operator by which the inputs' values, and not their shapes, decide how much of a model runs."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from dgcloud.suite.models.graphs.graph import READS_SHAPE, SELECTS, Graph, Node

_WRITES_INTO_FIRST = {"ScatterND", "ScatterElements"}


@dataclass(frozen=True)
class _Dependence:
    """How a tensor depends on the values of the model's data."""

    by_value: bool = False
    sized_by: str | None = None
    """The operator through which they decide its size."""

    def __or__(self, other: "_Dependence") -> "_Dependence":
        return _Dependence(self.by_value or other.by_value, self.sized_by or other.sized_by)


_NONE = _Dependence()


def skippable_work(graph: Graph, data_inputs: Collection[str]) -> str | None:
    """Returns the first such operator. Inputs other than `data_inputs`, such as a switch, decide nothing by chance."""
    tracer = _Tracer()
    tracer.trace(graph, {}, [_Dependence(by_value=name in data_inputs) for name in graph.inputs])
    return tracer.found


class _Tracer:
    def __init__(self) -> None:
        self.found: str | None = None

    def trace(self, graph: Graph, outer: dict[str, _Dependence], inputs: Sequence[_Dependence]) -> list[_Dependence]:
        """Returns how the graph's outputs depend on the data."""
        known = outer | dict(zip(reversed(graph.inputs), reversed(inputs), strict=False))
        for node in graph.nodes:
            given = [known.get(name, _NONE) for name in node.inputs]
            if node.operator == "If":
                results = self._branch(node, known, given)
            elif node.operator == "Loop":
                results = self._loop(node, known, given)
            else:
                results = [self._plain(node, known, given)] * len(node.outputs)
            known.update(zip(node.outputs, results, strict=False))
            known.pop("", None)
        return [known.get(name, _NONE) for name in graph.outputs]

    def _plain(self, node: Node, known: dict[str, _Dependence], given: list[_Dependence]) -> _Dependence:
        result = _any_of(given)
        for body in node.bodies:
            result |= _any_of(self.trace(body, known, given))
        if result.sized_by and node.holds_work:
            self.found = self.found or result.sized_by
        if node.operator in READS_SHAPE:
            return result if result.sized_by else _NONE
        if node.operator in _WRITES_INTO_FIRST:
            return _Dependence(result.by_value, given[0].sized_by)
        decider = given[-1] if node.operator == "Compress" else result
        if node.operator in SELECTS and decider.by_value:
            return _Dependence(by_value=True, sized_by=node.operator)
        return result

    def _branch(self, node: Node, known: dict[str, _Dependence], given: list[_Dependence]) -> list[_Dependence]:
        condition = given[0]
        self._note_decision(node, condition)
        branches = [self.trace(body, known, given) for body in node.bodies]
        return [_any_of([condition, *results]) for results in zip(*branches, strict=False)]

    def _loop(self, node: Node, known: dict[str, _Dependence], given: list[_Dependence]) -> list[_Dependence]:
        """Follows a Loop node.

        Its inputs are a count, a condition and the carried values. Its body gives a condition, and those values.
        """
        count, *carried = given
        while True:
            results = self.trace(node.bodies[0], known, [_NONE, *carried])
            merged = [before | after for before, after in zip(carried, results, strict=False)]
            if merged == carried:
                break
            carried = merged
        # Without a condition among its inputs, it ignores that of its body.
        decision = count | carried[0] if node.inputs[1] else count
        self._note_decision(node, decision)
        return [decision | result for result in [*carried[1:], *results[len(carried) :]]]

    def _note_decision(self, node: Node, decision: _Dependence) -> None:
        if decision.by_value and node.holds_work:
            self.found = self.found or node.operator


def _any_of(dependences: Sequence[_Dependence]) -> _Dependence:
    result = _NONE
    for each in dependences:
        result |= each
    return result
