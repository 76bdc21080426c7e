"""An Android build of llama.cpp, checked and packed as an AAR, which the harness takes like any other."""

import io
import lzma
import tarfile
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path, PurePosixPath

from dgcloud.apk.builds import files
from dgcloud.apk.builds.elf import MAGIC, SharedLibrary
from dgcloud.apk.toolchain import cache
from dgcloud.cache import cache_folder
from dgcloud.errors import UsageError
from dgcloud.host.engines.llama_interface import FUNCTIONS, MOVED_REMEDY
from dgcloud.progress import Progress
from dgcloud.version import VERSION

DOWNLOAD = (
    f"Download llama-bNNNN-bin-android-arm64.tar.gz from {files.RELEASES} (for the GPU and NPU of a Snapdragon, "
    "llama-bNNNN-bin-android-arm64-snapdragon.tar.gz), and name it in dgcloud.toml:\n"
    '  [runtimes."llama.cpp"]\n  archive = "llama-bNNNN-bin-android-arm64.tar.gz"'
)
MAX_CACHED_BYTES = 2_000_000_000

_ABIS = ("arm64-v8a", "x86_64")
_ENGINE = "libllama.so"
_DIGEST = "dgcloud-digest.txt"
_MANIFEST = b'<manifest package="dev.dgcloud.llama"/>'
_DAMAGED = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError)

_Contents = dict[str, bytes]
"""The libraries of one folder, by their file names."""


def as_aar(archive: Path, label: str | None = None) -> Path:
    """Returns the build's AAR in the cache. Raises `UsageError` for a build that no phone could load."""
    label = label or str(archive)
    if not archive.exists():
        raise UsageError(f"{label} does not exist.", DOWNLOAD)
    try:
        if _is_packed(archive):
            return archive
        name = cache.recipe_name(VERSION, FUNCTIONS, files.digest_of(archive))
        folder = cache.made_once(cache_folder() / "builds" / name, partial(_make, archive, label), Progress())
    except PermissionError as error:
        raise UsageError(f"{label} cannot be read: {error.strerror}.", "Check its permissions.") from error
    return folder / "llama.aar"


def digest_in(aar: Path) -> str:
    """Returns the digest of the archive that the AAR was made from."""
    with zipfile.ZipFile(aar) as zipped:
        return zipped.read(_DIGEST).decode()


def abis_of(archive: Path) -> list[str]:
    with zipfile.ZipFile(as_aar(archive)) as aar:
        return [abi for abi in _ABIS if f"jni/{abi}/{_ENGINE}" in aar.namelist()]


def knows_architecture(archive: Path, architecture: str) -> bool:
    """Whether the engine holds the name at all. Only loading a model proves that it does know it."""
    with zipfile.ZipFile(as_aar(archive)) as aar:
        return architecture.encode() + b"\0" in aar.read(f"jni/{abis_of(archive)[0]}/{_ENGINE}")


def is_for_android(folder: Path) -> bool:
    engines = [file for file in files.own_files(folder) if file.name == _ENGINE]
    try:
        return any("libc.so" in SharedLibrary(engine.read_bytes()).needed for engine in engines)
    except ValueError:
        return False


def _is_packed(archive: Path) -> bool:
    """Whether it is such an AAR already, as in a plan's folder."""
    if archive.suffix != ".aar" or not zipfile.is_zipfile(archive):
        return False
    with zipfile.ZipFile(archive) as zipped:
        return _DIGEST in zipped.namelist()


def _make(archive: Path, label: str, draft: Path) -> None:
    cache.prune(draft.parent, MAX_CACHED_BYTES)
    entries = {"AndroidManifest.xml": _MANIFEST, "classes.jar": _zipped({})}
    builds = [_checked(contents, label) for contents in _folders(archive, label)]
    if not builds:
        raise UsageError(f"{label} holds no {_ENGINE}, so it is not an Android build with shared libraries.", DOWNLOAD)
    abis = [abi for abi, _ in builds]
    if len(set(abis)) < len(abis):
        raise UsageError(f"{label} holds several builds for one ABI.", "Name the folder of one.")
    if set(abis).isdisjoint(_ABIS):
        raise UsageError(
            f"{label} is for {', '.join(abis)}, and dgcloud supports only {' and '.join(_ABIS)}.", DOWNLOAD
        )
    for abi, contents in builds:
        if abi in _ABIS:
            entries |= {f"jni/{abi}/{name}": content for name, content in contents.items()}
    entries[_DIGEST] = str(files.digest_of(archive)).encode()
    (draft / "llama.aar").write_bytes(_zipped(entries))


