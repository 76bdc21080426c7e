"""Asks the host's runtimes about models, and remembers the answers, so that an unchanged model starts no child."""

import hashlib
import importlib.util
import logging
import os
import platform
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter

from dgcloud import atomic
from dgcloud.cache import cache_folder
from dgcloud.hashing import sha256_of
from dgcloud.host.engines import is_installed
from dgcloud.host.process.probe import Probe
from dgcloud.host.process.warm import WarmProcesses
from dgcloud.host.signature import HostRun, Signature
from dgcloud.runtimes import RUNTIMES, Runtime
from dgcloud.schema.bundle import BlobStore
from dgcloud.schema.records import Accuracy
from dgcloud.schema.timing import default_hang_secs
from dgcloud.schema.workloads import ModelFile, Workload
from dgcloud.suite.generation.tokenisers import without_end
from dgcloud.suite.model import Model
from dgcloud.version import VERSION

Answer = TypeVar("Answer")

MAX_CACHE_BYTES = 1 << 30
MAX_CACHE_FILES = 3000
_ANSWER_FORMAT = 5
"""Raised whenever answers come to hold more, so that a plan never depends on the age of the cache."""

_log = logging.getLogger(__name__)


class Preflight(ExitStack):
    def __init__(self, models: Sequence[Model], warm: WarmProcesses | None = None) -> None:
        super().__init__()
        self._warm = warm
        self._models = [model for model in models if is_installed(model.runtime)]
        self._folder = cache_folder() / "preflight"
        self._started: Probe | None = None

    def warm_up(self) -> None:
        """Starts the child now if a file looks new, so that its imports overlap the copying and hashing."""
        for model in self._models:
            stat = model.table.file.stat()
            stamp = self._path(model.runtime, "seen", model.table.file, stat.st_size, stat.st_mtime_ns)
            if not stamp.exists():
                self.probe()
                with suppress(OSError):
                    atomic.write(stamp, b"", durable=False)

    def describe(self, runtime: Runtime, path: Path, file: ModelFile, method: str | None) -> Signature:
        entry = self._path(runtime, "signature", file.identity_sha256, method)
        if (signature := self._recall(entry, Signature)) is None:
            signature = self.probe().describe(runtime, path, method, file.size_bytes)
            self._keep(entry, Signature, signature)
        return signature

    def tokenise(self, runtime: Runtime, build: str, files: Sequence[Path], text: str) -> list[int]:
        """Asks the tokeniser that a model holds. `files` are the model's, its own first."""
        entry = self._path(runtime, "tokens", build, sha256_of(files[0]), text)
        if (ids := self._recall(entry, list[int])) is None:
            ids = without_end(*self.probe().tokenise(runtime, build, files, text))
            self._keep(entry, list[int], ids)
        return ids

    def try_workload(self, runtime: Runtime, workload: Workload, blobs: BlobStore) -> HostRun:
        entry = self._path(runtime, "host_run", _cache_key(workload))
        if (host_run := self._recall(entry, HostRun, blobs)) is None:
            host_run = self.probe().try_workload(runtime, workload, blobs)
            tensors = (tensor for sequence in host_run.outputs for step in sequence for tensor in step if tensor)
            self._keep(entry, HostRun, host_run, {blobs.path(tensor.blob) for tensor in tensors})
        return host_run

    def check(self, runtime: Runtime, workload: Workload, blobs: BlobStore) -> Accuracy:
        """Holds a workload's outputs to its expected ones. It is seldom asked, so it is not remembered."""
        return self.probe().check(runtime, workload, blobs)

    def known_guesses(self, runtime: Runtime, failing: Workload) -> dict[str, int] | None:
        return self._recall(self._path(runtime, "guesses", _cache_key(failing)), dict[str, int])

    def keep_guesses(self, runtime: Runtime, failing: Workload, guesses: Mapping[str, int]) -> None:
        self._keep(self._path(runtime, "guesses", _cache_key(failing)), dict[str, int], dict(guesses))

    def probe(self) -> Probe:
        """Returns its own probe, for a question whose answer is not to be remembered."""
        if self._started is None:
            self.callback(self._prune)
            runtimes = list(dict.fromkeys(model.runtime for model in self._models))
            self._started = self.enter_context(Probe(runtimes, self._warm))
            self._started.hang_secs = self._hang_secs
        return self._started

    def _hang_secs(self, size_bytes: int) -> float:
        """The most that any model allows, because a baseline is asked about too."""
        limits_secs = (model.table.hang_secs(size_bytes) for model in self._models)
        return max(limits_secs, default=default_hang_secs(size_bytes))

    def _path(self, runtime: Runtime, *question: object) -> Path:
        key = repr((VERSION, _ANSWER_FORMAT, platform.machine(), runtime, _installation(runtime), question))
        return self._folder / hashlib.sha256(key.encode()).hexdigest()[:32]

    def _recall(self, entry: Path, kind: type[Answer], blobs: BlobStore | None = None) -> Answer | None:
        """An entry is a zip, whose checksums expose damage: `answer`, and the blobs that it names."""
        try:
            with zipfile.ZipFile(entry) as archive:
                answer = TypeAdapter(kind).validate_json(archive.read("answer"))
                for name in set(archive.namelist()) - {"answer"}:
                    if blobs:
                        blobs.add_bytes(archive.read(name))
        except (OSError, ValueError, KeyError, EOFError, NotImplementedError, zipfile.BadZipFile):
            return None
        _log.debug("pre-flight: %s is known from %s", kind.__name__, entry)
        with suppress(OSError):
            os.utime(entry)
        return answer

    def _keep(self, entry: Path, kind: type[Answer], answer: Answer, files: Iterable[Path] = ()) -> None:
        with suppress(OSError), atomic.replacing(entry, durable=False) as file, zipfile.ZipFile(file, "w") as archive:
            archive.writestr("answer", TypeAdapter(kind).dump_json(answer))
            for path in files:
                archive.write(path, path.name)

    def _prune(self) -> None:
        """Drops what was used longest ago."""
        with suppress(OSError):
            entries = sorted(((path.stat(), path) for path in self._folder.iterdir()), key=lambda e: -e[0].st_mtime)
            total_bytes = 0
            for count, (stat, path) in enumerate(entries):
                total_bytes += stat.st_size
                if total_bytes > MAX_CACHE_BYTES or count >= MAX_CACHE_FILES:
                    path.unlink()


def _cache_key(workload: Workload) -> str:
    asked = {"file", "method", "sequences", "stateful", "carry", "measures_noise", "generation", "host_build"}
    return workload.model_dump_json(include=asked)


def _installation(runtime: Runtime) -> list[tuple[str, int]]:
    """Changes when the runtime's package is upgraded, and is known without importing it."""
    spec = importlib.util.find_spec(RUNTIMES[runtime].module)
    folders = (spec and spec.submodule_search_locations) or []
    return [(folder, Path(folder).stat().st_mtime_ns) for folder in folders]
