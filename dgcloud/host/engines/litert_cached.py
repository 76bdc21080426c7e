"""A model on XNNPACK with its weight cache, for a later launch. Only CompiledModel's options name a file for that."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ai_edge_litert.compiled_model import CompiledModel
from ai_edge_litert.cpu_options import CpuOptions
from ai_edge_litert.hardware_accelerator import HardwareAccelerator
from ai_edge_litert.options import Options

from dgcloud.host.engines.port import Feed, LoadRequest, Model, Output
from dgcloud.host.errors import ModelError
from dgcloud.host.signature import Signature
from dgcloud.schema.plan import Scenario


class CachedModel(Model):
    def __init__(self, source: LoadRequest, cache: Path, scenario: Scenario) -> None:
        cpu = CpuOptions(num_threads=scenario.num_threads or 1, xnnpack_weight_cache_path=str(cache / "weights"))
        options = Options(hardware_accelerators=HardwareAccelerator.CPU, cpu_options=cpu)
        self._model = CompiledModel.from_file(str(source.path), options=options)
        self._index = self._model.get_signature_index(source.method) if source.method else 0
        self._names = self._model.get_signature_by_index(self._index)
        self._inputs = self._model.create_input_buffers(self._index)
        self._outputs = self._model.create_output_buffers(self._index)

    def signature(self) -> Signature:
        raise NotImplementedError

    def bind(self, feeds: Sequence[Feed]) -> Callable[[], Any]:
        """A main graph's inputs have other names than its signature's, and are taken in order."""
        by_name = {feed.name: feed for feed in feeds}
        if by_name.keys() == set(self._names["inputs"]):
            feeds = [by_name[name] for name in self._names["inputs"]]
        for feed, buffer in zip(feeds, self._inputs, strict=True):
            if tuple(buffer.get_tensor_details()["shape"]) != feed.array.shape:
                raise ModelError(f"LiteRT's CompiledModel refused the shape of the input '{feed.name}'.")
            buffer.write(feed.array)
        return partial(self._model.run_by_index, self._index, self._inputs, self._outputs)

    def read(self, result: Any) -> list[Output]:
        outputs = []
        for name, buffer in zip(self._names["outputs"], self._outputs, strict=True):
            details = buffer.get_tensor_details()
            outputs.append(Output(name, buffer.read(math.prod(details["shape"]), details["dtype"])))
        return outputs
