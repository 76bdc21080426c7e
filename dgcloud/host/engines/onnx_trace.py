"""ONNX Runtime's profile: an event for each node of each run, and a `model_run` event as a run ends."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dgcloud.host.engines.tally import LONGEST_NAME, Call, Tally
from dgcloud.schema.records import Operator, Place

_KERNEL_SUFFIX = "_kernel_time"


@dataclass
class _Kernel:
    name: str
    facts: Mapping[str, Any]
    start_us: float
    duration_us: float
    nested: bool = False
    nested_us: float = 0


def operators(events: Sequence[Mapping[str, Any]], graph: Sequence[Any]) -> list[Operator]:
    """Of all runs but the first. `graph` is the optimised graph's nodes, which are in the order run, or none."""
    tally = Tally()
    kernels: list[_Kernel] = []
    warmed = False
    for event in events:
        if event["name"].endswith(_KERNEL_SUFFIX):
            name = event["name"].removesuffix(_KERNEL_SUFFIX)
            kernels.append(_Kernel(name, event["args"], event["ts"], event["dur"]))
        elif event["name"] == "model_run":
            if warmed:
                _add_run(kernels, graph, tally)
            warmed = True
            kernels = []
    return tally.operators()


def _add_run(kernels: Sequence[_Kernel], graph: Sequence[Any], tally: Tally) -> None:
    _mark_nested(kernels)
    nodes = iter(graph)
    node = next(nodes, None)
    for kernel in kernels:
        place = Place(subgraph=int(kernel.nested))
        if not kernel.nested and node is not None and _is_called(node, kernel.name):
            place.input, place.output = _first(node.input), _first(node.output)
            node = next(nodes, None)
        time_ns = round(1000 * (kernel.duration_us - kernel.nested_us))
        call = Call(kernel.name, kernel.facts.get("op_name"), kernel.facts.get("provider"), time_ns, place)
        tally.add((kernel.nested, kernel.name), call)
    tally.end_inference()


def _mark_nested(kernels: Sequence[_Kernel]) -> None:
    """An If or a Loop is written after the nodes that it ran, and its time includes theirs."""
    outermost: list[_Kernel] = []
    for kernel in kernels:
        while outermost and outermost[-1].start_us > kernel.start_us:
            child = outermost.pop()
            child.nested = True
            kernel.nested_us += child.duration_us
        outermost.append(kernel)


def _is_called(node: Any, traced: str) -> bool:
    """A trace calls a node without a name by its type and a number."""
    if node.name:
        return bool(traced == node.name)
    return traced.startswith(f"{node.op_type}_")


def _first(tensors: Sequence[str]) -> str:
    return str(tensors[0])[:LONGEST_NAME] if tensors else ""
