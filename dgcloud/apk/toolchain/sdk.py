"""The Android SDK: the user's own where it fits, else the little that the Android Gradle plugin needs of one."""

import os
import shutil
import tempfile
import zipfile
from collections.abc import Mapping
from pathlib import Path

from dgcloud.apk.toolchain.jdk import Jdk

API_LEVEL = 35
BUILD_TOOLS = "36.0.0"
_PLATFORM_FOLDER = f"platforms/android-{API_LEVEL}"
_TOOLS_FOLDER = f"build-tools/{BUILD_TOOLS}"
_USUAL_PLACES = ("~/Android/Sdk", "~/Library/Android/sdk", "~/AppData/Local/Android/Sdk")
FRAMEWORK = (
    "android/R.", "android/R$", "android/Manifest", "android/annotation/", "android/app/", "android/content/",
    "android/graphics/", "android/net/Uri", "android/os/", "android/system/", "android/text/", "android/util/",
    "android/view/", "android/widget/", "android/window/", "dalvik/", "org/json/", "org/xmlpull/",
    "com/android/internal/annotations/", "AndroidManifest.xml", "resources.arsc",
)  # fmt: skip
"""What the harness may compile against. Gradle reads android.jar several times, and all of Android is 200 MB."""
# The plugin checks that these exist, but takes aapt2 and D8 from Maven.
_UNUSED_TOOLS = ("aapt", "aapt2", "aidl", "dexdump", "split-select", "zipalign")


def installed_sdks(environ: Mapping[str, str]) -> list[Path]:
    places = [environ.get("ANDROID_HOME"), environ.get("ANDROID_SDK_ROOT"), *_USUAL_PLACES]
    folders = (Path(os.path.expanduser(place)) for place in places if place)  # noqa: PTH111 - there may be no home.
    return list(dict.fromkeys(folder.absolute() for folder in folders if folder.is_dir()))


def fits(sdk: Path) -> bool:
    return (sdk / _PLATFORM_FOLDER / "android.jar").is_file() and (sdk / _TOOLS_FOLDER / "source.properties").is_file()


def assemble(sdk: Path, android_all: Path, jdk: Jdk, environ: Mapping[str, str]) -> None:
    """Android's classes come from Robolectric's build of the framework, and `java.*` from the JDK."""
    platform, tools = sdk / _PLATFORM_FOLDER, sdk / _TOOLS_FOLDER
    platform.mkdir(parents=True)
    tools.mkdir(parents=True)
    _write_java_classes(platform / "core-for-system-modules.jar", jdk, environ)
    shutil.copyfile(platform / "core-for-system-modules.jar", platform / "android.jar")
    with zipfile.ZipFile(android_all) as framework, zipfile.ZipFile(platform / "android.jar", "a") as jar:
        for name in framework.namelist():
            if name.startswith(FRAMEWORK) and not name.endswith("/"):
                jar.writestr(zipfile.ZipInfo(name), framework.read(name))
        (platform / "build.prop").write_bytes(framework.read("build.prop"))
    (platform / "source.properties").write_text(
        f"Pkg.Revision=1\nAndroidVersion.ApiLevel={API_LEVEL}\nLayoutlib.Api=15\n"
    )
    (platform / "framework.aidl").touch()
    (tools / "source.properties").write_text(f"Pkg.Revision={BUILD_TOOLS}\n")
    zipfile.ZipFile(tools / "core-lambda-stubs.jar", "w").close()
    for name in _UNUSED_TOOLS:
        (tools / (f"{name}.exe" if os.name == "nt" else name)).touch()


def _write_java_classes(target: Path, jdk: Jdk, environ: Mapping[str, str]) -> None:
    with tempfile.TemporaryDirectory(dir=target.parent) as folder, zipfile.ZipFile(target, "w") as jar:
        wanted = r"regex:/java\.base/javax?/.*\.class"
        jdk.run("jimage", "extract", "--dir", folder, "--include", wanted, jdk.home / "lib/modules", environ=environ)
        root = Path(folder, "java.base")
        for path in sorted(root.rglob("*.class")):
            # The plugin runs jlink on these, which makes the species classes itself and refuses copies.
            if "$Species_" not in path.name or path.stem.endswith("_L"):
                jar.writestr(zipfile.ZipInfo(path.relative_to(root).as_posix()), path.read_bytes())
