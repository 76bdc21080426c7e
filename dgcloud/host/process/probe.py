"""Looks into models before a run, without importing any runtime into this process."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

from dgcloud.host.engines import is_installed
from dgcloud.host.process.child import Child
from dgcloud.host.process.warm import WarmProcesses
from dgcloud.host.signature import HostRun, Signature, TensorSpec
from dgcloud.runtimes import Runtime
from dgcloud.schema.bundle import BlobStore
from dgcloud.schema.records import Accuracy
from dgcloud.schema.timing import default_hang_secs
from dgcloud.schema.workloads import Workload


class Probe:
    """Each runtime has a child, started at once, used for all its models, and replaced if one crashes it.

    Each question may raise `ModelError` or `Hang`.
    """

    def __init__(self, runtimes: Sequence[Runtime], warm: WarmProcesses | None = None) -> None:
        self._warm = warm
        self.hang_secs: Callable[[int], float] = default_hang_secs
        """Gives the limit for a model of so many bytes."""
        self._children: dict[Runtime, Child] = {}
        for runtime in filter(is_installed, runtimes):
            self._child(runtime)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        while self._children:
            self._children.popitem()[1].close()

    def describe(self, runtime: Runtime, path: Path, method: str | None, size_bytes: int | None = None) -> Signature:
        """External data is looked for beside `path`, whose suffix does not matter. `size_bytes` includes it."""
        size_bytes = size_bytes or _size_with_neighbours(path)
        signature: Signature = self._ask(path.name, size_bytes, "describe", runtime, path.absolute(), method)
        return signature

    def xnnpack_takes(self, runtime: Runtime, path: Path, inputs: Sequence[TensorSpec]) -> bool:
        """Whether it runs any node of a TFLite model's main graph, with inputs of these sizes, none of them open."""
        takes: bool = self._ask(path.name, path.stat().st_size, "xnnpack_takes", runtime, path.absolute(), inputs)
        return takes

    def tokenise(self, runtime: Runtime, build: str, files: Sequence[Path], text: str) -> tuple[list[int], list[int]]:
        """Returns the ids without and with the marks of a text. `files` are the model's, its own first."""
        size_bytes, paths = sum(file.stat().st_size for file in files), [file.absolute() for file in files]
        ids: tuple[list[int], list[int]] = self._ask(files[0].name, size_bytes, "tokenise", runtime, build, paths, text)
        return ids

    def try_workload(self, runtime: Runtime, workload: Workload, blobs: BlobStore) -> HostRun:
        """Runs every step on one CPU thread, and adds the outputs to `blobs`."""
        host_run: HostRun = self._run("try_workload", runtime, workload, blobs)
        return host_run

    def check(self, runtime: Runtime, workload: Workload, blobs: BlobStore) -> Accuracy:
        """Runs the accuracy pass on one CPU thread."""
        accuracy: Accuracy = self._run("check", runtime, workload, blobs)
        return accuracy

    def _run(self, function: str, runtime: Runtime, workload: Workload, blobs: BlobStore) -> Any:
        folders = BlobStore(blobs.folder.absolute()), self._child(runtime).folder
        return self._ask(workload.name, workload.size_bytes, function, runtime, workload, *folders)

    def _ask(self, name: str, size_bytes: int, function: str, runtime: Runtime, *arguments: object) -> Any:
        child = self._child(runtime)
        return child.call(function, runtime, *arguments, hang_secs=self.hang_secs(size_bytes), name=name)

    def _child(self, runtime: Runtime) -> Child:
        if runtime in self._children and not self._children[runtime].alive:
            self._children.pop(runtime).close()
        if runtime not in self._children:
            self._children[runtime] = Child(runtime, "dgcloud.host.process.probe_child", warm=self._warm)
        return self._children[runtime]


def _size_with_neighbours(path: Path) -> int:
    """Any file beside a model may hold its weights."""
    return sum(each.stat().st_size for each in path.parent.iterdir() if each.is_file())
