"""A decoder in LiteRT's interpreter, whose signatures hand the cache from their outputs to the next one's inputs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from dgcloud.host.engines.decoder import Decoder
from dgcloud.schema.generation import Generation, Graph
from dgcloud.schema.tensors import Array, numpy_dtype


@dataclass(frozen=True)
class _Signature:
    subgraph: int
    inputs: dict[str, int]
    outputs: dict[str, int]
    """With `inputs`, each tensor's index by its name."""


class LiteRtDecoder(Decoder):
    def __init__(self, interpreter: Any, generation: Generation) -> None:
        self._native, self._generation = interpreter._interpreter, generation
        methods = (generation.prefill.method, generation.decode.method)
        self._signatures = {method: self._allocated(interpreter, method) for method in methods}
        self._last: _Signature | None = None

    def call(self, graph: Graph, inputs: Mapping[str, Array]) -> None:
        signature = self._signatures[graph.method]
        for slot in self._generation.cache:
            past = self._view(self._last, slot.output) if self._last else np.zeros(slot.shape, numpy_dtype(slot.dtype))
            self._native.SetTensor(signature.inputs[slot.input], past, signature.subgraph)
        for name, array in inputs.items():
            self._native.SetTensor(signature.inputs[name], array, signature.subgraph)
        self._native.Invoke(signature.subgraph)
        self._last = signature

    def logits(self) -> Array:
        assert self._last
        return self._view(self._last, str(self._generation.logits))

    def clear(self) -> bool:
        assert self._last
        for slot in self._generation.cache:
            self._view(self._last, slot.output).fill(0)
        return True

    def _allocated(self, interpreter: Any, method: str | None) -> _Signature:
        runner = interpreter.get_signature_runner(method)
        signature = _Signature(
            self._native.GetSubgraphIndexFromSignature(method),
            {name: tensor["index"] for name, tensor in runner.get_input_details().items()},
            {name: tensor["index"] for name, tensor in runner.get_output_details().items()},
        )
        self._native.AllocateTensors(signature.subgraph)
        return signature

    def _view(self, signature: _Signature, output: str) -> Array:
        view: Array = self._native.tensor(self._native, signature.outputs[output], signature.subgraph)
        return view
