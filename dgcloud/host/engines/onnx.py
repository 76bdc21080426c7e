"""ONNX Runtime, for .onnx and .ort files."""

import ctypes
import json
import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, cast, get_args

import numpy as np
import onnxruntime as ort

from dgcloud.host.engines import onnx_trace
from dgcloud.host.engines.decoder import Decoder
from dgcloud.host.engines.onnx_decoder import onnx_decoder
from dgcloud.host.engines.onnx_domains import is_ort_format
from dgcloud.host.engines.onnx_extensions import Extensions
from dgcloud.host.engines.port import Engine, Feed, LoadRequest, Model, Output
from dgcloud.host.errors import ModelError, Unsupported
from dgcloud.host.signature import Signature, TensorSpec
from dgcloud.runtimes import BackendName
from dgcloud.schema.generation import Generation
from dgcloud.schema.plan import Scenario
from dgcloud.schema.records import Backend, Operator
from dgcloud.schema.stored_tensors import DType
from dgcloud.schema.tensors import Array, decode

_CPU = "CPUExecutionProvider"
_PROVIDERS: dict[BackendName, str] = {
    "cpu": _CPU,
    "xnnpack": "XnnpackExecutionProvider",
    "gpu": "WebGpuExecutionProvider",
    "qnn": "QNNExecutionProvider",
}
_TYPE_NAMES = {"float": "float32", "double": "float64"}
_BFLOAT16 = "tensor(bfloat16)"
_BFLOAT16_ELEMENT_TYPE = 16
_FATAL_ONLY = 4
_WEIGHTS_FILE_SETTING = "session.optimized_model_external_initializers_file_name"
_PROFILED_WEIGHTS = "profiled.data"
_LARGEST_SAVED_BYTES = 256 << 20  # Saving a graph holds a second copy of its weights in memory.

# y = Relu(x) for one float. Running it pays for the runtime's start-up before any model is timed.
_PRIMER = bytes.fromhex(
    "08073a330a0c0a0178120179220452656c751201675a0f0a0178120a0a08080112040a020801620f0a0179120a0a08080112040a020801"
    "4202100d"
)


class OnnxRuntime(Engine):
    title = "ONNX Runtime"
    version = ort.__version__

    def __init__(self, scenario: Scenario) -> None:
        _quieten()
        super().__init__(scenario)
        self._extensions = Extensions()
        if self.primes:
            self.prime()

    @classmethod
    def prime(cls) -> None:
        _quieten()
        ort.InferenceSession(_PRIMER, providers=[_CPU]).run(None, {"x": np.zeros(1, np.float32)})

    def backends(self) -> list[BackendName]:
        return [backend for backend, provider in _PROVIDERS.items() if provider in ort.get_available_providers()]

    def prepare(self, path: Path) -> None:
        self._extensions.prepare(path)

    def load(self, source: LoadRequest) -> Model:
        options, path = ort.SessionOptions(), source.path
        self._extensions.register(path, options)
        options.intra_op_num_threads = self.scenario.num_threads or 0
        if source.paired:
            options.add_session_config_entry("session.force_spinning_stop", "1")
        if self.as_reference:
            # Without VNNI, x86's fast quantised kernels saturate, where ARM's do not.
            options.add_session_config_entry("session.x64quantprecision", "1")
        if is_ort_format(path):
            options.add_session_config_entry("session.load_model_format", "ORT")
            options.add_session_config_entry("session.use_memory_mapped_ort_model", str(int(source.mmap)))
        elif (cache := source.cache_folder or source.launch_cache) and self.scenario.backend == "cpu":
            path = _use_cache(options, path, cache / "optimised.onnx")
        saved_graph = None
        if source.profile_folder:
            options.enable_profiling = True
            options.profile_file_prefix = str(source.profile_folder / "profile")
            if self._can_save_graph(source):
                saved_graph = source.profile_folder / "profiled.onnx"
                options.optimized_model_filepath = str(saved_graph)
                options.add_session_config_entry(_WEIGHTS_FILE_SETTING, _PROFILED_WEIGHTS)
        providers = [*self._accelerator(options), _CPU]
        # With its fall-back on, the Python binding swaps a failing provider for the CPU, and only prints so.
        session = ort.InferenceSession(str(path), options, providers=providers, enable_fallback=False)
        return _Session(session, source.path, self.scenario.backend, saved_graph)

    def _can_save_graph(self, source: LoadRequest) -> bool:
        """The optimised graph tells which tensors each node has, and so which of the user's nodes it stands for."""
        compiles = self.scenario.backend == "qnn"
        return not compiles and not is_ort_format(source.path) and source.size_bytes <= _LARGEST_SAVED_BYTES

    def _accelerator(self, options: Any) -> list[tuple[str, dict[str, str]]]:
        backend, settings = self.scenario.backend, dict(self.scenario.provider_options)
        if backend == "cpu":
            return []
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        if backend == "xnnpack":
            # XNNPACK has a thread pool of its own, which the session's would compete with.
            settings.setdefault("intra_op_num_threads", str(self.scenario.num_threads or 1))
            options.intra_op_num_threads = 1
            options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        return [(_PROVIDERS[backend], settings)]


