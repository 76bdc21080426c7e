"""A decoder in ONNX Runtime. Each part of its cache grows, is replaced, or is written in place."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnxruntime as ort

from dgcloud.host.engines.decoder import Decoder
from dgcloud.schema.generation import CacheSlot, Generation, Graph
from dgcloud.schema.tensors import Array, numpy_dtype


def onnx_decoder(session: Any, generation: Generation) -> Decoder:
    has_buffers = any(slot.update == "in_place" for slot in generation.cache)
    return _WithBuffers(session, generation) if has_buffers else _Copying(session, generation)


class _Copying(Decoder):
    """Each call's outputs are the next one's past."""

    rewinds_exactly = True

    def __init__(self, session: Any, generation: Generation) -> None:
        self._session = session
        self._slots = [slot for slot in generation.cache if slot.update != "in_place"]
        self._outputs = [generation.logits, *(slot.output for slot in self._slots)]
        self._logits: Array = np.empty(0)
        self._cache = {slot.input: _zeros(slot) for slot in self._slots}
        self._marked: dict[str, Array] = {}
        self._is_empty = True

    def call(self, graph: Graph, inputs: Mapping[str, Array]) -> None:
        self._logits, *presents = self._run({**inputs, **self._cache})
        for slot, present in zip(self._slots, presents, strict=True):
            if self._is_empty or not slot.constant:
                self._cache[slot.input] = present
        self._is_empty = False

    def logits(self) -> Array:
        return self._logits

    def mark(self) -> None:
        self._marked = {slot.input: self._cache[slot.input] for slot in self._slots if slot.update == "replaced"}

    def rewind(self, depth: int) -> None:
        for slot in self._slots:
            if slot.update == "appended":
                whole = self._cache[slot.input]
                self._cache[slot.input] = whole.take(range(depth), slot.token_axis) if depth else _zeros(slot)
        self._cache |= self._marked
        self._is_empty = depth == 0

    def _run(self, inputs: Mapping[str, Array]) -> list[Array]:
        outputs: list[Array] = self._session.run(self._outputs, inputs)
        return outputs


class _WithBuffers(_Copying):
    """Where past and present are one buffer, as in onnxruntime-genai's own engine, no call copies the cache."""

    def __init__(self, session: Any, generation: Generation) -> None:
        super().__init__(session, generation)
        self._binding = session.io_binding()
        for name in self._outputs:  # Outputs come in the order of their first binding.
            self._binding.bind_output(name)
        in_place = [slot for slot in generation.cache if slot.update == "in_place"]
        self._buffers = [ort.OrtValue.ortvalue_from_numpy(_zeros(slot)) for slot in in_place]
        for slot, buffer in zip(in_place, self._buffers, strict=True):
            self._binding.bind_ortvalue_input(slot.input, buffer)
            self._binding.bind_ortvalue_output(slot.output, buffer)

    def _run(self, inputs: Mapping[str, Array]) -> list[Array]:
        for name, array in inputs.items():
            self._binding.bind_cpu_input(name, array)
        for output in self._outputs:
            self._binding.bind_output(output)  # Afresh, because shapes change, and the last output is now an input.
        self._session.run_with_iobinding(self._binding)
        values = self._binding.get_outputs_as_ortvaluevector()
        return [values[place].numpy() for place in range(len(self._outputs))]


def _zeros(slot: CacheSlot) -> Array:
    return np.zeros(slot.shape, numpy_dtype(slot.dtype))
