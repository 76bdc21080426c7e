"""What may run on this computer, and yet not on phones."""

import zipfile
from collections.abc import Set
from pathlib import Path

from dgcloud.errors import UsageError
from dgcloud.host.engines import installed_version
from dgcloud.host.engines.onnx_domains import EXTENSIONS, NCHWC
from dgcloud.progress import Progress
from dgcloud.runtimes import RUNTIMES, release_numbers
from dgcloud.schema.settings import RuntimeSettings
from dgcloud.suite.models.formats.port import OldestLibrary
from dgcloud.suite.models.libraries import ChosenLibrary

EXTENSIONS_ON_PHONES = (
    "Download the AAR of com.microsoft.onnxruntime:onnxruntime-extensions-android from Maven Central, and add it to "
    'dgcloud.toml:\n  [runtimes.onnx]\n  libraries = ["onnxruntime-extensions-android.aar"]'
)
_EXTENSIONS_LIBRARIES = ("libortextensions.so", "libonnxruntime_extensions4j_jni.so")
_OPTIMISE_AGAIN = (
    "Convert the original again with `python -m onnxruntime.tools.convert_onnx_models_to_ort --target_platform arm`, "
    "or save it at the optimisation level ORT_ENABLE_EXTENDED."
)


def check_x86_operators(
    label: str, operators: Set[str], settings: RuntimeSettings, progress: Progress, *, refuse_arm: bool
) -> None:
    if NCHWC not in operators:
        return
    problem = f"{label} holds {NCHWC} operators from an x86 optimiser, which ARM phones cannot run."
    only_x86 = bool(settings.abis) and all(abi.startswith("x86") for abi in settings.abis or ())
    if refuse_arm and not only_x86:
        raise UsageError(problem, _OPTIMISE_AGAIN)
    progress.warning(f"{problem} {_OPTIMISE_AGAIN}")


def check_extensions(label: str, operators: Set[str], settings: RuntimeSettings) -> None:
    """Refuses operators of onnxruntime-extensions that the phones lack.

    Your own build of the runtime may have them compiled in.
    """
    if operators & EXTENSIONS and not (settings.aar or any(map(_may_hold_extensions, settings.libraries))):
        raise UsageError(
            f"{label} uses operators of onnxruntime-extensions, which the phones' ONNX Runtime lacks.",
            EXTENSIONS_ON_PHONES,
        )


def check_release(label: str, oldest: OldestLibrary | None, library: ChosenLibrary, progress: Progress) -> None:
    """Refuses a model that is too new for the phones' library. The version of a user's own build is unknown."""
    if library.settings.aar or RUNTIMES[library.runtime].needs_builds:
        return
    runtime, version = library.runtime, library.label
    if oldest and release_numbers(version) < release_numbers(oldest.version):
        remedy = f'Export it for the older release, or set version = "{oldest.version}" under [runtimes.{runtime}].'
        if runtime == "tflite":  # Its last Android library is the default.
            remedy = 'Convert it for the older release, or set runtime = "litert".'
        raise UsageError(
            f"{label} needs {runtime} {oldest.version} or later for its {oldest.cause}, and the phones get {version}.",
            remedy,
        )
    if oldest is None or release_numbers(version) < release_numbers(oldest.known_from):
        here = installed_version(runtime)
        # LiteRT succeeded TFLite.
        if here and (runtime == "tflite" or release_numbers(here) > release_numbers(version)):
            progress.notice(
                f"This computer's runtime is newer than the phones' {runtime} {version}, and may load more."
            )


def _may_hold_extensions(aar: Path) -> bool:
    try:
        with zipfile.ZipFile(aar) as archive:
            return any(name.endswith(_EXTENSIONS_LIBRARIES) for name in archive.namelist())
    except (OSError, zipfile.BadZipFile):  # The build says what is wrong with it.
        return True
