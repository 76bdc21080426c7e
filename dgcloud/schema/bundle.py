"""A plan on disk: `plan.json` and `blobs/`. An APK holds the same layout under `assets/dgcloud/`."""

import hashlib
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from dgcloud import atomic, hashing
from dgcloud.schema.plan import Library, Plan
from dgcloud.schema.settings import RuntimeSettings
from dgcloud.schema.stored_tensors import Blob


@dataclass(frozen=True)
class BlobStore:
    """Content-addressed copies, so that a file edited during a run cannot change what is measured."""

    folder: Path

    def path(self, blob: Blob) -> Path:
        return self.folder / blob.sha256

    def add_bytes(self, content: bytes) -> Blob:
        blob = Blob(sha256=hashlib.sha256(content).hexdigest(), size_bytes=len(content))
        if not self.path(blob).exists():
            atomic.write(self.path(blob), content, durable=False)
        return blob

    def add_file(self, source: Path) -> Blob:
        stamp, incoming = hashing.stamp_of(source), self.folder / "incoming"
        self.folder.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, incoming)
        sha256 = hashing.sha256_of(source) if stamp else None
        if sha256 is None or hashing.stamp_of(source) != stamp:  # It may have changed since it was copied.
            sha256 = hashing.digest_of(incoming, "sha256")
        blob = Blob(sha256=sha256, size_bytes=incoming.stat().st_size)
        atomic.patiently(lambda: incoming.replace(self.path(blob)))
        return blob


@dataclass(frozen=True)
class Bundle:
    folder: Path
    plan: Plan
    plan_hash: str
    """The first 16 hex digits of the SHA-256 of plan.json, which names every blob by its own hash."""

    @property
    def plan_path(self) -> Path:
        return self.folder / "plan.json"

    @property
    def blobs(self) -> BlobStore:
        return self.blobs_in(self.folder)

    @staticmethod
    def blobs_in(folder: Path) -> BlobStore:
        return BlobStore(folder / "blobs")

    @staticmethod
    def libraries_in(folder: Path) -> Path:
        return folder / "libraries"

    def settings_of(self, library: Library) -> RuntimeSettings:
        """With the whole paths of its files."""
        aar = library.settings.aar and self.folder / library.settings.aar
        archive = library.settings.archive and self.folder / library.settings.archive
        helpers = [self.folder / path for path in library.settings.libraries]
        return library.settings.model_copy(update={"aar": aar, "archive": archive, "libraries": helpers})

    @classmethod
    def save(cls, folder: Path, plan: Plan) -> Self:
        """Completes a folder whose blobs were added through `blobs_in`."""
        atomic.write(folder / "plan.json", plan.model_dump_json())
        return cls.open(folder)

    @classmethod
    def open(cls, folder: Path) -> Self:
        content = (folder / "plan.json").read_bytes()
        return cls(folder, Plan.model_validate_json(content), hashlib.sha256(content).hexdigest()[:16])
