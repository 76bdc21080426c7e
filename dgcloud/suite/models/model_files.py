"""A model's files: the weights beside it, and its copy in the plan."""

import hashlib
from pathlib import Path

from dgcloud.errors import UsageError
from dgcloud.schema.bundle import BlobStore
from dgcloud.schema.workloads import ModelFile
from dgcloud.suite.config import confinement
from dgcloud.suite.files import require_file
from dgcloud.suite.models.formats.port import ModelFormat


def companions(path: Path, file_format: ModelFormat, label: str) -> dict[str, Path]:
    files = {}
    for location, size_bytes in file_format.external_data(path, label).items():
        file = path.parent / location
        file_label = f"{label}: its external data file {location}"
        confinement.check_reached(file, path, file_label)
        require_file(file, file_label)
        # A link may lead to where the model's own link leads, as in Hugging Face's cache, and nowhere else.
        if not any(file.resolve().is_relative_to(folder) for folder in (path.parent.resolve(), path.resolve().parent)):
            raise UsageError(f"{file_label} is a link out of the model's folder.", "Put the file itself there.")
        if file.stat().st_size < size_bytes:
            raise UsageError(
                f"{file_label} is cut off: it has {file.stat().st_size:,} of {size_bytes:,} bytes.", "Copy it again."
            )
        files[location] = file
    return files


def store(path: Path, file_format: ModelFormat, beside: dict[str, Path], blobs: BlobStore) -> ModelFile:
    blob = blobs.add_file(path)
    stored = {location: blobs.add_file(file) for location, file in beside.items()}
    listing = "".join([blob.sha256, *(f"\n{location}\n{part.sha256}" for location, part in stored.items())])
    file_name = f"model{file_format.suffix}"
    while file_name in stored:
        file_name = f"_{file_name}"
    return ModelFile(
        blob=blob,
        file_name=file_name,
        companions=stored,
        identity_sha256=hashlib.sha256(listing.encode()).hexdigest() if stored else blob.sha256,
        size_bytes=sum(part.size_bytes for part in (blob, *stored.values())),
    )
