"""Finds the outputs that follow a choice between computed values, which the least rounding may tip."""

from dgcloud.suite.models.graphs.graph import READS_SHAPE, SELECTS, Graph, Node

_CHOOSES = SELECTS | {"TopK", "ArgMax", "ArgMin", "Round", "Ceil", "Floor"}


def chosen_outputs(graph: Graph) -> set[str]:
    computed: set[str] = set()
    chosen: set[str] = set()
    for node in graph.nodes:
        names = node.names_read
        takes_computed = not computed.isdisjoint(names)
        if node.holds_work or (takes_computed and node.operator not in READS_SHAPE):
            computed.update(node.outputs)
        is_decided = node.operator == "If" and node.inputs[0] in computed
        is_choice = _chooses(node) and (takes_computed or node.holds_work)
        if is_decided or is_choice or not chosen.isdisjoint(names):
            chosen.update(node.outputs)
        computed.discard("")
        chosen.discard("")
    return chosen.intersection(graph.outputs)


def _chooses(node: Node) -> bool:
    return node.operator in _CHOOSES or any(map(_chooses, node.inner_nodes))
