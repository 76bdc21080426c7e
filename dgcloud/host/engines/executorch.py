"""ExecuTorch, for .pte programs."""

import importlib
import io
import sys
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from executorch.version import __version__

from dgcloud.host.engines import ptd, pte, torch_values
from dgcloud.host.engines.port import Engine, Feed, LoadRequest, Model, Output, check_method
from dgcloud.host.signature import Signature
from dgcloud.runtimes import BackendName
from dgcloud.schema.plan import Scenario
from dgcloud.schema.records import Backend


def _import_runtime() -> Any:
    """The public module adds the exporter, which takes seconds to import, and on Windows a DLL path."""
    try:
        runtime = importlib.import_module("executorch.extension.pybindings._portable_lib")
    except ImportError:
        runtime = importlib.import_module("executorch.extension.pybindings.portable_lib")
    importlib.import_module("executorch.kernels.quantized")
    _load_language_model_kernels()
    return runtime


def _load_language_model_kernels() -> None:
    """Registers `llama::custom_sdpa` and its kin. Their own module would import PyTorch's compiler too."""
    with suppress(ImportError, OSError):  # A model that needs one is then refused, by the operator's name.
        for folder in importlib.import_module("executorch.extension.llm.custom_ops").__path__:
            for library in Path(folder).glob("*custom_ops_aot_lib.*"):
                importlib.import_module("torch").ops.load_library(library)


_runtime = _import_runtime()
_INVALID_ARGUMENT = "error: 0x12"


class _RecentOutput(io.TextIOBase):
    """The runtime's exceptions hold only a number; the cause goes to `sys.stderr`."""

    def __init__(self) -> None:
        self.pieces: deque[str] = deque(maxlen=50)

    def write(self, text: str, /) -> int:
        self.pieces.append(text)
        return len(text)


class ExecuTorch(Engine):
    title = "ExecuTorch"
    version = __version__

    def __init__(self, scenario: Scenario) -> None:
        super().__init__(scenario)
        if scenario.num_threads:
            _runtime._unsafe_reset_threadpool(scenario.num_threads)
        sys.stderr = self._output = _RecentOutput()
        self._weights: dict[Path, Path | None] = {}

    def backends(self) -> list[BackendName]:
        return ["cpu", "xnnpack"]

    def prepare(self, path: Path) -> None:
        if path not in self._weights:
            self._weights[path] = ptd.weights_of(path)

    def load(self, source: LoadRequest) -> Model:
        self._output.pieces.clear()
        weights = self._weights.get(source.path)
        return _ModuleMethod(source, weights) if weights else _ProgramMethod(source)

    def complaint(self, error: Exception) -> str:
        return f"{''.join(self._output.pieces)} {error}"


class _Method(Model):
    def __init__(self, source: LoadRequest, names: Sequence[str]) -> None:
        self._path, self._name, self._names = source.path, source.method or "forward", names
        check_method(self._name, names)

    def signature(self) -> Signature:
        facts = pte.read_method(self._path, self._name)
        return Signature(facts.inputs, facts.outputs, sorted(self._names), self._name, ExecuTorch.version)

    def backend(self) -> Backend:
        """Delegates are chosen at export, and a method that loads uses every one of its own."""
        delegates = pte.read_method(self._path, self._name).delegates
        names = [delegate.removesuffix("Backend").lower() for delegate in delegates]
        observed = "xnnpack" if "xnnpack" in names else next(iter(names), "cpu")
        return Backend(observed=observed, detail=", ".join(delegates) or None)


class _ProgramMethod(_Method):
    def __init__(self, source: LoadRequest) -> None:
        verification = _runtime.Verification.InternalConsistency
        if source.mmap:
            self._program = _runtime._load_program(str(source.path), program_verification=verification)
        else:
            # The program points into these bytes.
            self._content = source.path.read_bytes()
            self._program = _runtime._load_program_from_buffer(self._content, program_verification=verification)
        super().__init__(source, [self._program.get_method_name(at) for at in range(self._program.num_methods())])
        self._method = self._program.load_method(self._name)

    def bind(self, feeds: Sequence[Feed]) -> Callable[[], Any]:
        # An input that has no planned memory is read in place, so it must outlive the call.
        self._arguments = torch_values.arguments(feeds)
        self._method.set_inputs(self._arguments)
        execute: Callable[[], Any] = self._method.execute
        return execute

    def read(self, result: Any) -> list[Output]:
        return torch_values.outputs(self._method.get_outputs())


class _ModuleMethod(_Method):
    """Only the binding's module takes a .ptd file. Its one call also sets the inputs, so that is timed too."""

    def __init__(self, source: LoadRequest, weights: Path) -> None:
        if source.mmap:
            self._module = _runtime._load_for_executorch(str(source.path), str(weights))
        else:
            # The module points into these bytes.
            self._contents = source.path.read_bytes(), weights.read_bytes()
            self._module = _runtime._load_for_executorch_from_buffer(*self._contents)
        super().__init__(source, self._module.method_names())
        try:
            self._module.plan_execute(self._name)
        except RuntimeError as error:
            # A module loads a method only to run it. With no inputs set, it stops between the two.
            if not str(error).endswith(_INVALID_ARGUMENT) or "'load'" in str(error):
                raise

    def bind(self, feeds: Sequence[Feed]) -> Callable[[], Any]:
        return partial(self._module.run_method, self._name, torch_values.arguments(feeds), clone_outputs=False)

    def read(self, result: Any) -> list[Output]:
        return torch_values.outputs([value.clone() if hasattr(value, "clone") else value for value in result])
