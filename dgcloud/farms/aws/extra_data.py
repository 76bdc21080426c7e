"""Large models as a run's extra data: one zip, which AWS unpacks to the phone's external storage."""

import hashlib
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from dgcloud.errors import InfrastructureError
from dgcloud.schema.apks import BesideFile, LocalFile

_ZIP_FOLDER = "dgcloud-models"
UNPACKED_FOLDER = f"/sdcard/{_ZIP_FOLDER}"


def content_hash(files: Sequence[BesideFile]) -> str:
    """Stands for the zip's own hash, so that an earlier upload is found without making the zip."""
    listing = "\n".join(sorted(f"{file.sha256} {file.place}" for file in files))
    return hashlib.sha256(listing.encode()).hexdigest()


@contextmanager
def zipped(files: Sequence[BesideFile]) -> Iterator[LocalFile]:
    """Zips the large models.

    Made among the run's copies of the models: the system's temporary folder may be in memory.
    """
    folder = files[0].path.parent
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        path = Path(scratch, "models.zip")
        try:
            with zipfile.ZipFile(path, "w", strict_timestamps=False) as archive:  # Weights do not compress.
                for file in files:
                    archive.write(file.path, f"{_ZIP_FOLDER}/{file.place}")
        except OSError as error:
            raise InfrastructureError(
                f"The models could not be zipped in {folder}: {error.strerror}.", "Make room for one more copy of them."
            ) from error
        yield LocalFile(path=path, size_bytes=path.stat().st_size, sha256=content_hash(files))
