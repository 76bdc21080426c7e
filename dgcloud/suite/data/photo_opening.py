"""Opens a photo with Pillow, and with pillow-heif where that is installed."""

import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import IO

from PIL import Image

PILLOW_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "AVIF", "JPEG2000", "PPM")
DAMAGE_ERRORS = (OSError, SyntaxError, ValueError, EOFError, RuntimeError, struct.error)


def is_photo(path: Path) -> bool:
    try:
        with open_photo(path):
            return True
    except (*DAMAGE_ERRORS, Image.DecompressionBombError):
        return False


@cache
def readable_formats() -> tuple[str, ...]:
    try:
        import pillow_heif
    except ImportError:
        return PILLOW_FORMATS
    pillow_heif.register_heif_opener()
    return (*PILLOW_FORMATS, "HEIF")


@contextmanager
def open_photo(file: Path | IO[bytes]) -> Iterator[Image.Image]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Pillow warns of odd metadata, and of sizes that are checked here.
        with Image.open(file, formats=readable_formats()) as image:
            yield image