class _Session(Model):
    def __init__(self, session: Any, path: Path, backend: BackendName, saved_graph: Path | None) -> None:
        self._saved_graph = saved_graph
        self._session, self._path, self._backend = session, path, backend
        self._output_names = [output.name for output in session.get_outputs()]
        # `run` turns every output into a numpy array, and refuses bfloat16.
        self._raw_outputs = any(output.type == _BFLOAT16 for output in session.get_outputs())

    def signature(self) -> Signature:
        # The runtime gives [] both for a scalar and for an unknown rank.
        inputs = [_spec(node, node.shape or self._scalar_shape(node.name)) for node in self._session.get_inputs()]
        outputs = [_spec(node, node.shape or None) for node in self._session.get_outputs()]
        return Signature(inputs, outputs, methods=[], method=None, runtime_version=ort.__version__)

    def bind(self, feeds: Sequence[Feed]) -> Callable[[], Any]:
        if self._raw_outputs:
            values = {feed.name: _ort_value(feed.array) for feed in feeds}
            return partial(self._session.run_with_ort_values, self._output_names, values)
        arrays = {feed.name: _ort_value(feed.array) if _is_bfloat16(feed.array) else feed.array for feed in feeds}
        return partial(self._session.run, self._output_names, arrays)

    def read(self, result: Any) -> list[Output]:
        return [Output(name, _array(value)) for name, value in zip(self._output_names, result, strict=True)]

    def decoder(self, generation: Generation) -> Decoder:
        return onnx_decoder(self._session, generation)

    def backend(self) -> Backend:
        if self._backend == "cpu":
            return super().backend()
        nodes: Counter[str] = Counter()
        # Older releases lack the method, and an .ort file gives nothing.
        for subgraph in getattr(self._session, "get_provider_graph_assignment_info", list)():
            nodes[subgraph.ep_name] += len(subgraph.get_nodes())
        if not nodes:
            raise Unsupported(
                f"ONNX Runtime {ort.__version__} does not tell which of this model's nodes {self._backend} took.",
                "Use an .onnx file with a recent onnxruntime, or run this scenario on a phone.",
            )
        delegated = nodes[_PROVIDERS[self._backend]]
        observed = self._backend if delegated else "cpu"
        return Backend(observed=observed, delegated_nodes=delegated, total_nodes=nodes.total())

    def profile(self, warm_up: Callable[[], object], work: Callable[[], object]) -> list[Operator]:
        warm_up()
        work()
        events = json.loads(Path(self._session.end_profiling()).read_bytes(), strict=False)
        return onnx_trace.operators(events, self._optimised_nodes())

    def _optimised_nodes(self) -> Sequence[Any]:
        if self._saved_graph is None:
            return []
        import onnx

        self._saved_graph.with_name(_PROFILED_WEIGHTS).unlink(missing_ok=True)
        return list(onnx.load_model_from_string(self._saved_graph.read_bytes()).graph.node)

    def _scalar_shape(self, name: str) -> list[int | str | None] | None:
        if is_ort_format(self._path):
            return []
        import onnx

        graph = onnx.load_model_from_string(self._path.read_bytes()).graph
        return (
            [] if any(node.name == name and node.type.tensor_type.HasField("shape") for node in graph.input) else None
        )


def _use_cache(options: Any, model: Path, cached: Path) -> Path:
    """The cache is the graph as optimised. Returns the file to load."""
    if cached.exists():
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        return cached
    options.optimized_model_filepath = str(cached)
    options.add_session_config_entry(_WEIGHTS_FILE_SETTING, "optimised.data")
    return model


def _spec(node: Any, shape: list[int | str | None] | None) -> TensorSpec:
    found = re.fullmatch(r"(?:optional\()?tensor\((\w+)\)+", node.type)
    name = _TYPE_NAMES.get(found[1], found[1]) if found else None
    dtype = cast(DType, name) if name in get_args(DType) else None
    return TensorSpec(node.name, dtype, shape, optional=node.type.startswith("optional"))


def _quieten() -> None:
    ort.disable_telemetry_events()
    ort.set_default_logger_severity(_FATAL_ONLY)


def _is_bfloat16(array: Array) -> bool:
    # Cheaper than `dtype.name`, and this runs before every inference.
    return array.dtype.type.__name__ == "bfloat16"


def _ort_value(array: Array) -> Any:
    if array.dtype == object:
        raise ModelError(
            "ONNX Runtime's Python binding cannot both take strings and give bfloat16.",
            "Run it on a phone.",
            host_only=True,
        )
    if _is_bfloat16(array):
        return ort.OrtValue.ortvalue_from_numpy_with_onnx_type(array.view(np.uint16), _BFLOAT16_ELEMENT_TYPE)
    return ort.OrtValue.ortvalue_from_numpy(array)


def _array(value: Any) -> Array | None:
    if not isinstance(value, ort.OrtValue):
        return value if isinstance(value, np.ndarray) else None
    if not value.is_tensor():
        return None
    if value.data_type() == _BFLOAT16:
        size_bytes = 2 * int(np.prod(value.shape()))
        return decode("bfloat16", value.shape(), ctypes.string_at(value.data_ptr(), size_bytes))
    return np.array(value.numpy())
