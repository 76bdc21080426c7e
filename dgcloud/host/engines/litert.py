"""LiteRT's interpreter, which on a computer stands for both `litert` and `tflite`.

The public signature runner resizes, allocates and copies inside its one call. To time the inference
alone, this drives the interpreter's own wrapper, as that runner does.
"""

import importlib
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

import ai_edge_litert
import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from dgcloud.host.engines.decoder import Decoder
from dgcloud.host.engines.litert_decoder import LiteRtDecoder
from dgcloud.host.engines.litert_profiler import NoProfiler, Profiler
from dgcloud.host.engines.port import Engine, Feed, LoadRequest, Model, Output, check_method
from dgcloud.host.engines.tally import Tally
from dgcloud.host.errors import ModelError, Unsupported
from dgcloud.host.signature import Signature, TensorSpec
from dgcloud.runtimes import BackendName
from dgcloud.schema.generation import Generation
from dgcloud.schema.plan import Scenario
from dgcloud.schema.records import Backend, Operator
from dgcloud.schema.tensors import Array, plan_dtype, string_bytes

_MAIN_GRAPH = 0


class LiteRt(Engine):
    title = "LiteRT"
    version = ai_edge_litert.__version__

    def backends(self) -> list[BackendName]:
        return ["cpu", "xnnpack"]

    def prepare_launch_cache(self) -> None:
        """CompiledModel's wrapper imports this extension of numpy, which can take a second."""
        with suppress(ImportError):
            importlib.import_module("ml_dtypes")

    def load(self, source: LoadRequest) -> Model:
        # XNNPACK is a default delegate: it is on unless refused.
        xnnpack = self.scenario.backend == "xnnpack"
        if xnnpack and source.launch_cache:
            from dgcloud.host.engines.litert_cached import CachedModel  # An older LiteRT lacks what it imports.

            return CachedModel(source, source.launch_cache, self.scenario)
        interpreter = Interpreter(
            model_path=str(source.path) if source.mmap else None,
            model_content=None if source.mmap else source.path.read_bytes(),
            num_threads=self.scenario.num_threads,
            experimental_op_resolver_type=(
                OpResolverType.BUILTIN if xnnpack else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
            ),
        )
        graph = _Graph(interpreter, source, self.scenario)
        graph.allocate(source.feeds)
        return graph


