"""PyTorch, for full TorchScript files and for the lite interpreter's, set up as its Android library is."""

import re
import zipfile
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch

from dgcloud.host.engines import torch_values
from dgcloud.host.engines.port import Engine, Feed, LoadRequest, Model, Output, check_method
from dgcloud.host.engines.tally import Call, Tally
from dgcloud.host.errors import ModelError
from dgcloud.host.signature import Signature, TensorSpec
from dgcloud.schema.plan import Scenario
from dgcloud.schema.records import Operator
from dgcloud.schema.stored_tensors import DType

_SCALARS: dict[str, DType] = {"float": "float64", "number": "float64", "int": "int64", "bool": "bool", "str": "string"}
_DEFAULT_THREADS = torch.get_num_threads()
_INFERENCE = "dgcloud inference"
_AUTOGRAD_CALL = re.compile(rb"\b(?:backward|grad)\(")


class TorchScript(Engine):
    title = "PyTorch"
    version = str(torch.__version__)

    def __init__(self, scenario: Scenario) -> None:
        super().__init__(scenario)
        self.activate()
        if "qnnpack" in torch.backends.quantized.supported_engines:
            torch.backends.quantized.engine = "qnnpack"
        # The optimiser would recompile the graph in the middle of the timed loop.
        torch._C._set_graph_executor_optimize(False)
        # The interpreter's start-up is no part of a model's load time or memory.
        torch.jit.CompilationUnit("def prime(x):\n  return x + x\n").prime(torch.zeros(1))

    def activate(self) -> None:
        threads = self.scenario.num_threads or _DEFAULT_THREADS
        if torch.get_num_threads() != threads:
            torch.set_num_threads(threads)

    def load(self, source: LoadRequest) -> Model:
        return _Method(_load_script(source.path), source)


class LiteInterpreter(TorchScript):
    def load(self, source: LoadRequest) -> Model:
        return _LiteMethod(torch._C._load_for_lite_interpreter(str(source.path), None), source)


class _Method(Model):
    _marks_inferences = False

    def __init__(self, module: Any, source: LoadRequest) -> None:
        self._module, self._path, self._name = module, source.path, source.method or "forward"
        self._check()

    def signature(self) -> Signature:
        script = self._script()
        inputs = [_spec(argument) for argument in script._get_method(self._name).schema.arguments[1:]]
        return Signature(inputs, [], _method_names(script), self._name, TorchScript.version)

    def bind(self, feeds: Sequence[Feed]) -> Callable[[], Any]:
        torch.set_grad_enabled(_trains(self._path))
        call = self._call(torch_values.arguments(feeds))
        return partial(_marked, call) if self._marks_inferences else call

    def read(self, result: Any) -> list[Output]:
        return torch_values.outputs(result)

    def profile(self, warm_up: Callable[[], object], work: Callable[[], object]) -> list[Operator]:
        warm_up()
        self._marks_inferences = True
        with torch.autograd.profiler.profile() as profiler:
            work()
        self._marks_inferences = False
        tally = Tally()
        for inference in profiler.function_events:
            if inference.name == _INFERENCE:
                _add_operators(inference, tally)
                tally.end_inference()
        return tally.operators()

    def _script(self) -> Any:
        return self._module

    def _check(self) -> None:
        check_method(self._name, _method_names(self._module))

    def _call(self, arguments: Sequence[Any]) -> Callable[[], Any]:
        return partial(self._module._get_method(self._name), *arguments)


class _LiteMethod(_Method):
    def _script(self) -> Any:
        """The lite interpreter does not describe its methods, but their source is usually in the same file."""
        try:
            return _load_script(self._path)
        except RuntimeError as error:
            raise ModelError(
                "The lite model's file does not say which inputs it takes.",
                "List its `inputs` in the configuration.",
                host_only=True,
            ) from error

    def _check(self) -> None:
        if not self._module.find_method(self._name):
            known = filter(self._module.find_method, _method_names(self._script()))
            check_method(self._name, list(known))

    def _call(self, arguments: Sequence[Any]) -> Callable[[], Any]:
        return partial(self._module.run_method, self._name, tuple(arguments))


def _load_script(path: Path) -> Any:
    return torch.jit.load(str(path), map_location="cpu").eval()._c


def _method_names(script: Any) -> list[str]:
    return sorted(name for name in script._method_names() if not name.startswith("__"))


@cache
def _trains(path: Path) -> bool:
    """Recording gradients costs time, so it is on only for a model whose own code asks for them."""
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return any(_AUTOGRAD_CALL.search(archive.read(name)) for name in archive.namelist() if name.endswith(".py"))


def _spec(argument: Any) -> TensorSpec:
    kind = str(argument.type)
    dtype = _SCALARS.get(kind.removeprefix("Optional[").removesuffix("]"))
    return TensorSpec(
        argument.name, dtype, [] if dtype else None, scalar=dtype is not None, optional=argument.has_default_value()
    )


def _marked(call: Callable[[], Any]) -> Any:
    with torch.autograd.profiler.record_function(_INFERENCE):
        return call()


def _add_operators(caller: Any, tally: Tally) -> None:
    """PyTorch tells operators apart by their type alone."""
    for event in caller.cpu_children:
        if "::" in event.name:
            tally.add(event.name, Call(event.name, event.name, None, round(1000 * event.self_cpu_time_total)))
        _add_operators(event, tally)
