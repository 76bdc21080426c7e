"""The kinds of TIFF that Pillow opens, and then gives other pixels for than a viewer shows."""

from typing import NamedTuple

from PIL import Image, ImageSequence
from PIL.ExifTags import Base as Tag
from PIL.TiffImagePlugin import TiffImageFile

from dgcloud.errors import UsageError

_REDUCED_RESOLUTION = 1
_WHITE_IS_ZERO = 0
_SIGNED = 2
_SEPARATE_PLANES = 2
_SAVE_AS_PNG = "Convert it to PNG."


class GreyRange(NamedTuple):
    bits: int = 16
    white_is_zero: bool = False


def seek_picture(image: TiffImageFile, label: str) -> None:
    """Moves to the first picture that is no thumbnail, and refuses one that would be misread."""
    is_found = any(not _is_thumbnail(image) for _ in ImageSequence.Iterator(image))
    if not is_found:
        image.seek(0)
    tags = image.tag_v2
    if not is_found and Tag.SubIFDs in tags:
        raise UsageError(f"{label} is a TIFF of which dgcloud finds only its thumbnail.", _SAVE_AS_PNG)
    if image.mode in ("I", "F") or _SIGNED in tags.get(Tag.SampleFormat, ()):
        raise UsageError(
            f"{label} is a TIFF of signed, 32-bit or float values, whose range is unknown.",
            "Save it with 8 or 16 unsigned bits a channel, or save the tensor with numpy.save.",
        )
    has_planes = tags.get(Tag.PlanarConfiguration) == _SEPARATE_PLANES and len(image.getbands()) > 1
    if has_planes and _bits(image) > 8 and image.info.get("compression") == "raw":
        raise UsageError(f"{label} is an uncompressed TIFF of 16-bit colours in separate planes.", _SAVE_AS_PNG)


def grey_range(image: Image.Image) -> GreyRange:
    """Returns how grey of over 8 bits is stored. Pillow brings every other format's to the default."""
    if not isinstance(image, TiffImageFile):
        return GreyRange()
    return GreyRange(_bits(image), image.tag_v2.get(Tag.PhotometricInterpretation) == _WHITE_IS_ZERO)


def _is_thumbnail(image: TiffImageFile) -> bool:
    return bool(image.tag_v2.get(Tag.NewSubfileType, 0) & _REDUCED_RESOLUTION)


def _bits(image: TiffImageFile) -> int:
    return int(max(image.tag_v2.get(Tag.BitsPerSample, (1,))))
