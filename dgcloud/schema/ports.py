"""The values of a decoder's inputs at one call. The harness's PortValues makes the same."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from dgcloud.schema.generation import ALL, NEW, Graph, Port
from dgcloud.schema.tensors import Array, numpy_dtype

_MASKED = -1e30


def port_values(graph: Graph, tokens: Sequence[int], depth: int, from_encoder: Mapping[str, Array]) -> dict[str, Array]:
    """`depth` tokens came before. `from_encoder` holds the values of the ports that have a `source`, by their names."""
    if graph.padded:
        tokens = [*tokens, *[0] * (graph.width - len(tokens))]
    return {port.name: from_encoder[port.name] if port.source else _values(port, tokens, depth) for port in graph.ports}


def _values(port: Port, tokens: Sequence[int], depth: int) -> Array:
    sizes = {NEW: len(tokens), ALL: depth + len(tokens)}
    shape = [sizes.get(size, size) for size in port.shape]
    dtype = numpy_dtype(port.dtype)
    match port.role:
        case "tokens":
            return np.array(tokens, dtype).reshape(shape)
        case "positions":
            return np.arange(depth, depth + math.prod(shape), dtype=dtype).reshape(shape)
        case "causal_mask":
            seen = np.arange(shape[-1]) <= np.arange(depth, depth + len(tokens))[:, None]
            mask = seen if port.dtype == "bool" else np.where(seen, 0, _MASKED).astype(dtype)
            return mask.reshape(shape)
        case "has_past":
            return np.full(shape, depth > 0, dtype)
        case _:
            return (np.arange(math.prod(shape)) < sizes[ALL]).astype(dtype).reshape(shape)
