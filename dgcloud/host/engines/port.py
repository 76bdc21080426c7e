"""What measuring needs of a runtime."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from dgcloud.host.engines.causes import explain
from dgcloud.host.engines.decoder import Decoder
from dgcloud.host.engines.generator import Generator
from dgcloud.host.errors import MissingMethod, ModelError, Unsupported
from dgcloud.host.signature import Signature
from dgcloud.runtimes import BackendName
from dgcloud.schema.generation import Generation, Graph
from dgcloud.schema.plan import Scenario
from dgcloud.schema.records import Backend, Operator
from dgcloud.schema.tensors import Array


@dataclass(frozen=True)
class Output:
    name: str
    array: Array | None
    """None for a value that no array can hold."""
    scalar: bool = False


@dataclass(frozen=True)
class Feed:
    name: str
    array: Array
    scalar: bool = False


@dataclass(frozen=True)
class LoadRequest:
    """What to load, and how."""

    path: Path
    method: str | None = None
    mmap: bool = False
    feeds: Sequence[Feed] = ()
    """The first inputs, for a runtime that allocates by their shapes."""
    size_bytes: int = 0
    """External data included."""
    cache_folder: Path | None = None
    """A compilation cache: written if empty, else read. An engine with no such thing leaves it empty."""
    launch_cache: Path | None = None
    """As `cache_folder`, for a later launch, which uses every cache that an app could."""
    profile_folder: Path | None = None
    paired: bool = False
    """It takes turns with another model, so its threads must rest while it is idle."""
    companions: Sequence[Path] = ()
    """The model's other files, in the order of their names."""


class Model(ABC):
    """A loaded model. Dropping the last reference releases it."""

    @abstractmethod
    def signature(self) -> Signature: ...

    @abstractmethod
    def bind(self, feeds: Sequence[Feed]) -> Callable[[], Any]:
        """Does all that comes before one inference, and returns the runtime's own call, to be timed."""

    @abstractmethod
    def read(self, result: Any) -> list[Output]:
        """The outputs of the call that returned `result`."""

    def generator(self, generation: Generation, now_ns: Callable[[], int]) -> Generator | None:
        """The engine's own token loop. Without one, dgcloud's loop drives `decoder`."""
        return None

    def decoder(self, generation: Generation) -> Decoder:
        """By default, for a model that keeps its cache to itself."""
        return _SelfCaching(self)

    def tokenise(self, text: str, *, marked: bool) -> list[int]:
        """For a model that holds its tokeniser. `marked` adds the tokens that start and end a text."""
        raise NotImplementedError

    def backend(self) -> Backend:
        return Backend(observed="cpu")

    def profile(self, warm_up: Callable[[], object], work: Callable[[], object]) -> list[Operator]:
        """The operators that `work` runs; none where the runtime has no profiler."""
        return []


class _SelfCaching(Decoder):
    def __init__(self, model: Model) -> None:
        self._model = model
        self._result: Any = None

    def call(self, graph: Graph, inputs: Mapping[str, Array]) -> None:
        self._result = self._model.bind([Feed(name, array) for name, array in inputs.items()])()

    def logits(self) -> Array:
        array = self._model.read(self._result)[0].array
        if array is None:
            raise ModelError("The model's first output is not a tensor of logits.")
        return array


class Engine(ABC):
    """A runtime, set up for one scenario. Its one-off start-up belongs in `__init__`, outside any load."""

    title: ClassVar[str]
    version: str
    reads_suffix: ClassVar[bool] = False
    """It tells a file's format by its name."""
    primes: ClassVar[bool] = True
    """It may run a model of its own as it starts. In a launch, the user's model is the first."""
    as_reference = False
    """Phones will be held to the outputs, so exactness comes before speed."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        if scenario.backend not in self.backends():
            raise Unsupported(
                f"{self.title} {self.version} has no {scenario.backend} back end on this computer.",
                "Run this scenario on a phone.",
            )

    @classmethod  # noqa: B027 - most runtimes have started once they are imported.
    def prime(cls) -> None:
        """Does the runtime's one-off start-up. It leaves no thread, so that copies of the process share the work."""

    def backends(self) -> list[BackendName]:
        return ["cpu"]

    def use_build(self, digest: str) -> None:
        """Opens the build that the user named, for a runtime that pip does not bring. It comes before any load."""
        raise NotImplementedError

    def activate(self) -> None:  # noqa: B027 - most runtimes have no such setting.
        """Restores any setting that belongs to the whole process, which the other side of a pair may have changed."""

    def prepare_launch_cache(self) -> None:  # noqa: B027 - most runtimes need nothing more for their caches.
        """Does, off the clock, whatever only Python needs before a load with a `launch_cache`."""

    def prepare(self, path: Path) -> None:  # noqa: B027 - most models need only their own file.
        """Finds what else the model needs, once, so that no timed load includes the search."""

    @abstractmethod
    def load(self, source: LoadRequest) -> Model: ...

    def explain(self, error: Exception, *, has_inputs: bool = True) -> ModelError:
        return error if isinstance(error, ModelError) else explain(self.complaint(error), has_inputs=has_inputs)

    def complaint(self, error: Exception) -> str:
        return str(error) or type(error).__name__


def positional_name(position: int) -> str:
    return f"output_{position}"


def check_method(method: str, known: Sequence[str], noun: str = "method") -> None:
    if method not in known:
        remedy = f"Set `method` to one of: {', '.join(sorted(known))}." if known else "It has none; remove `method`."
        raise MissingMethod(f"The model has no {noun} '{method}'.", remedy)
