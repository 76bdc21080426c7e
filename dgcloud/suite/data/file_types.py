"""Tells photos, sound and other known formats from raw numbers, by a file's suffix or else by how it begins."""

from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

Kind = Literal["photo", "sound"]

INSTALL_MEDIA = "Install dgcloud's `media` extra, with `pip install pillow-heif av`"

CAMERA_RAW_SUFFIXES = (".dng", ".arw", ".cr2", ".cr3", ".nef", ".orf", ".raf", ".rw2")
_PHOTO_SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff"),
    *(".heic", ".heif", ".hif", ".avif", ".jp2", ".jxl", ".pgm", ".ppm", ".psd", ".exr", ".svg"),
    *(".pbm", ".pnm", ".pam", ".pfm", ".j2k", ".jpf", ".jxr", ".apng", ".tga", ".qoi", ".pcx", ".ico", ".dcm"),
    *CAMERA_RAW_SUFFIXES,
}
_SOUND_SUFFIXES = {
    *(".wav", ".wave", ".w64", ".rf64", ".aif", ".aiff", ".aifc", ".au", ".caf", ".sph", ".flac"),
    *(".mp3", ".ogg", ".oga", ".opus", ".m4a", ".aac", ".amr", ".awb", ".3gp", ".3gpp", ".3ga", ".wma"),
    *(".m4b", ".m4r", ".mp2", ".ac3", ".eac3", ".wv", ".ape", ".spx", ".gsm", ".3g2", ".m4v", ".wmv"),
    *(".mp4", ".mov", ".webm", ".weba", ".mka", ".mkv", ".avi"),  # Recorders also write sound in these.
}
_OTHER_SUFFIXES = {
    **dict.fromkeys((".npz", ".h5", ".hdf5", ".mat"), "an archive of arrays"),
    **dict.fromkeys((".pt", ".pth", ".pkl", ".safetensors"), "a checkpoint"),
    **dict.fromkeys((".txt", ".csv", ".tsv", ".json", ".jsonl"), "text"),
    **dict.fromkeys((".xlsx", ".xls", ".ods", ".numbers", ".parquet"), "a spreadsheet"),
}
_HEAD_BYTES = 512
_SURE_SIGNATURE_BYTES = 4


class FileType(NamedTuple):
    name: str
    """Completes "This file is ..."."""
    kind: Kind | None


def type_of(path: Path) -> FileType | None:
    """Returns None for a file that holds a tensor, as far as anything shows."""
    if path.suffix.lower() in (".npy", ".pb"):
        return None
    return by_suffix(path) or by_content(path)


def by_suffix(path: Path) -> FileType | None:
    suffix = path.suffix.lower()
    if suffix in _PHOTO_SUFFIXES:
        return FileType("an image", "photo")
    if suffix in _SOUND_SUFFIXES:
        return FileType("a recording", "sound")
    if suffix in _OTHER_SUFFIXES:
        return FileType(_OTHER_SUFFIXES[suffix], None)
    return None


def is_media_suffix(suffix: str) -> bool:
    return suffix.lower() in _PHOTO_SUFFIXES or suffix.lower() in _SOUND_SUFFIXES


def by_content(path: Path) -> FileType | None:
    """Names the format whose signature the file has.

    Raw pixels may begin with a short signature by chance, so such a one counts only if a decoder agrees.
    """
    import puremagic

    matches = []
    with suppress(OSError, ValueError, puremagic.PureError):
        if path.is_file():  # Opening a pipe would wait for its writer.
            with path.open("rb") as file:
                matches = puremagic.magic_string(file.read(_HEAD_BYTES))
    # HEIC and AVIF begin as MP4 does.
    for match in sorted(matches, key=lambda match: match.mime_type not in ("image/heif", "image/heic", "image/avif")):
        kind = _kind_of_mime(match.mime_type)
        is_sure = len(set(match.byte_match) - {0}) >= _SURE_SIGNATURE_BYTES
        if match.mime_type and match.offset >= 0 and (is_sure or _decoder_opens(path, kind)):
            name = "ZIP" if match.byte_match.startswith(b"PK") else match.extension.lstrip(".").upper()
            return FileType(f"in the {name or match.name} format", kind)
    return None


def _kind_of_mime(mime_type: str) -> Kind | None:
    if mime_type.startswith("image/"):
        return "photo"
    if mime_type.startswith(("audio/", "video/", "application/ogg")):
        return "sound"
    return None


def _decoder_opens(path: Path, kind: Kind | None) -> bool:
    if kind == "photo":
        from dgcloud.suite.data.photo_opening import is_photo

        return is_photo(path)
    if kind == "sound":
        from dgcloud.suite.data.sound_opening import is_sound

        return is_sound(path)
    return False
