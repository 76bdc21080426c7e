"""The Gradle projects that ship with dgcloud, working copies of them, and the jars that it fetches for itself."""

from dataclasses import dataclass
from pathlib import Path

from dgcloud import atomic
from dgcloud.errors import InfrastructureError

JAVA_FOLDER = Path(__file__).resolve().parents[1] / "java"
HARNESS_FOLDERS = ("android-harness", "gradle")


@dataclass(frozen=True)
class Artifact:
    coordinate: str
    """Maven's `group:name:version`."""
    sha256: str


ANDROID_ALL = Artifact(
    "org.robolectric:android-all:15-robolectric-13954326",
    "e17105f6c432357e6bb278a527f8e848d01fc56ccee01be77725bea23d871990",
)
APKSIG = Artifact(
    "com.android.tools.build:apksig:9.1.1",
    "562cd0a88890960d2ece48e116c61f12872222f1dcc306890799382bc019b201",
)


def android_root() -> Path:
    """The folder that holds `HARNESS_FOLDERS`: inside the package in a wheel, beside it in a checkout."""
    package = JAVA_FOLDER.parents[1]
    for root in (package / "_android", package.parent):
        if all((root / name).is_dir() for name in HARNESS_FOLDERS):
            return root
    raise InfrastructureError("This installation lacks the Android harness's sources.", "Install dgcloud again.")


def read_sources(root: Path, *folders: str) -> dict[str, bytes]:
    """Files by their path from `root`, in a fixed order, without what Gradle or an IDE left among them."""
    sources: dict[str, bytes] = {}
    for folder in folders:
        for path in sorted((root / folder).iterdir()):
            if path.name.startswith(".") or path.name in ("build", "local.properties") or path.suffix == ".iml":
                continue
            name = path.relative_to(root).as_posix()
            if path.is_dir():
                sources |= read_sources(root, name)
            else:
                sources[name] = path.read_bytes()
    return sources


def copy_sources(sources: dict[str, bytes], work: Path) -> None:
    """Makes `work` hold exactly `sources`. It keeps build outputs and unchanged files, so Gradle redoes little."""
    work.mkdir(parents=True, exist_ok=True)
    present = read_sources(work, ".")
    for name in present.keys() - sources.keys():
        (work / name).unlink()
    for name, content in sources.items():
        if present.get(name) != content:
            atomic.write(work / name, content, durable=False)
