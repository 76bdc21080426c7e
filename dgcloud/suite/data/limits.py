"""The sizes past which a suite is refused, before anything that large is allocated or copied."""

import math
from collections.abc import Sequence

from dgcloud.apk.beside import MAX_CONTENT_BYTES
from dgcloud.errors import UsageError
from dgcloud.schema.stored_tensors import DType
from dgcloud.schema.tensors import numpy_dtype

MAX_TENSOR_BYTES = 512 << 20
MAX_HOST_DATA_BYTES = 16 << 30
"""No APK holds it, but it is written to the disk. 10,000 photos of 320x320 are 11.4 GiB as floats."""
MAX_LABEL_FILE_BYTES = 64 << 20
MAX_STEPS = 10_000
"""Each step may add files to the APK, and a zip holds 65,535."""


def check_tensor(dtype: DType, shape: Sequence[int], where: str) -> None:
    # A string is counted at the length of a short sentence, and an empty dimension hides no absurd one.
    item_bytes = 64 if dtype == "string" else numpy_dtype(dtype).itemsize
    size_bytes = math.prod(max(size, 1) for size in shape) * item_bytes
    if size_bytes > MAX_TENSOR_BYTES:
        raise UsageError(
            f"{where}: {dtype} {list(shape)} is {mebibytes(size_bytes)}, over the limit of "
            f"{mebibytes(MAX_TENSOR_BYTES)} for one tensor.",
            "Use a smaller shape.",
        )


def check_data(size_bytes: int, what: str, *, for_phones: bool) -> None:
    """Refuses too much data for one plan. Unlike a model, data always travels inside the APK."""
    if for_phones:
        max_bytes, holder = MAX_CONTENT_BYTES, "one APK's content"
    else:
        max_bytes, holder = MAX_HOST_DATA_BYTES, "one runtime's data on this computer"
    if size_bytes > max_bytes:
        raise UsageError(
            f"{what}: {mebibytes(size_bytes)} is over the limit of {mebibytes(max_bytes)} for {holder}.",
            "Run fewer models or sizes at a time with --filter, or use less data.",
        )


def check_file(size_bytes: int, label: str) -> None:
    """Refuses a file that is too large to be read whole."""
    if size_bytes > MAX_CONTENT_BYTES:
        raise UsageError(
            f"{label}: {mebibytes(size_bytes)} is over the limit of {mebibytes(MAX_CONTENT_BYTES)} for such a file.",
            "Save it with numpy.save.",
        )


def check_label_file(size_bytes: int, label: str) -> None:
    if size_bytes > MAX_LABEL_FILE_BYTES:
        raise UsageError(
            f"{label}: {mebibytes(size_bytes)} is over the limit of {mebibytes(MAX_LABEL_FILE_BYTES)} for labels.",
            "Check that this is the right file, and keep only the samples that are run.",
        )


def check_steps(count: int, where: str) -> None:
    if count > MAX_STEPS:
        raise UsageError(
            f"{where}: {count:,} steps are over the limit of {MAX_STEPS:,} for one model.",
            "Set `steps` to take only the first ones.",
        )


def mebibytes(size_bytes: int) -> str:
    return f"{-(-size_bytes >> 20):,} MiB"