def _folders(archive: Path, label: str) -> list[_Contents]:
    """Reads each folder that holds the engine."""
    by_folder: dict[PurePosixPath, _Contents] = defaultdict(dict)
    try:
        for path, content in _members(archive):
            by_folder[path.parent][path.name] = content
    except _DAMAGED as error:
        raise UsageError(
            f"{label} is cut off, or is not a .tar.gz or .zip archive.",
            "If it is a Git LFS pointer, run `git lfs pull`. Otherwise download it again.",
        ) from error
    return [contents for contents in by_folder.values() if _ENGINE in contents]


def _members(archive: Path) -> Iterator[tuple[PurePosixPath, bytes]]:
    if archive.is_dir():
        for folder in files.library_folders(archive):
            for file in folder.iterdir():
                if _is_wanted(file.name) and file.is_file():
                    yield PurePosixPath(file.as_posix()), file.read_bytes()
    elif zipfile.is_zipfile(archive):
        with zipfile.ZipFile(archive) as zipped:
            for path in map(PurePosixPath, zipped.namelist()):
                if _is_wanted(path.name):
                    yield path, zipped.read(str(path))
    else:
        with tarfile.open(archive) as tar:
            for member in tar:
                path = PurePosixPath(member.name)
                if _is_wanted(path.name) and (content := _content_of(tar, member)) is not None:
                    yield path, content


def _content_of(tar: tarfile.TarFile, member: tarfile.TarInfo) -> bytes | None:
    """Follows a link within the archive. None for one that leads nowhere."""
    try:
        stream = tar.extractfile(member)
    except KeyError:
        return None
    return stream.read() if stream else None


def _is_wanted(name: str) -> bool:
    """Android installs only files called lib*.so."""
    stem = files.stem_of(name)
    return name in files.SHIPPED_WITH_APPS or (name == f"lib{stem}.so" and files.is_own(stem or ""))


def _checked(contents: _Contents, label: str) -> tuple[str, _Contents]:
    """Returns the ABI with the libraries. Those for a Hexagon are not of that ABI, and are packed all the same."""
    libraries = {}
    for name, content in contents.items():
        try:
            libraries[name] = SharedLibrary(content)
        except ValueError:
            what = "is cut off or damaged" if content.startswith(MAGIC) else "is not an Android library"
            raise UsageError(f"{label}: {name} {what}.", DOWNLOAD) from None
    engine = libraries[_ENGINE]
    if engine.is_for_linux:
        raise UsageError(f"{label} is for Linux, not Android. To use it on `host`, unpack it.", DOWNLOAD)
    present = {*libraries, *(library.soname for library in libraries.values())}
    for name, library in libraries.items():
        for needed in library.needed:
            is_ours = needed in files.SHIPPED_WITH_APPS or files.is_own(files.stem_of(needed) or "")
            if is_ours and needed not in present and library.abi == engine.abi:
                raise UsageError(f"{label} lacks {needed}, which {name} needs.", f"Put it beside {_ENGINE}.")
    lacking = list(FUNCTIONS)
    for library in libraries.values():
        lacking = library.lacking(lacking)
    if lacking:
        raise UsageError(
            f"{label} has no {', '.join(lacking)}: dgcloud does not support this build's API.", MOVED_REMEDY
        )
    return engine.abi, contents


def _zipped(entries: _Contents) -> bytes:
    """The same entries give the same bytes."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in sorted(entries):
            archive.writestr(zipfile.ZipInfo(name), entries[name])
    return buffer.getvalue()
