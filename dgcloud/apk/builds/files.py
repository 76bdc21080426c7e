"""Finds llama.cpp's libraries among the files of a build."""

import hashlib
import re
from pathlib import Path

from dgcloud.hashing import sha256_of

DIGITS = 12
RELEASES = "https://github.com/ggml-org/llama.cpp/releases"
SHIPPED_WITH_APPS = ("libc++_shared.so", "libomp.so")
"""The NDK has them, and no phone does."""

_LIBRARY = re.compile(r"(?P<stem>[\w+.-]+?)(\.so(\.\d+)*|(\.\d+)*\.dylib|\.dll)")
_DEEPEST_FOLDER = 2


def stem_of(file_name: str) -> str | None:
    """Returns `ggml-cpu` for libggml-cpu.so.0 or ggml-cpu.dll, and None for what is no shared library."""
    match = _LIBRARY.fullmatch(file_name)
    return match["stem"].removeprefix("lib") if match else None


def is_own(stem: str) -> bool:
    """Whether it is the engine or one of its back ends. The other libraries of a build serve its tools."""
    return stem in ("llama", "ggml") or stem.startswith("ggml-")


def library_folders(build: Path) -> list[Path]:
    """Lists the folders that hold the engine: `build` itself, or else the nearest under it, such as build/bin."""
    for depth in range(_DEEPEST_FOLDER + 1):
        found = {path.parent for path in build.glob("*/" * depth + "*llama.*") if stem_of(path.name) == "llama"}
        if found:
            return sorted(found)
    return []


def libraries_in(folder: Path) -> dict[str, Path]:
    """Returns one file for each library by its stem, although links may give it several names."""
    longest_first = sorted(folder.iterdir(), key=lambda path: (-len(path.name), path.name))
    return {stem: path for path in longest_first if (stem := stem_of(path.name)) and path.is_file()}


def own_files(build: Path) -> list[Path]:
    """Lists the engine and its back ends in a folder."""
    found = [libraries_in(folder) for folder in library_folders(build)]
    return [libraries[stem] for libraries in found for stem in sorted(libraries) if is_own(stem)]


def digest_of(build: Path) -> str | None:
    """Identifies an archive or a folder by its content, since many builds call themselves number 1.

    None where there is no build.
    """
    if build.is_file():
        return sha256_of(build)[:DIGITS]
    helpers = [folder / name for folder in library_folders(build) for name in SHIPPED_WITH_APPS]
    hashes = [sha256_of(file) for file in (*own_files(build), *helpers) if file.is_file()]
    return hashlib.sha256(" ".join(hashes).encode()).hexdigest()[:DIGITS] if hashes else None
