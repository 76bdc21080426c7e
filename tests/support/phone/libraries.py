"""The builds of each runtime's Android library that can execute on this computer."""

import io
import zipfile
from pathlib import PurePosixPath

import tomli_w

from dgcloud.schema.settings import RuntimeSettings
from tests.support.phone import jars
from tests.support.phone.workshop import cached

EXECUTABLE_RUNTIMES = ("onnx", "litert", "tflite", "pytorch", "pytorch-lite")
_DESKTOP_FOLDERS = {"x86_64": "linux-x64", "arm64-v8a": "linux-aarch64"}
USERS_VENDOR_LIBRARY = "libacme_npu.so"
# With what the Android build adds for its telemetry, and what a user's own build might add.
_ONNX_MANIFEST = b"""<manifest xmlns:android="http://schemas.android.com/apk/res/android" package="ai.onnxruntime">
  <uses-permission android:name="android.permission.INTERNET"/>
  <application>
    <provider android:name="ai.onnxruntime.TelemetryInitializer" android:authorities="${applicationId}.telemetry"/>
    <uses-native-library android:name="%s"/>
  </application>
</manifest>""" % USERS_VENDOR_LIBRARY.encode()
_VERSIONS = {"pytorch": "1.13.1", "pytorch-lite": "1.12.2"}


def runtime_settings(runtime, abi="x86_64"):
    """Packs `abi`, whichever processor a rehearsal device claims to have."""
    aar = onnx_aar("onnx", abi) if runtime == "onnx" else None
    return RuntimeSettings(aar=aar, version=_VERSIONS.get(runtime), abis=[abi])


def onnx_aar(group, abi="x86_64"):
    """From the jar in a group of tools/build.gradle."""
    (desktop,) = jars.fetched(group)
    return cached("onnx", [desktop.name, abi, _ONNX_MANIFEST], lambda out: _onnx_aar(desktop, abi, out)) / "onnx.aar"


def runtime_tables(abi="x86_64"):
    """The same, for dgcloud.toml."""
    settings = {runtime: runtime_settings(runtime, abi) for runtime in EXECUTABLE_RUNTIMES}
    tables = {runtime: table.model_dump(mode="json", exclude_defaults=True) for runtime, table in settings.items()}
    return tomli_w.dumps({"runtimes": tables})


def _onnx_aar(desktop_jar, abi, folder):
    """The same Java API as onnxruntime-android, with Linux's libraries. It cannot run on a phone."""
    with zipfile.ZipFile(desktop_jar) as jar:
        paths = [PurePosixPath(name) for name in jar.namelist()]
        classes = {
            str(path): jar.read(str(path)) for path in paths if path.parts[0] == "ai" and path.suffix == ".class"
        }
        libraries = [path for path in paths if path.match(f"{_DESKTOP_FOLDERS[abi]}/*.so")]
        files = {f"jni/{abi}/{path.name}": jar.read(str(path)) for path in libraries}
    files |= {"classes.jar": _zip(classes), "AndroidManifest.xml": _ONNX_MANIFEST}
    (folder / "onnx.aar").write_bytes(_zip(files))


def _zip(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return buffer.getvalue()
