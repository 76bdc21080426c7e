"""Looks into models before a run, without importing any runtime into this process."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

from dgcloud.host.engines import is_installed
from dgcloud.host.process.child import Child
from dgcloud.host.signature import HostRun, Signature, TensorSpec
from dgcloud.runtimes import Runtime
from dgcloud.schema.bundle import BlobStore
from dgcloud.schema.plan import Workload
from dgcloud.schema.records import Accuracy


class Probe:
    """Each runtime has a child, started at once, used for all its models, and replaced if one crashes it."""

    def __init__(self, runtimes: Sequence[Runtime]) -> None:
        self._children: dict[Runtime, Child] = {}
        for runtime in filter(is_installed, runtimes):
            self._child(runtime)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        while self._children:
            self._children.popitem()[1].close()

    def describe(self, runtime: Runtime, path: Path, method: str | None) -> Signature:
        """Raises `ModelError`. External data is looked for beside `path`, whose suffix does not matter."""
        signature: Signature = self._child(runtime).call("describe", runtime, path.absolute(), method)
        return signature

    def xnnpack_takes(self, runtime: Runtime, path: Path, inputs: Sequence[TensorSpec]) -> bool:
        """Whether it runs any node of a TFLite model's main graph, with inputs of these sizes, none of them open."""
        takes: bool = self._child(runtime).call("xnnpack_takes", runtime, path.absolute(), inputs)
        return takes

    def try_workload(self, runtime: Runtime, workload: Workload, blobs: BlobStore) -> HostRun:
        """Runs every step on one CPU thread, and adds the outputs to `blobs`. Raises `ModelError`."""
        child = self._child(runtime)
        host_run: HostRun = child.call(
            "try_workload", runtime, workload, BlobStore(blobs.folder.absolute()), child.folder
        )
        return host_run

    def check(self, runtime: Runtime, workload: Workload, blobs: BlobStore) -> Accuracy:
        """Runs the accuracy pass on one CPU thread. Raises `ModelError`."""
        child = self._child(runtime)
        accuracy: Accuracy = child.call("check", runtime, workload, BlobStore(blobs.folder.absolute()), child.folder)
        return accuracy

    def _child(self, runtime: Runtime) -> Child:
        if runtime in self._children and not self._children[runtime].alive:
            self._children.pop(runtime).close()
        if runtime not in self._children:
            self._children[runtime] = Child(runtime, "dgcloud.host.process.probe_child")
        return self._children[runtime]