class _Graph(Model):
    """The main graph, or the graph of one signature."""

    def __init__(self, interpreter: Any, source: LoadRequest, scenario: Scenario) -> None:
        method = source.method
        self._interpreter, self._native = interpreter, interpreter._interpreter
        self._method, self._scenario = method, scenario
        self._path = source.path
        self._watcher: Callable[[Mapping[int, Array]], None] | None = None
        self._shapes: list[tuple[int, ...]] | None = None
        if method is None:
            self._index = _MAIN_GRAPH
            self._inputs = [(tensor["name"], tensor) for tensor in interpreter.get_input_details()]
            self._outputs = [(tensor["name"], tensor) for tensor in interpreter.get_output_details()]
        else:
            check_method(method, list(interpreter.get_signature_list()), "signature")
            runner = interpreter.get_signature_runner(method)
            self._index = self._native.GetSubgraphIndexFromSignature(method)
            self._inputs = sorted(runner.get_input_details().items())
            self._outputs = sorted(runner.get_output_details().items())

    def allocate(self, feeds: Sequence[Feed]) -> None:
        """Unknown operators show only here. With no feeds and an open shape, there is nothing to allocate for."""
        if feeds:
            self._resize(self._match(feeds))
        elif not any(-1 in tensor["shape_signature"] for _, tensor in self._inputs):
            self._native.AllocateTensors(self._index)

    def signature(self) -> Signature:
        return Signature(
            inputs=[_spec(name, tensor) for name, tensor in self._inputs],
            outputs=[_spec(name, tensor) for name, tensor in self._outputs],
            methods=sorted(self._interpreter.get_signature_list()),
            method=self._method,
            runtime_version=LiteRt.version,
        )

    def bind(self, feeds: Sequence[Feed]) -> Callable[[], Any]:
        matched = self._match(feeds)
        self._resize(matched)
        for index, feed in matched:
            array = feed.array
            if array.dtype == object:
                array = np.array([string_bytes(text) for text in array.flat], object).reshape(array.shape)
            self._native.SetTensor(index, array, self._index)
        if self._watcher:
            return partial(self._watcher, {index: feed.array for index, feed in matched})
        return partial(self._native.Invoke, self._index)

    def read(self, result: Any) -> list[Output]:
        return [
            Output(name, np.asarray(self._native.GetTensor(tensor["index"], self._index)))
            for name, tensor in self._outputs
        ]

    def decoder(self, generation: Generation) -> Decoder:
        return LiteRtDecoder(self._interpreter, generation)

    def backend(self) -> Backend:
        if self._scenario.backend == "cpu":
            return super().backend()
        if self._index != _MAIN_GRAPH:
            return Backend(detail="LiteRT lists the nodes of its main graph only")
        nodes = range(self._native.NumNodes())
        partitions = [node for node in nodes if self._native.NodeName(node) == "DELEGATE"]
        operators = [node for node in nodes if node not in partitions]
        delegated = len(self._replaced(partitions, operators))
        backend = Backend(
            observed="xnnpack" if delegated else "cpu", delegated_nodes=delegated, total_nodes=len(operators)
        )
        if 0 < (self._scenario.max_delegated_partitions or 0) < len(partitions):
            raise Unsupported(
                f"XNNPACK took {len(partitions)} partitions, and cannot be held to `max_delegated_partitions` here.",
                backend=backend,
            )
        return backend

    def profile(self, warm_up: Callable[[], object], work: Callable[[], object]) -> list[Operator]:
        """The interpreter has no profiler, so it only notes the steps, which a CompiledModel then runs."""
        steps: list[tuple[Mapping[int, Array], Mapping[int, Array]]] = []
        self._watcher = lambda inputs: steps.append((inputs, self._outputs_by_index()))
        try:
            warm_up()
            work()
        finally:
            self._watcher = None
        tally = Tally()
        try:
            with ExitStack() as closing:
                profiler = Profiler(self._path, self._signature_key(), self._scenario, closing)
                profiler.run(*steps[0], Tally())
                for inputs, outputs in steps[1:]:
                    profiler.run(inputs, outputs, tally)
        except NoProfiler as reason:
            print(f"No operator profile: {reason}", file=sys.stderr)
            return []
        return tally.operators()

    def _outputs_by_index(self) -> dict[int, Array]:
        self._native.Invoke(self._index)
        indices = [tensor["index"] for _, tensor in self._outputs]
        return {index: np.asarray(self._native.GetTensor(index, self._index)) for index in indices}

    def _signature_key(self) -> str | None:
        """CompiledModel reaches the main graph through its signature, if the model has any."""
        keys = list(self._interpreter.get_signature_list())
        if self._method or not keys:
            return self._method
        for key in keys:
            if self._native.GetSubgraphIndexFromSignature(key) == _MAIN_GRAPH:
                return str(key)
        raise NoProfiler("The main graph has no signature.")

    def _replaced(self, partitions: Sequence[int], operators: Sequence[int]) -> set[int]:
        """Replaced nodes stay listed, so they are those between a partition's outputs and its inputs."""
        producers = {tensor: node for node in operators for tensor in self._native.NodeOutputs(node)}
        replaced: set[int] = set()
        for partition in partitions:
            boundary, pending = set(self._native.NodeInputs(partition)), list(self._native.NodeOutputs(partition))
            while pending:
                tensor = pending.pop()
                if tensor in producers and tensor not in boundary and producers[tensor] not in replaced:
                    replaced.add(producers[tensor])
                    pending.extend(self._native.NodeInputs(producers[tensor]))
        return replaced

    def _match(self, feeds: Sequence[Feed]) -> list[tuple[int, Feed]]:
        """Each feed with its tensor: by name for a signature, else by position."""
        names = [name for name, _ in self._inputs]
        ordered = feeds if self._method is None else sorted(feeds, key=lambda feed: feed.name)
        if len(feeds) != len(names) or (self._method is not None and [feed.name for feed in ordered] != names):
            raise ModelError(f"The model takes the inputs {names}, not {[feed.name for feed in feeds]}.")
        return [(tensor["index"], feed) for (_, tensor), feed in zip(self._inputs, ordered, strict=True)]

    def _resize(self, matched: Sequence[tuple[int, Feed]]) -> None:
        shapes = [feed.array.shape for _, feed in matched]
        if shapes != self._shapes:
            for index, feed in matched:
                self._native.ResizeInputTensor(index, np.array(feed.array.shape, np.int32), False, self._index)
            self._native.AllocateTensors(self._index)
            self._shapes = shapes


def _spec(name: str, tensor: Mapping[str, Any]) -> TensorSpec:
    shape: list[int | str | None] = [int(size) if size >= 0 else None for size in tensor["shape_signature"]]
    scale, zero_point = tensor["quantization"]
    dtype = plan_dtype(np.dtype(tensor["dtype"]))
    return TensorSpec(name, dtype, shape, zero_point=int(zero_point), scale=float(scale) or None)
