"""Decodes a photo with Pillow, and with pillow-heif where that is installed."""

import io
import math
import re
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from dgcloud.errors import UsageError
from dgcloud.suite.data import file_types

MAX_PIXELS = 120_000_000
"""A 108-megapixel camera's photo, which Pillow holds in 432 MB."""

_PILLOW_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "AVIF", "JPEG2000", "PPM")
_DAMAGE = (OSError, SyntaxError, ValueError, EOFError, RuntimeError, struct.error)
_CONVERT = "Convert it to JPEG, PNG or WebP."
_DNG_VERSION_TAG = 50706
_JPEG_END = b"\xff\xd9"
_AFTER_JPEG_SCANS = re.compile(rb"\xff[^\x00\xc4\xd0-\xd7\xda\xdd\xff]|\xff?\Z")
"""The first marker that neither lies in a scan nor starts the next, or else the end of the file."""

Size = tuple[int, int]
"""Width and height, in Pillow's order."""


def read_photo(path: Path, mode: str, label: str) -> Image.Image:
    """Returns a file's main picture, upright and in `mode`."""
    try:
        with _opened(path) as image:
            check_pixels(image.size, label)
            _check_is_picture(image, path, label)
            return _converted(_upright(_loaded(image, path)), mode)
    except Image.DecompressionBombError as error:
        raise UsageError(f"{label} has over {MAX_PIXELS:,} pixels, which is the limit.", "Scale it down.") from error
    except UnidentifiedImageError as error:
        raise _unidentified(path, label) from error
    except _DAMAGE as error:
        raise UsageError(
            f"{label} is cut off or damaged: {str(error).strip()}.",
            "If a viewer shows all of it, save it again from there. Otherwise copy it again, or remove it.",
        ) from error


def is_photo(path: Path) -> bool:
    try:
        with _opened(path):
            return True
    except (*_DAMAGE, Image.DecompressionBombError):
        return False


def check_pixels(size: Size, label: str) -> None:
    if math.prod(size) > MAX_PIXELS:
        raise UsageError(f"{label} is {size[0]}x{size[1]}, over the limit of {MAX_PIXELS:,} pixels.", "Scale it down.")


@cache
def _formats() -> tuple[str, ...]:
    try:
        import pillow_heif
    except ImportError:
        return _PILLOW_FORMATS
    pillow_heif.register_heif_opener()
    return (*_PILLOW_FORMATS, "HEIF")


@contextmanager
def _opened(file: Path | IO[bytes]) -> Iterator[Image.Image]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Pillow warns of odd metadata, and of sizes that are checked here.
        with Image.open(file, formats=_formats()) as image:
            yield image


def _check_is_picture(image: Image.Image, path: Path, label: str) -> None:
    """Refuses what Pillow would open, and then give other pixels for than a viewer shows."""
    if image.format == "TIFF":
        if path.suffix.lower() in file_types.CAMERA_RAW_SUFFIXES or _DNG_VERSION_TAG in image.getexif():
            raise _camera_raw(label)  # Pillow sees only its thumbnail.
        if image.mode in ("I", "F"):
            raise UsageError(
                f"{label} is a TIFF of signed, 32-bit or float values, which do not say what white is.",
                "Save it with 8 or 16 unsigned bits a channel, or save the tensor with numpy.save.",
            )


def _camera_raw(label: str) -> UsageError:
    return UsageError(f"{label} is a camera's raw file, which dgcloud does not develop.", _CONVERT)


def _unidentified(path: Path, label: str) -> UsageError:
    if path.suffix.lower() in file_types.CAMERA_RAW_SUFFIXES:
        return _camera_raw(label)
    found = file_types.by_content(path)
    if found is None:
        return UsageError(f"{label} is damaged, or is no image that dgcloud decodes.", _CONVERT)
    if "HEI" in found.name and "HEIF" not in _formats():
        return UsageError(
            f"{label} is a HEIC photo, which needs pillow-heif.", f"{file_types.INSTALL_MEDIA}. Or: {_CONVERT}"
        )
    return UsageError(f"{label} is {found.name}, and cannot be decoded as a photo.", _CONVERT)


def _loaded(image: Image.Image, path: Path) -> Image.Image:
    if image.format not in ("JPEG", "MPO"):
        image.load()
        return image
    first_scan = image.fp.tell()  # type: ignore[attr-defined]
    try:
        image.load()
    except OSError:
        if whole := _with_end_marker(path.read_bytes(), first_scan):
            return whole
        raise
    return image


def _with_end_marker(content: bytes, first_scan: int) -> Image.Image | None:
    """Decodes a JPEG that lacks only its end marker, as some phones' panoramas do. None if pixels are missing too.

    libjpeg makes up what is missing, so the picture is whole only if further bytes do not change it.
    """
    end = _AFTER_JPEG_SCANS.search(content, first_scan)
    assert end
    pictures = []
    for filler in (b"", bytes(range(1, 255))):
        with _opened(io.BytesIO(content[: end.start()] + filler + _JPEG_END)) as image:
            image.load()
            pictures.append(image)
    return pictures[0] if pictures[0].tobytes() == pictures[1].tobytes() else None


def _upright(image: Image.Image) -> Image.Image:
    try:
        return ImageOps.exif_transpose(image)
    except (*_DAMAGE, TypeError):  # Viewers show a photo whose EXIF they cannot read as it is stored.
        return image


def _converted(image: Image.Image, mode: str) -> Image.Image:
    if image.mode.startswith("I"):  # Pillow would clip 16-bit grey, not scale it.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return image.convert(mode)
