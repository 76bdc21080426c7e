"""A build of llama.cpp for this computer, copied to the cache so that nothing can change it during a run."""

import graphlib
import shutil
import sys
from functools import partial
from pathlib import Path

from dgcloud import atomic
from dgcloud.apk.builds import files
from dgcloud.apk.builds.elf import SharedLibrary
from dgcloud.apk.toolchain import cache
from dgcloud.errors import UsageError
from dgcloud.host.engines.llama_interface import LOAD_ORDER, folder_of
from dgcloud.progress import Progress

DOWNLOAD = (
    f"Unpack a build for this computer, such as llama-bNNNN-bin-ubuntu-x64.tar.gz from {files.RELEASES}, or install "
    "conda-forge's llama.cpp. Then name the folder of its libraries, which is `lib` for conda, in dgcloud.toml:\n"
    '  [runtimes."llama.cpp"]\n  host = "FOLDER"'
)
MAX_CACHED_BYTES = 2_000_000_000
CAN_TAKE_TURNS = sys.platform == "linux"
"""Only there are two builds' libraries given names of their own, which one process needs to load both."""

_RENAMED_LETTERS = len("libggm")


def install(build: Path, label: str) -> str:
    """Copies the build's own libraries, and returns the digest by which the engine finds them."""
    if not build.is_dir():
        raise UsageError(f"{label} is not a folder.", DOWNLOAD)
    folders, digest = files.library_folders(build), files.digest_of(build)
    if digest is None:
        raise UsageError(f"{label} holds no llama.cpp shared library.", DOWNLOAD)
    if len(folders) > 1:
        raise UsageError(f"{label} holds several builds: {', '.join(map(str, folders))}.", "Name one of these.")
    beside = files.libraries_in(folders[0])
    own = [file for stem, file in beside.items() if files.is_own(stem)]
    if CAN_TAKE_TURNS:
        libraries = {file: _read(file, label) for file in own}
        fill = partial(_copy_renamed, libraries, digest)
        order = _load_order(libraries, beside["llama"])
    else:
        fill = partial(_copy, own)
        order = [str(beside[stem].absolute()) for stem in ("ggml-base", "ggml", "llama") if stem in beside]
    folder = cache.made_once(folder_of(digest), fill, Progress())
    atomic.write(folder / LOAD_ORDER, "\n".join(order), durable=False)  # The build may have moved.
    with cache.locked(folder.parent, Progress()):
        cache.prune(folder.parent, MAX_CACHED_BYTES)
    return digest


def _read(file: Path, label: str) -> SharedLibrary:
    try:
        return SharedLibrary(file.read_bytes())
    except ValueError:
        raise UsageError(f"{label}: {file.name} is cut off, or is not for Linux.", DOWNLOAD) from None


def _copy(own: list[Path], draft: Path) -> None:
    for file in own:
        shutil.copyfile(file, draft / file.name)


def _copy_renamed(libraries: dict[Path, SharedLibrary], digest: str, draft: Path) -> None:
    """Linux loads one library of each name in a process, so one build would otherwise run the other's kernels."""
    sonames = [library.soname or file.name for file, library in libraries.items()]
    names = {name: digest[:_RENAMED_LETTERS] + name[_RENAMED_LETTERS:] for name in sonames}
    for file, library in libraries.items():
        (draft / _copy_name(file)).write_bytes(library.renamed(names))


def _copy_name(file: Path) -> str:
    """llama.cpp looks for its back ends under names without a version."""
    return f"lib{files.stem_of(file.name)}.so"


def _load_order(libraries: dict[Path, SharedLibrary], engine: Path) -> list[str]:
    """Lists what the build finds in its own folder, such as MKL, and then the engine after all that it needs."""
    by_soname = {library.soname or file.name: file for file, library in libraries.items()}
    needed = {name for library in libraries.values() for name in library.needed} - by_soname.keys()
    others = [engine.with_name(name).absolute() for name in sorted(needed)]
    needs: dict[Path, list[Path]] = {}
    pending = [engine]
    while pending:
        file = pending.pop()
        needs[file] = [by_soname[name] for name in libraries[file].needed if name in by_soname]
        pending += [each for each in needs[file] if each not in needs]
    own = graphlib.TopologicalSorter(needs).static_order()
    return [*(str(file) for file in others if file.is_file()), *map(_copy_name, own)]
