"""Which back end really ran a model, by TFLite's own log. Its API does not say, and falls back in silence."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from dgcloud.schema.records import Backend, CellRecord

NEEDLES = ("node(s) with delegate", "-based API")
CPU_BACKENDS = frozenset({"cpu", "xnnpack"})

_REPLACING = re.compile(r"Replacing (\d{1,9})(?: out of (\d{1,9}))? node\(s\) with delegate \(([^)]*)\)")
_SUBGRAPH = re.compile(r"for subgraph [1-9]")
_GPU_API = re.compile(r"Initialized (OpenCL|OpenGL)-based API")
_BACKENDS = {
    "xnnpack": re.compile(r"(?i)xnnpack"),
    "cpu": re.compile(r"(?i)flex"),
    "gpu": re.compile(r"(?i)gpu|metal|ML_DRIFT|LITERT_(?:OPEN)?[CG]L"),
    "nnapi": re.compile(r"(?i)nnapi"),
    "hexagon": re.compile(r"(?i)hexagon"),
    "npu": re.compile(r"(?i)dispatch|npu"),
}


class Delegation(NamedTuple):
    backend: str | None
    """None for a delegate that is not known here, such as a vendor's."""
    nodes: int
    total_nodes: int | None


class DelegateLog:
    """What was logged while one model was loaded, perhaps several times."""

    def __init__(self) -> None:
        self.delegations: list[Delegation] = []
        self.gpu_api: str | None = None

    def read(self, message: str) -> bool:
        """Whether the message was about a delegate."""
        if api := _GPU_API.search(message):
            self.gpu_api = api[1]
            return True
        replacing = _REPLACING.search(message)
        if not replacing or _SUBGRAPH.search(message):
            return False
        nodes, total_nodes, delegate = replacing.groups()
        delegation = Delegation(_backend_of(delegate), int(nodes), int(total_nodes) if total_nodes else None)
        if delegation.nodes and delegation.backend != "cpu" and delegation not in self.delegations:
            self.delegations.append(delegation)
        return True

    def without(self, backend: str | None) -> "DelegateLog":
        rest = DelegateLog()
        rest.delegations = [delegation for delegation in self.delegations if delegation.backend != backend]
        rest.gpu_api = self.gpu_api
        return rest

    def backend(self, requested: str | None, *, two_models: bool = False) -> Backend | None:
        """Returns the back end that ran. None where the log shows nothing."""
        if not self.delegations:
            return None
        accelerated = [each for each in self.delegations if each.backend != "xnnpack"]
        on_cpu = [each for each in self.delegations if each.backend == "xnnpack"]
        # XNNPACK also takes what an accelerator leaves over, but never all of a graph that has one's node in it.
        whole = [each for each in on_cpu if each.nodes == each.total_nodes]
        if accelerated and whole:
            is_same_graph = any(each.total_nodes == whole[0].nodes for each in accelerated)
            if two_models or is_same_graph:
                accelerated, on_cpu = [], whole
        ran: Sequence[Delegation] = accelerated or on_cpu
        backend = Backend(requested=requested, observed=ran[0].backend or requested or "unverified")
        if len(ran) == 1 or not two_models:  # Otherwise the log does not say which of the models a count is of.
            backend.delegated_nodes, backend.total_nodes = ran[0].nodes, ran[0].total_nodes
        if backend.observed == "gpu":
            backend.detail = self.gpu_api
        return backend


def _backend_of(delegate: str) -> str | None:
    for backend, pattern in _BACKENDS.items():
        if pattern.search(delegate):
            return backend
    return None


def fell_back(backend: Backend) -> bool:
    wanted_accelerator = backend.requested is not None and backend.requested not in CPU_BACKENDS
    return wanted_accelerator and (backend.observed in CPU_BACKENDS or backend.delegated_nodes == 0)


def ran_elsewhere(backend: Backend) -> bool:
    """Whether another back end ran than was asked for.

    Also where XNNPACK was asked for and took no node. It is a CPU's time all the same, but not XNNPACK's.
    """
    return fell_back(backend) or (backend.requested, backend.observed) == ("xnnpack", "cpu")


def verified(cell: CellRecord, delegate_log: DelegateLog | None) -> CellRecord:
    """The cell with its back end completed, and `unsupported` if its times are not those of the one asked for."""
    if cell.status != "ok":  # The GPU delegate logs that it took every node, and only then throws.
        return cell
    backend = cell.backend
    if cell.generation and cell.generation.text is not None and backend.observed != "unverified":
        return cell  # The harness has read these lines itself, and apart from a baseline's.
    is_paired = cell.pairs is not None
    baseline = cell.pairs.baseline_backend if cell.pairs else None
    if delegate_log and baseline and baseline.requested not in (None, backend.requested):
        # The log holds the baseline's loads too, under a scenario of its own.
        delegate_log = None if backend.requested == "cpu" else delegate_log.without(baseline.requested)
    logged = delegate_log.backend(backend.requested, two_models=is_paired) if delegate_log else None
    if logged and not fell_back(backend):
        if logged.observed == backend.observed:
            backend = logged.model_copy(update=backend.model_dump(exclude_none=True))
        else:
            backend = logged
    if not fell_back(backend):
        return _held_to_full_delegation(cell.model_copy(update={"backend": backend}))
    ran_on = backend.observed if backend.observed in CPU_BACKENDS else "cpu"
    error = f"Asked for {backend.requested}, but the runtime fell back to {ran_on} on this device."
    return cell.model_copy(update={"backend": backend, "status": "unsupported", "error": error})


def _held_to_full_delegation(cell: CellRecord) -> CellRecord:
    """Applies `require_full_delegation`. The harness does this itself only where it can count the nodes."""
    taken, total = cell.backend.delegated_nodes, cell.backend.total_nodes
    if not (cell.require_full_delegation and taken and total and taken < total):
        return cell
    error = f"{cell.backend.requested} took {taken} of {total} nodes, and the scenario has require_full_delegation"
    return cell.model_copy(update={"status": "failed", "error": error})
