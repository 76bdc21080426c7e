"""Decides which of a plan's models travel beside its APK, and refuses a plan that a farm cannot take either way.

The plan does not record the choice: the harness looks beside the APK for any model that is not inside it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from dgcloud.errors import UsageError
from dgcloud.farms.port import BesideLimits
from dgcloud.schema.apks import BesideFile
from dgcloud.schema.bundle import Bundle
from dgcloud.schema.plan import Plan
from dgcloud.schema.stored_tensors import Blob
from dgcloud.schema.workloads import ModelFile

MAX_CONTENT_BYTES = 1900 << 20
"""Android's tools keep an APK's offsets in 31 bits, and the runtime's libraries need room too."""
VARIABLE = "DGCLOUD_MAX_APK_MIB"


@dataclass(frozen=True)
class Capacity:
    """What one farm can put on a phone. The default is what `adb` can."""

    farm: str = "adb"
    max_apk_bytes: int | None = None
    beside: BesideLimits | None = BesideLimits()  # noqa: RUF009 - it is frozen.
    wanted_bytes: int = MAX_CONTENT_BYTES
    """Models leave the APK, where they can, until its content is no larger than this."""

    @property
    def content_bytes(self) -> int:
        return min(self.max_apk_bytes or MAX_CONTENT_BYTES, MAX_CONTENT_BYTES)


def wanted_bytes(environ: Mapping[str, str]) -> int:
    text = environ.get(VARIABLE, "").strip()
    if not text:
        return MAX_CONTENT_BYTES
    most_mib = MAX_CONTENT_BYTES >> 20
    if not (text.isdecimal() and len(text) < 10 and int(text) <= most_mib):
        raise UsageError(f"{VARIABLE} is not a whole number from 0 to {most_mib}.", "Set it to, say, 200, or unset it.")
    return int(text) << 20


def check_models(sizes_bytes: Sequence[int], capacity: Capacity, what: str) -> None:
    """A quick refusal, from the models' sizes alone. Equal sizes count once, as they may be one and the same file."""
    total_bytes = sum(set(sizes_bytes))
    if capacity.beside is None:
        _check_content(total_bytes, max(sizes_bytes, default=0), capacity, what)
        return
    too_large = [size for size in set(sizes_bytes) if size > capacity.content_bytes]
    beside_bytes = max(sum(too_large), total_bytes - capacity.content_bytes)
    _check_beside_bytes(beside_bytes, max(sizes_bytes, default=0), capacity, what)


def choose(plan: Plan, capacity: Capacity) -> list[ModelFile]:
    """The largest models, as few as leave the rest small enough. A model stays whole, with its external data."""
    what = f"The {plan.runtime} models and their data"
    chosen: list[ModelFile] = []
    wanted = min(capacity.wanted_bytes, capacity.content_bytes)
    for model in sorted(plan.models(), key=lambda model: -model.size_bytes) if capacity.beside else ():
        if _size_bytes(plan.blobs(without=chosen)) <= wanted:
            break
        chosen.append(model)
    largest_bytes = max((model.size_bytes for model in plan.models()), default=0)
    _check_content(_size_bytes(plan.blobs(without=chosen)), largest_bytes, capacity, what)
    if chosen:
        _check_beside_bytes(sum(model.size_bytes for model in chosen), largest_bytes, capacity, what)
        _check_beside_files([len(model.files()) for model in chosen], capacity, what)
    return chosen


def files_of(models: Sequence[ModelFile], bundle: Bundle) -> list[BesideFile]:
    return [
        BesideFile(
            path=bundle.blobs.path(blob).absolute(),
            size_bytes=blob.size_bytes,
            sha256=blob.sha256,
            place=f"{model.identity_sha256}/{name}",
        )
        for model in models
        for name, blob in model.files().items()
    ]


def _size_bytes(blobs: Sequence[Blob]) -> int:
    return sum(blob.size_bytes for blob in blobs)


def _check_content(size_bytes: int, largest_bytes: int, capacity: Capacity, what: str) -> None:
    if size_bytes <= capacity.content_bytes:
        return
    cause = f"{what}: {_megabytes(size_bytes)} is over the limit of {_megabytes(capacity.content_bytes)} for one APK"
    if capacity.beside:
        raise UsageError(f"{cause}, even with the models sent separately.", _remedy("use less data"))
    raise UsageError(
        f"{cause} on {capacity.farm}, which accepts no separate files.",
        _remedy("use a farm that takes large models, such as adb", largest_bytes <= capacity.content_bytes),
    )


def _check_beside_bytes(size_bytes: int, largest_bytes: int, capacity: Capacity, what: str) -> None:
    assert capacity.beside
    max_bytes = capacity.beside.max_bytes
    if max_bytes is not None and size_bytes > max_bytes:
        raise UsageError(
            f"{what}: {_megabytes(size_bytes)} would be sent separately from the APK, "
            f"over the limit of {_megabytes(max_bytes)} on {capacity.farm}.",
            _remedy("use adb, which has no limit", largest_bytes <= max_bytes),
        )


def _check_beside_files(counts: Sequence[int], capacity: Capacity, what: str) -> None:
    assert capacity.beside
    file_count, max_files = sum(counts), capacity.beside.max_files
    if max_files is not None and file_count > max_files:
        raise UsageError(
            f"{what}: {file_count} files would be sent separately from the APK, "
            f"over the limit of {max_files} on {capacity.farm}.",
            _remedy("save ONNX external data with all_tensors_to_one_file=True", max(counts) <= max_files),
        )


def _remedy(otherwise: str, each_fits: bool = True) -> str:
    if each_fits:
        return f"Run fewer models at a time with --filter, or {otherwise}."
    return f"One model is over the limit by itself, so {otherwise}."


def _megabytes(size_bytes: int) -> str:
    return f"{size_bytes / 1e6:,.1f} MB"
