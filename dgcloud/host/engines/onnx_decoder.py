"""A decoder in ONNX Runtime, with a cache that grows or one that is written in place."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnxruntime as ort

from dgcloud.host.engines.decoder import Decoder
from dgcloud.schema.generation import CacheSlot, Generation, Graph
from dgcloud.schema.tensors import Array, numpy_dtype


def onnx_decoder(session: Any, generation: Generation) -> Decoder:
    return _Growing(session, generation) if generation.cache_grows else _InPlace(session, generation)


class _Growing(Decoder):
    def __init__(self, session: Any, generation: Generation) -> None:
        self._session, self._slots = session, generation.cache
        self._outputs = [generation.logits, *(slot.output for slot in self._slots)]
        self._logits: Array = np.empty(0)
        self._cache: dict[str, Array] = {}
        self.rewind(0)

    def call(self, graph: Graph, inputs: Mapping[str, Array]) -> None:
        self._logits, *presents = self._session.run(self._outputs, {**inputs, **self._cache})
        for slot, present in zip(self._slots, presents, strict=True):
            if not (slot.constant and self._cache[slot.input].size):
                self._cache[slot.input] = present

    def logits(self) -> Array:
        return self._logits

    def rewind(self, depth: int) -> None:
        for slot in self._slots:
            self._cache[slot.input] = self._cache[slot.input][..., :depth, :].copy() if depth else _zeros(slot)


class _InPlace(Decoder):
    """Past and present are one buffer, as in onnxruntime-genai's own engine, so no call copies the cache."""

    def __init__(self, session: Any, generation: Generation) -> None:
        self._session, self._logits_name = session, generation.logits
        self._binding = session.io_binding()
        self._binding.bind_output(self._logits_name)
        self._buffers = [ort.OrtValue.ortvalue_from_numpy(_zeros(slot)) for slot in generation.cache]
        for slot, buffer in zip(generation.cache, self._buffers, strict=True):
            self._binding.bind_ortvalue_input(slot.input, buffer)
            self._binding.bind_ortvalue_output(slot.output, buffer)

    def call(self, graph: Graph, inputs: Mapping[str, Array]) -> None:
        for name, array in inputs.items():
            self._binding.bind_cpu_input(name, array)
        self._binding.bind_output(self._logits_name)  # Afresh, because its shape follows the tokens'.
        self._session.run_with_iobinding(self._binding)

    def logits(self) -> Array:
        logits: Array = self._binding.get_outputs_as_ortvaluevector()[0].numpy()
        return logits


def _zeros(slot: CacheSlot) -> Array:
    return np.zeros(slot.shape, numpy_dtype(slot.dtype))
