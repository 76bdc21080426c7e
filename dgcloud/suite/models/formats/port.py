"""What dgcloud knows of a model format without its runtime. Each format overrides what applies to it."""

import hashlib
import logging
import pickle
import struct
import zipfile
from collections.abc import Callable, Collection, Mapping, Sequence
from mmap import mmap
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol, TypeVar

from dgcloud.errors import UsageError
from dgcloud.host.signature import Signature
from dgcloud.runtimes import Format, Runtime, readers_of
from dgcloud.schema.generation import Generation
from dgcloud.schema.records import Operator
from dgcloud.schema.workloads import Quantisation, Workload
from dgcloud.suite.generation.layouts import DecoderFacts, Lengths
from dgcloud.suite.generation.tokenisers import Tokeniser, tokeniser_beside, tokeniser_settings

if TYPE_CHECKING:  # The readers need numpy, which reading a configuration must not import.
    from dgcloud.suite.models.graphs.graph import Graph
    from dgcloud.suite.models.graphs.weights import Weights

Precision = Literal["float32", "float16", "quantised"]
Scales = dict[str, Quantisation]
Describe = Callable[[str | None], Signature]
"""Asks the runtime about one of the model's methods."""
ReadGraph = Callable[[str | None], "Graph | None"]
"""Reads the graph of one of the model's methods."""
Companions = Mapping[str, Path]
"""The files that hold a model's weights, by the relative path at which it expects each."""
Answer = TypeVar("Answer")

_UNREADABLE = (
    ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError, MemoryError, EOFError,
    struct.error, pickle.UnpicklingError, zipfile.BadZipFile,
)  # fmt: skip

_log = logging.getLogger(__name__)


def if_readable(read: Callable[[], Answer]) -> Answer | None:
    """Returns None where `read` meets what it does not understand. Only a runtime may call a file invalid."""
    try:
        return read()
    except _UNREADABLE:
        _log.debug("A model's graph or weights cannot be read.", exc_info=True)
        return None


def hashed_setting(content: bytes | memoryview) -> str:
    """Returns a short stand-in for a setting that is too long to store or to show."""
    return f"#{hashlib.sha256(content).hexdigest()[:12]}"


class OldestLibrary(NamedTuple):
    version: str
    cause: str
    """What the file has that needs it, such as "opset 27"."""
    known_from: str = "0"
    """The limits of earlier releases are unknown."""


class OperatorNames(Protocol):
    def rename(self, operators: Sequence[Operator]) -> list[Operator]:
        """Gives a profile's operators, in the order in which they ran, the names that they have in the model."""


class ModelFormat:
    """Wherever a method takes a `label`, that is how its errors name the file."""

    name: Format
    suffix: str
    """Its copy in a plan has this, which tells the runtime the format."""
    settings_files: tuple[str, ...] = ()
    """Text files that are read if they lie beside the model, and are not packed."""
    candidate_files: tuple[str, ...] = ()
    """Patterns for the files beside the model among which `external_data` chooses, or that only state its limits."""
    takes_encoder: bool = False
    """Whether a decoder of this format may have an encoder, which the same runtime must read."""

    @property
    def readers(self) -> list[Runtime]:
        """The runtimes that read it, the default first."""
        return readers_of(self.name)

    def recognises(self, path: Path, content: mmap, label: str) -> bool:
        """Whether the file is of this format. Raises `UsageError` if it is, but is damaged."""
        raise NotImplementedError

    def external_data(self, path: Path, label: str) -> dict[str, int]:
        """Returns the relative path of each file that holds weights, and the least size that it must have."""
        return {}

    def precision(self, path: Path) -> Precision:
        """Returns the coarsest arithmetic that the file shows, which decides how far two processors may disagree."""
        return "float32"

    def keeps_state(self, path: Path) -> bool | None:
        """Whether an inference may depend on those before it. None where only running the model tells."""
        return None

    def scales(self, path: Path, workload: Workload) -> tuple[Scales, Scales]:
        """Returns what the integers of its inputs, and of its outputs, stand for, by the names that the plan uses."""
        return {}, {}

    def graph(self, path: Path, companions: Companions, method: str | None) -> "Graph | None":
        """Reads the operators that a method runs. None where they cannot be read."""
        return None

    def weights(self, path: Path, companions: Companions) -> "Weights | None":
        """Finds the weights of all its methods, without loading them. None where they cannot be read."""
        return None

    def operator_names(self, path: Path) -> OperatorNames | None:
        """Reads the names for a profile. None where the runtime's own are all that there is."""
        return None

    def special_operators(self, path: Path) -> frozenset[str]:
        """Returns the operators that not every build of its runtime has, as `onnx_domains` names them."""
        return frozenset()

    def oldest_library(self, path: Path, runtime: Runtime) -> OldestLibrary | None:
        """Returns the first release of the runtime that can load the file. None where that is unknown."""
        return None

    def check_for_phones(self, companions: Collection[str], label: str) -> None:
        """Raises `UsageError` if no phone could load the model with these companions."""

    def warning(self, path: Path, label: str) -> str | None:
        """Returns what the user should know of a file that will run all the same."""
        return None

    def unreadable_by(self, runtime: Runtime, label: str) -> UsageError:
        """Returns the error for a runtime that is not among its `readers`."""
        return UsageError(
            f"{runtime} cannot read {label}, whose format is {self.name}.",
            f"Use {' or '.join(self.readers)}, or leave the runtime out.",
        )

    def architecture(self, path: Path) -> str | None:
        """Returns the name by which a runtime must know the model, for a format that holds no graph."""
        return None

    def stated_settings(self, path: Path) -> dict[str, str]:
        """Returns what the model states beside its weights, and that decides what a language model writes."""
        return tokeniser_settings(path)

    def holds_tokeniser(self, path: Path) -> bool:
        """Whether the model has one that its engine can run."""
        return False

    def is_decoder(self, path: Path, signature: Signature) -> bool:
        """Whether it is plainly a language model with a cache."""
        return False

    def decoder_facts(self, path: Path, method: str | None, describe: Describe, graph: ReadGraph) -> DecoderFacts:
        """Reads what generation needs. Raises `UsageError` for a model that cannot generate."""
        raise UsageError(f"dgcloud knows no layout for a decoder in the {self.name} format.", "Remove `generate`.")

    def tokeniser(self, path: Path) -> Tokeniser | None:
        """Finds what turns text into a decoder's token ids. Raises `UsageError` if that is damaged."""
        return tokeniser_beside(path)

    def layout(self, facts: DecoderFacts, lengths: Lengths) -> Generation:
        """Says how a decoder with these `facts` takes its tokens and its cache."""
        raise NotImplementedError

    def add_text(self, path: Path, generation: Generation, written: str | list[int] | None) -> None:
        """Gives a generation its `text`, if the engine takes no ids. `written` is the user's `prompt`."""
