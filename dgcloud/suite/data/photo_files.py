"""Decodes a photo's main picture, and refuses one that is damaged or would be misread."""

import io
import math
import re
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError
from PIL.TiffImagePlugin import TiffImageFile

from dgcloud.errors import UsageError
from dgcloud.suite.data import file_types, tiff_files
from dgcloud.suite.data.photo_opening import DAMAGE_ERRORS, open_photo, readable_formats

MAX_PIXELS = 120_000_000
"""A 108-megapixel camera's photo, which Pillow holds in 432 MB."""

_CONVERT = "Convert it to JPEG, PNG or WebP."
_DNG_VERSION_TAG = 50706
_JPEG_END = b"\xff\xd9"
_AFTER_JPEG_SCANS = re.compile(rb"\xff[^\x00\xc4\xd0-\xd7\xda\xdd\xff]|\xff?\Z")
"""The first marker that neither lies in a scan nor starts the next, or else the end of the file."""
_JPEG_SCAN = b"\xff\xda"
_JPEG_COEFFICIENTS = 64
_JPEG_FILL = 128
"""What libjpeg gives each channel of the pixels that a file lacks."""
_JPEG_2000_DEPTH = re.compile(rb"\xff\x4f\xff\x51.{38}(.)", re.DOTALL)
"""The first channel's bits, less one."""

Size = tuple[int, int]
"""Width and height, in Pillow's order."""


def read_photo(path: Path, mode: str, label: str) -> Image.Image:
    """Returns a file's main picture, upright and in `mode`."""
    try:
        with open_photo(path) as image:
            if isinstance(image, TiffImageFile):
                _check_is_developed(image, path, label)
                tiff_files.seek_picture(image, label)
            elif image.format == "JPEG2000":
                _check_jpeg_2000(image, path, label)
            check_pixels(image.size, label)
            return _converted(_upright(_loaded(image, path)), mode, tiff_files.grey_range(image))
    except Image.DecompressionBombError as error:
        raise UsageError(f"{label} has over {MAX_PIXELS:,} pixels, which is the limit.", "Scale it down.") from error
    except UnidentifiedImageError as error:
        raise _unidentified(path, label) from error
    except DAMAGE_ERRORS as error:
        raise UsageError(
            f"{label} is cut off or damaged: {str(error).strip()}.",
            "If a viewer shows all of it, save it again from there. Otherwise copy it again, or remove it.",
        ) from error


def check_pixels(size: Size, label: str) -> None:
    if math.prod(size) > MAX_PIXELS:
        raise UsageError(f"{label} is {size[0]}x{size[1]}, over the limit of {MAX_PIXELS:,} pixels.", "Scale it down.")


def _check_is_developed(image: Image.Image, path: Path, label: str) -> None:
    if path.suffix.lower() in file_types.CAMERA_RAW_SUFFIXES or _DNG_VERSION_TAG in image.getexif():
        raise _camera_raw(label)  # Pillow sees only its thumbnail.


def _check_jpeg_2000(image: Image.Image, path: Path, label: str) -> None:
    """Refuses deep colour. Pillow rounds deep colour to 8 bits, and the brightest values overflow to 0."""
    depth = _JPEG_2000_DEPTH.search(path.read_bytes())
    if depth and depth[1][0] >= 8 and not image.mode.startswith("I"):
        raise UsageError(f"{label} is a colour JPEG 2000 of more than 8 bits, which dgcloud does not decode.", _CONVERT)


def _camera_raw(label: str) -> UsageError:
    return UsageError(f"{label} is a camera's raw file, which dgcloud cannot decode.", _CONVERT)


def _unidentified(path: Path, label: str) -> UsageError:
    if path.suffix.lower() in file_types.CAMERA_RAW_SUFFIXES:
        return _camera_raw(label)
    found = file_types.by_content(path)
    if found is None:
        return UsageError(f"{label} is damaged, or is not an image that dgcloud can decode.", _CONVERT)
    if "HEI" in found.name and "HEIF" not in readable_formats():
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
        if whole := _with_end_marker(image, path.read_bytes(), first_scan):
            return whole
        raise
    last_pixel = np.ravel(image.getpixel((-1, -1)) or 0)
    if all(last_pixel == _JPEG_FILL) and not _with_end_marker(image, path.read_bytes(), first_scan):
        raise OSError("its last rows are missing")
    return image


def _with_end_marker(opened: Image.Image, content: bytes, first_scan: int) -> Image.Image | None:
    """Decodes a JPEG that lacks only its end marker, as some phones' panoramas do. None if pixels are missing too.

    libjpeg makes up what is missing, so the picture is whole only if further bytes do not change it.
    """
    end = _AFTER_JPEG_SCANS.search(content, first_scan)
    assert end
    scans = content[content.rfind(_JPEG_SCAN, 0, first_scan) : end.start()]
    if opened.info.get("progressive") and not _has_every_scan(scans, len(opened.getbands())):
        return None
    held = content[: end.start()].rstrip(b"\xff")  # Or it would make a marker of the filler.
    pictures = []
    for filler in (b"", bytes(range(1, 255))):
        with open_photo(io.BytesIO(held + filler + _JPEG_END)) as image:
            image.load()
            pictures.append(image)
    return pictures[0] if pictures[0].tobytes() == pictures[1].tobytes() else None


def _has_every_scan(scans: bytes, channels: int) -> bool:
    """Whether a progressive JPEG gives the last bit of each coefficient of each channel."""
    finished = 0
    for scan in scans.split(_JPEG_SCAN)[1:]:
        header = scan[: int.from_bytes(scan[:2])]
        first, last, bits = header[-3:]
        if bits & 0x0F == 0:
            finished += header[2] * (last - first + 1)
    return finished >= channels * _JPEG_COEFFICIENTS


def _upright(image: Image.Image) -> Image.Image:
    try:
        return ImageOps.exif_transpose(image)
    except (*DAMAGE_ERRORS, TypeError):  # Viewers show a photo whose EXIF they cannot read as it is stored.
        return image


def _converted(image: Image.Image, mode: str, grey: tiff_files.GreyRange) -> Image.Image:
    if image.mode.startswith("I"):  # Pillow would clip deep grey, not scale it.
        values = (np.asarray(image) >> (grey.bits - 8)).astype(np.uint8)
        image = Image.fromarray(255 - values if grey.white_is_zero else values)
    return image.convert(mode)
