"""A library to build each runtime's harness against on this computer."""

import shutil
import zipfile
from pathlib import Path

from dgcloud.schema.settings import RuntimeSettings
from tests.support.language import llama_builds
from tests.support.phone.libraries import runtime_settings
from tests.support.phone.workshop import cached, run

_EXECUTORCH_API = sorted((Path(__file__).parent / "executorch_api").glob("*.java"))


def android_settings(runtime, abi="x86_64"):
    """ExecuTorch's is an AAR of signatures, which builds but cannot run. The others execute."""
    if runtime == "llama.cpp":
        return RuntimeSettings(archive=llama_builds.archive())
    if runtime != "executorch":
        return runtime_settings(runtime, abi)
    return RuntimeSettings(aar=cached("executorch", _EXECUTORCH_API, _signatures_aar) / "executorch.aar")


def _signatures_aar(folder):
    run("javac", "--release", "11", "-d", folder / "classes", *_EXECUTORCH_API)
    with zipfile.ZipFile(folder / "executorch.aar", "w") as aar:
        aar.write(shutil.make_archive(folder / "classes", "zip", folder / "classes"), "classes.jar")
        aar.writestr("AndroidManifest.xml", '<manifest package="org.pytorch.executorch"/>')
